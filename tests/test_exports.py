import subprocess
import sys
from pathlib import Path

import pytest

import tomato_seg as ts


@pytest.mark.parametrize("name", dir(ts))
def test_every_public_name_loads_and_is_documented(name):
    assert getattr(ts, name).__doc__


def test_reading_needs_no_numba():
    code = "import sys, tomato_seg as ts; ts.read_image, ts.write_labels; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(ts.__file__).parents[1]).returncode == 0
