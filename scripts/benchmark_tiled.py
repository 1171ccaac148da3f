"""Time `segment-image` on tiles, from disk to disk, on mosaics of photographs; print a Markdown table.

    python scripts/benchmark_tiled.py                          # 25 and 100 megapixels
    python scripts/benchmark_tiled.py --megapixels 100 1000    # needs about 3 GB of disk

Each run is a whole process that reads a tiled BigTIFF and writes the labels and the preview. The reference is the best
speed of `segment` on an array of 1 to 16 megapixels, with no start-up, reading or writing.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import imagecodecs
import numpy as np
import psutil
import tifffile
from PIL import Image

import tomato_seg as ts

ROOT = Path(__file__).parents[1]
SIDE = 320  # Of a photograph in the mosaic, which is also a tile of its file. The seams at 2048 cut through them.


def load_squares(folder: Path) -> list[np.ndarray]:
    """Return a square from each end of each photograph, at its own scale."""
    photos = [np.asarray(Image.open(path).convert("RGB")) for path in sorted(folder.rglob("*.jpg"))]
    photos = [
        np.pad(photo, [(0, max(SIDE - size, 0)) for size in photo.shape[:2]] + [(0, 0)], "reflect") for photo in photos
    ]
    return [square for photo in photos for square in (photo[:SIDE, :SIDE], photo[-SIDE:, -SIDE:])]


def write_mosaic(path: Path, squares: list[np.ndarray], megapixels: float) -> int:
    """Write the squares in a random order, each turned at random, and return the number of pixels."""
    count = round(math.sqrt(megapixels * 1e6) / SIDE)

    @cache
    def deflated(index: int, turns: int) -> bytes:
        return imagecodecs.deflate_encode(np.rot90(squares[index], turns).tobytes(), level=1)

    def tiles() -> Iterator[bytes]:
        for index, turns in np.random.default_rng(0).integers((len(squares), 4), size=(count**2, 2)).tolist():
            yield deflated(index, turns)

    shape = (count * SIDE, count * SIDE, 3)
    tifffile.imwrite(path, tiles(), shape=shape, dtype=np.uint8, tile=(SIDE, SIDE), compression="zlib", bigtiff=True)
    return (count * SIDE) ** 2


def run_command(*words: object) -> tuple[dict, float, float, int]:
    """Return the command's report, its seconds on the clock and on the CPU, and its peak memory."""
    start, peak = time.perf_counter(), 0
    line = [sys.executable, "-m", "tomato_seg.cli", *map(str, words), "--json", "--overwrite"]
    before = psutil.Process().cpu_times()
    with subprocess.Popen(line, stdout=subprocess.PIPE, cwd=ROOT) as process:
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            peak = max(peak, watched.memory_info().rss)
            time.sleep(0.01)
        report = process.communicate()[0]
    if process.returncode:
        sys.exit(process.returncode)
    after = psutil.Process().cpu_times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return json.loads(report), time.perf_counter() - start, cpu, peak


def in_memory(path: Path, options: dict[str, str]) -> tuple[float, float]:
    """Return the least seconds per pixel of `segment`, on the clock and on the CPU."""
    image, clock, cpu = ts.read_lazily(path).data, [], []
    for side in (1000, 1000, 2000, 2000, 4000):
        crop = image[:side, :side]
        start, used = time.perf_counter(), time.process_time()
        pixels = ts.segment(crop, **options).size
        clock.append((time.perf_counter() - start) / pixels)
        cpu.append((time.process_time() - used) / pixels)
    return min(clock), min(cpu)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megapixels", type=float, nargs="+", default=[25, 100])
    parser.add_argument("--photos", type=Path, default=ROOT / "images", help="a folder of JPEG photographs")
    parser.add_argument("--labels", choices=["zarr", "tif"], default="zarr")
    parser.add_argument("--method", choices=["modes", "regions", "peaks"], default="modes")
    parser.add_argument("--small", choices=["discard", "merge"])
    parser.add_argument("--tile-size", type=int, default=2048)
    given = parser.parse_args()
    options = {name: value for name in ("method", "small") if (value := getattr(given, name))}

    squares = load_squares(given.photos)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        mosaic = folder / "mosaic.tif"
        words = [mosaic, "-o", folder / "preview.png", "--labels", folder / f"labels.{given.labels}"]
        words += [f"--{name}={value}" for name, value in options.items()]
        write_mosaic(mosaic, squares, 17)
        run_command(*words, "--tile-size", given.tile_size)  # Fills numba's cache.
        clock, cpu = in_memory(mosaic, options)
        print(f"In memory: {1e-6 / clock:.1f} MP/s, {cpu * 1e9:.0f} ns of CPU per pixel.\n")
        print("| MP | Seconds | MP/s | Of in-memory speed | CPU ns/pixel | Peak GB | Segments | Global step, kB/MP |")
        print("|---:" * 8 + "|")
        for megapixels in given.megapixels:
            pixels = write_mosaic(mosaic, squares, megapixels)
            report, seconds, cpu, peak = run_command(*words, "--tile-size", given.tile_size)
            speed = pixels / seconds
            print(
                f"| {pixels / 1e6:,.0f} | {seconds:.1f} | {speed / 1e6:.1f} | {clock * speed:.0%} "
                f"| {cpu / pixels * 1e9:.0f} | {peak / 1e9:.2f} | {report['segments']:,} "
                f"| {report['stitched_bytes'] / pixels * 1e3:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
