"""Time `segment-image`: against a felzenszwalb script, with each result flag, and step by step.

Usage: python scripts/benchmark_cli.py BSDS500_FOLDER [peer] [flags] [steps]
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path

import bsds
import numpy as np
import tifffile
from benchmark_speed import awkward_images, row, table
from PIL import Image

import tomato_seg as ts

FOLDER_SIZE = 100
SIZES = (0.15, 4, 40)  # Megapixels.

# What a user would write instead, with no import or step to spare.
PEER = """
import sys
from pathlib import Path
import numpy as np
from PIL import Image
from skimage.segmentation import felzenszwalb

source = Path(sys.argv[1])
for path in sorted(source.iterdir()) if source.is_dir() else [source]:
    labels = felzenszwalb(np.asarray(Image.open(path)), scale=300, sigma=0.8, min_size=100)
    colors = np.random.default_rng(0).integers(0, 256, (labels.max() + 1, 3), dtype=np.uint8)
    Image.fromarray(colors[labels]).save(f"{path.stem}.png")
"""
COMMAND = ["-m", "tomato_seg.cli"]


def seconds(arguments: list, expected: int) -> float:
    """Return the wall time of a Python process that writes so many files into its current folder."""
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL, cwd=out)
        elapsed = time.perf_counter() - start
        if len(list(Path(out).iterdir())) != expected:
            sys.exit(f"expected {expected} files in {out}")
    return elapsed


def time_peer(paths: list[Path], scratch: Path) -> None:
    """Whole process against whole process, taking turns."""
    folder = scratch / "photographs"
    folder.mkdir()
    for path in paths[:FOLDER_SIZE]:
        shutil.copy(path, folder)
    table("Input | segment-image | felzenszwalb script | Times faster")
    cases = {"One photograph": (paths[0], 1, 9), f"{FOLDER_SIZE} photographs": (folder, FOLDER_SIZE, 2)}
    for name, (source, count, repeats) in cases.items():
        runs = [[seconds([*each, source], count) for each in (COMMAND, ["-c", PEER])] for _ in range(repeats)]
        ours, theirs = map(statistics.median, zip(*runs, strict=True))
        row(name, f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}")


def time_flags(paths: list[Path], scratch: Path) -> None:
    """Whole processes on one JPEG file, the faster of two."""
    flags = {"--no-picture": 0, "": 1} | {f"--{name} .": 2 for name in ("labels", "overlay", "mean-color", "table")}
    table("Whole process | " + " | ".join(f"`{flag.rstrip(' .')}`" if flag else "No flag" for flag in flags))
    for megapixels in SIZES:
        source = save_input(bsds.mosaic(load(paths), megapixels), scratch, "photographs")
        runs = ([seconds([*COMMAND, source, *flag.split()], count) for _ in range(2)] for flag, count in flags.items())
        row(f"{megapixels} MP", *(f"{min(pair):.2f} s" for pair in runs))


def time_steps(paths: list[Path], scratch: Path) -> None:
    """Processor time of each step in a warm process, summed over its threads. Each result includes its file."""
    for index, (name, image) in enumerate(inputs(load(paths))):
        costs = step_costs(save_input(image, scratch, name), scratch)
        if not index:
            table(f"Processor time, ns a pixel | {' | '.join(costs)}")
        row(name, *(f"{cost:.1f}" if cost else "" for cost in costs.values()))


def step_costs(source: Path, scratch: Path) -> dict[str, float | None]:
    picture = ts.read_image(source)
    pixels, is_flat = np.prod(picture.shape), len(picture.shape) == 2

    def cost(function, *arguments):
        times = []
        for _ in range(5 if pixels < 1e6 else 2 if pixels < 1e7 else 1):
            start = time.process_time()
            result = function(*arguments)
            times.append(time.process_time() - start)
        return min(times) / pixels * 1e9, result

    def draw(function, *arguments):
        ts.write_picture(scratch / f"out.{'png' if is_flat else 'tif'}", function(labels, *arguments), like=picture)

    segmenting, labels = cost(ts.segment, picture)
    tree = ts.build_hierarchy(picture)
    steps = {
        "Read": partial(ts.read_image, source),
        "False colours": partial(draw, ts.false_color),
        "Overlay": partial(draw, ts.overlay, picture),
        "Mean colours": partial(draw, ts.mean_color, picture),
        "Table": lambda: ts.write_table(scratch / "out.csv", ts.region_table(labels, picture, tree)),
    }
    for suffix in ("tif", "png", "npy"):
        write = partial(ts.write_labels, scratch / f"labels.{suffix}", labels, like=picture, overwrite=True)
        steps[f"Labels, {suffix}"] = write if is_flat or suffix != "png" else None
    return {"Segment": segmenting} | {name: step and cost(step)[0] for name, step in steps.items()}


def inputs(photos: list[np.ndarray]):
    for megapixels in SIZES:
        yield f"photographs, {megapixels} MP", bsds.mosaic(photos, megapixels)
    for name, image in list(awkward_images(photos, 4))[1:]:
        yield f"{name}, 4 MP", image
    rng = np.random.default_rng(0)
    bands = bsds.mosaic(photos, 1) @ rng.uniform(0, 10, (3, 13))
    yield "13 bands, 1 MP", rng.normal(bands + 500, 20).astype(np.uint16)
    blobs = rng.random((2, 8, 8)).repeat(32, 0).repeat(32, 1).repeat(32, 2)
    yield "64 x 256 x 256", rng.normal(blobs * 3000 + 500, 60).astype(np.uint16)


def save_input(image: np.ndarray, folder: Path, name: str) -> Path:
    """Save photographs as JPEG, other 8-bit images as PNG, and the rest as compressed TIFF."""
    if image.dtype == np.uint8:
        path = folder / ("input.jpg" if name.startswith("photographs") else "input.png")
        Image.fromarray(image).save(path, quality=92, compress_level=1)
    else:
        path, layout = folder / "input.tif", "contig" if "bands" in name else None
        tifffile.imwrite(path, image, photometric="minisblack", planarconfig=layout, compression="zlib")
    return path


def load(paths: list[Path]) -> list[np.ndarray]:
    return [np.asarray(Image.open(path)) for path in paths]


PARTS = {"peer": time_peer, "flags": time_flags, "steps": time_steps}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.resolve().rglob("*.jpg"))
    if len(paths) < FOLDER_SIZE or not set(arguments.parts) <= set(PARTS):
        parser.error(f"give a folder with {FOLDER_SIZE} photographs, and any of {', '.join(PARTS)}")
    os.environ["PYTHONPATH"] = str(Path(ts.__file__).parents[1])  # The processes run in other folders.
    seconds([*COMMAND, paths[0], "--overlay", ".", "--table", "."], 3)  # Fills the compile cache.

    print(f"{os.cpu_count()} cores, scikit-image {version('scikit-image')}, numba {version('numba')}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.parts or PARTS:
            PARTS[name](paths[:FOLDER_SIZE], Path(scratch))


if __name__ == "__main__":
    main()
