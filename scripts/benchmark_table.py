"""Time `region_table` against `regionprops_table`, and a whole plate against the same job in scikit-image.

Usage: python scripts/benchmark_table.py [table] [plate] [--fields 384]
"""

import argparse
import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import tifffile
from benchmark_speed import row, table
from scipy import ndimage
from skimage.measure import regionprops_table

import tomato_seg as ts

OBJECTS, SIDE, NUCLEI, DISTINCT_FIELDS = 10_000, 1080, 400, 8
BASIC = ["label", "area", "centroid", "bbox", "intensity_mean"]
INTENSITY = [f"intensity_{name}" for name in ("std", "min", "max", "median")]
SHAPE = ["axis_major_length", "axis_minor_length", "solidity"]
SHAPE_IN_A_PLANE = [*SHAPE, "perimeter", "eccentricity", "orientation"]

COMMAND = "--method peaks --channels 0 --cell-channel 1 --measure shape,intensity --table all.csv --no-picture --quiet"
# The same job as a user would write it, with a process for each core.
PEER = f"""
import sys
from multiprocessing import Pool
from pathlib import Path
import numpy as np, pandas as pd, tifffile
from scipy import ndimage
from skimage import feature, filters, measure, segmentation

def field(first):
    image = np.stack([tifffile.imread(str(first).replace("_w1", f"_w{{c}}")) for c in (1, 2, 3)], axis=-1)
    dapi, body = (filters.gaussian(image[..., c], 2) for c in (0, 1))
    inside = dapi > filters.threshold_otsu(dapi)
    depth = ndimage.distance_transform_edt(inside)
    seeds = np.zeros(inside.shape, int)
    peaks = feature.peak_local_max(filters.gaussian(depth, 2), min_distance=8, exclude_border=False)
    seeds[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    nuclei = segmentation.watershed(-depth, seeds, mask=inside)
    cells = segmentation.watershed(-body, nuclei, mask=inside | (body > filters.threshold_otsu(body)))
    plain, full = {BASIC + INTENSITY}, {BASIC + INTENSITY + SHAPE_IN_A_PLANE}
    parts = ("", nuclei, full), ("cell_", cells, full), ("cytoplasm_", cells * (nuclei == 0), plain)
    tables = [pd.DataFrame(measure.regionprops_table(labels, image, names)).set_index("label").add_prefix(prefix)
              for prefix, labels, names in parts]
    return pd.concat(tables, axis=1).assign(file=first.name)

if __name__ == "__main__":
    with Pool() as pool:
        pd.concat(pool.map(field, sorted(Path(sys.argv[1]).glob("*_w1.tif")), 1)).to_csv("all.csv")
"""


