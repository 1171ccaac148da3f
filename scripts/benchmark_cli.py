"""Time `segment-image` against a felzenszwalb script, whole process against whole process.

Usage: python scripts/benchmark_cli.py BSDS500_FOLDER [REPEATS]
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

FOLDER_SIZE = 100

# What a user would write instead, with no import or step to spare.
PEER = """
import sys
from pathlib import Path
import numpy as np
from PIL import Image
from skimage.segmentation import felzenszwalb

source, out = map(Path, sys.argv[1:])
for path in sorted(source.iterdir()) if source.is_dir() else [source]:
    labels = felzenszwalb(np.asarray(Image.open(path)), scale=300, sigma=0.8, min_size=100)
    colors = np.random.default_rng(0).integers(0, 256, (labels.max() + 1, 3), dtype=np.uint8)
    Image.fromarray(colors[labels]).save(out / f"{path.stem}.png")
"""


def seconds(arguments: list, expected: int) -> float:
    """Return the wall time of a Python process whose last argument is a new folder for its pictures."""
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments, out], check=True, stdout=subprocess.DEVNULL)
        elapsed = time.perf_counter() - start
        if len(list(Path(out).glob("*.png"))) != expected:
            sys.exit(f"expected {expected} pictures in {out}")
    return elapsed


def compare(source: Path, count: int, repeats: int) -> tuple[float, float]:
    """Return our median time and the peer's, from runs that take turns."""
    commands = (["-m", "tomato_seg.cli", source, "-o"], ["-c", PEER, source])
    ours, theirs = zip(*([seconds(command, count) for command in commands] for _ in range(repeats)), strict=True)
    return statistics.median(ours), statistics.median(theirs)


def main() -> None:
    if len(sys.argv) < 2 or len(photographs := sorted(Path(sys.argv[1]).rglob("*.jpg"))) < FOLDER_SIZE:
        sys.exit(__doc__)
    repeats = int(sys.argv[2]) if len(sys.argv) > 2 else 2
    compare(photographs[0], 1, 1)  # Fills the compile cache and the disk cache.

    print(f"{os.cpu_count()} cores, scikit-image {version('scikit-image')}, numba {version('numba')}\n")
    print("| Input | segment-image | felzenszwalb script | Times faster |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for path in photographs[:FOLDER_SIZE]:
            shutil.copy(path, folder)
        cases = (("One photograph", photographs[0], 1, 5), (f"{FOLDER_SIZE} photographs", Path(folder), FOLDER_SIZE, 1))
        for name, source, count, weight in cases:
            ours, theirs = compare(source, count, weight * repeats)
            print(f"| {name} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main()
