import shlex
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

from tomato_seg.cli.command import run


class Outcome(NamedTuple):
    status: int
    out: list[str]
    errors: list[str]
    created: set[str]


@pytest.fixture
def photo():
    """Three flat shapes, saved as `a.png` in an otherwise empty current folder."""
    rgb = np.full((40, 60, 3), (30, 90, 200), np.uint8)
    rgb[5:20, 5:25], rgb[22:38, 30:55] = (220, 40, 30), (240, 220, 60)
    Image.fromarray(rgb).save("a.png")
    return rgb


@pytest.fixture
def command(photo, capsys):
    """Run a command line in this process."""

    def files():
        return {path.as_posix() for path in Path().rglob("*") if path.is_file()}

    def run_line(line):
        before = files()
        status = run(shlex.split(line))
        out, errors = capsys.readouterr()
        errors = [line for line in errors.splitlines() if not line.startswith("compiling")]
        return Outcome(status, out.splitlines(), errors, files() - before)

    return run_line