def nearest_seeds(shape: tuple[int, ...], count: int, step: int, rng: np.random.Generator):
    """Return the distance to the nearest of `count` seeds on a jittered lattice, and that seed's label."""
    sites = np.argwhere(np.ones([length // step for length in shape]))
    sites = (rng.permutation(sites)[:count] + rng.uniform(0.25, 0.75, (count, len(shape)))) * step
    seeds = np.zeros(shape, np.int32)
    seeds[tuple(sites.astype(int).T)] = np.arange(1, count + 1)
    distance, nearest = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
    return distance, seeds[tuple(nearest)]


def processor_seconds(function, *arguments, repeats: int, **options) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function(*arguments, **options)
        times.append(time.process_time() - start)
    return statistics.median(times)


def time_table() -> None:
    """Processor time on one thread, for ragged objects in three 16-bit channels."""
    rng = np.random.default_rng(0)
    table(f"{OBJECTS:,} objects | Columns | region_table | regionprops_table | Times faster")
    for shape, step, shapes in (((2400, 2400), 24, SHAPE_IN_A_PLANE), ((120, 384, 384), 12, SHAPE)):
        distance, labels = nearest_seeds(shape, OBJECTS, step, rng)
        labels *= distance + rng.random(shape) < 0.45 * step
        image = rng.poisson(300, (*shape, 3)).astype(np.uint16)
        groups = {(): [], ("intensity",): INTENSITY, ("shape",): shapes, ("shape", "intensity"): shapes + INTENSITY}
        for measure, names in groups.items():
            ours = processor_seconds(ts.region_table, labels, image, measure=measure, workers=1, repeats=5)
            theirs = processor_seconds(regionprops_table, labels, image, BASIC + names, repeats=1)
            name = ", ".join(measure) or "basic"
            row("x".join(map(str, shape)), name, f"{ours:.3f} s", f"{theirs:.2f} s", f"{theirs / ours:.0f}")


def make_plate(folder: Path, fields: int) -> None:
    """Write nuclei, cell bodies and a reporter for each field. A few distinct fields repeat, as links."""
    rng = np.random.default_rng(0)
    folder.mkdir()
    names = [f"{'ABCDEFGHIJKLMNOP'[at // 24 % 16]}{at % 24 + 1:02}_s{at // 384 + 1}" for at in range(fields)]
    for name in names[:DISTINCT_FIELDS]:
        distance, cells = nearest_seeds((SIDE, SIDE), NUCLEI, 40, rng)
        radius, *gains = rng.uniform([[9], [0.6], [0.6], [0]], [[13], [1.4], [1.4], [2]], (4, NUCLEI + 1))[:, cells]
        stains = distance < radius, (distance < 2.2 * radius) * (1.2 - distance / 50), distance < 2.2 * radius
        for channel, (stain, gain) in enumerate(zip(stains, gains, strict=True), 1):
            light = 100 + 600 * ndimage.gaussian_filter(stain * gain, 1.2)
            tifffile.imwrite(folder / f"{name}_w{channel}.tif", rng.poisson(light).astype(np.uint16))
    for at, name in list(enumerate(names))[DISTINCT_FIELDS:]:
        for channel in (1, 2, 3):
            os.link(folder / f"{names[at % DISTINCT_FIELDS]}_w{channel}.tif", folder / f"{name}_w{channel}.tif")


def run_process(arguments: list) -> list[str]:
    """Return the wall time, the processor time, the memory of the largest process, and the rows of its table."""
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen([sys.executable, *arguments], cwd=out).pid, 0)
        elapsed = time.perf_counter() - start
        if status:
            sys.exit(f"the process failed: {arguments}")
        with Path(out, "all.csv").open() as file:
            rows = sum(1 for _ in csv.DictReader(file))
    return [f"{elapsed:.1f} s", f"{usage.ru_utime + usage.ru_stime:.1f} s", f"{usage.ru_maxrss >> 10} MB", f"{rows:,}"]


def time_plate(fields: int) -> None:
    """Whole processes. An eighth of the plate shows whether the memory grows."""
    table(f"Fields of {SIDE}x{SIDE}x3 | Program | Time | Processor time | Largest process | Cells")
    with tempfile.TemporaryDirectory() as scratch:
        peer = Path(scratch, "peer.py")
        peer.write_text(PEER)
        for count in (1, max(fields // 8, 2), fields):  # The first fills the compile cache.
            plate = Path(scratch, f"plate{count}")
            subprocess.run([sys.executable, __file__, "--make", plate, "--fields", str(count)], check=True)
            ours = run_process(
                ["-m", "tomato_seg.cli", plate, "--pattern", "{well}_s{site}_w{c}.tif", *COMMAND.split()]
            )
            if count > 1:
                row(str(count), "segment-image", *ours)
                row(str(count), "scikit-image", *run_process([peer, plate]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="table, plate or both; by default both")
    parser.add_argument("--fields", type=int, default=384)
    parser.add_argument("--make", type=Path, metavar="FOLDER", help="only write the plate into this new folder")
    arguments = parser.parse_args()
    if arguments.make:
        return make_plate(arguments.make, arguments.fields)
    os.environ["PYTHONPATH"] = str(Path(ts.__file__).parents[1])  # The processes run in other folders.
    print(f"{os.cpu_count()} cores, scikit-image {version('scikit-image')}, numba {version('numba')}")
    parts = arguments.parts or ["plate", "table"]
    if "plate" in parts:  # First, since a child's peak memory starts at its parent's.
        time_plate(arguments.fields)
    if "table" in parts:
        time_table()


if __name__ == "__main__":
    main()
