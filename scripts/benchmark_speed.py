"""Time the methods against their peers, warm and side by side, and print Markdown tables.

Usage: python scripts/benchmark_speed.py BSDS500_FOLDER [headline] [photos] [large] [serial] [shapes] [awkward] [memory]

Each time is the median of single calls on different images, and the functions of one table take turns on each image.
"""

import argparse
import time
import tracemalloc
from functools import partial
from pathlib import Path
from unittest import mock

import bsds
import numpy as np
import peers
from PIL import Image
from skimage import segmentation

import tomato_seg as ts
from tomato_seg.methods import METHODS
from tomato_seg.runtime.threads import Team


def seconds(function, image, clock=time.perf_counter) -> float:
    start = clock()
    function(image)
    return clock() - start


def medians(functions, images) -> np.ndarray:
    """Return the median time of each function. They take turns on each image, after a call on a small one."""
    for function in functions:
        function(images[0][:64, :64])
    return np.median([[seconds(function, image) for function in functions] for image in images], axis=0)


def mosaics(photos, megapixels: float, count: int = 3) -> list[np.ndarray]:
    """Return mosaics that start at different photographs."""
    return [bsds.mosaic(photos[first:] + photos[:first], megapixels) for first in range(0, 17 * count, 17)]


def mirrored(image: np.ndarray) -> list[np.ndarray]:
    return [np.flip(image, axes).copy() for axes in ((), 0, 1)]


def table(header: str) -> None:
    print(f"\n| {header} |\n|{'---|' * (header.count('|') + 1)}")


def row(*cells) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def ms(duration: float) -> str:
    if duration == np.inf:
        return "out of memory"
    return f"{duration * 1e3:,.{int(duration < 0.1)}f} ms"


def gudhi_seconds(photo: np.ndarray) -> float:
    """Return the time of GUDHI's clustering step alone, on our density and a 5x5 window with no gate."""
    from gudhi.clustering.tomato import Tomato

    index = np.pad(np.arange(photo[..., 0].size).reshape(photo.shape[:2]), 2, mode="edge")
    neighbors = np.lib.stride_tricks.sliding_window_view(index, (5, 5)).reshape(-1, 25)
    heights = ts.build_hierarchy(photo).density.ravel().astype(float)
    return seconds(partial(Tomato(graph_type="manual", density_type="manual").fit, weights=heights), neighbors)


def time_headline(photos) -> None:
    table("Run, 481 x 321 photographs | `modes` | OpenCV graph | Graph / `modes`")
    for run in range(3):
        ours, theirs = medians([ts.segment, peers.opencv_graph], photos)
        row(str(run + 1), ms(ours), ms(theirs), f"{theirs / ours:.1f}x")


def time_photos(photos) -> None:
    functions = {
        "`modes`": ts.segment,
        "`regions`": peers.regions,
        "`modes`, to the letter of the paper": peers.paper_recipe,
        **peers.OBJECTS,
        "scikit-image SLIC": peers.SUPERPIXELS["scikit-image SLIC"],
    }
    times = dict(zip(functions, medians(functions.values(), photos[::2]), strict=True))
    times["scikit-image quickshift"] = medians([segmentation.quickshift], photos[:5])[0]
    times["GUDHI, clustering step alone"] = np.median([gudhi_seconds(photo) for photo in photos[:5]])
    table("481 x 321 photographs | Time | Against `modes` | Against `regions`")
    for name, duration in times.items():
        row(name, ms(duration), *(f"{duration / times[method]:.1f}x" for method in ("`modes`", "`regions`")))


def time_large(photos) -> None:
    table("Mosaic | `modes` | Re-cut | `regions` | OpenCV graph | Graph / `modes` | Graph / `regions`")
    for megapixels in (4, 24):
        images = mosaics(photos, megapixels)
        modes, regions, graph = medians([ts.segment, peers.regions, peers.opencv_graph], images)
        recut = np.median([seconds(lambda tree: tree.cut(tau=1), ts.build_hierarchy(image)) for image in images])
        ratios = f"{graph / modes:.1f}x", f"{graph / regions:.1f}x"
        row(f"{megapixels} MP", *map(ms, (modes, recut, regions, graph)), *ratios)


def serial_share(method: str, image: np.ndarray, workers: int = 16) -> tuple[float, float]:
    """Return the processor time, and the share of it that so many threads could not share, whatever this machine has.

    The pieces of each parallel section run one after the other. A section with too few pieces counts as partly serial.
    """
    spared = []

    def in_turn(team: Team, function, items) -> list:
        results, first = [], len(spared)
        times = [seconds(lambda own: results.append(function(own)), item, time.process_time) for item in items]
        if team.workers > 1 and times:
            spared[first:] = [sum(times) - max(*times, sum(times) / team.workers)]
        return results

    with mock.patch.object(Team, "map", in_turn):
        total = seconds(partial(ts.segment, method=method, workers=workers), image, time.process_time)
    return total, 1 - sum(spared) / total * workers / (workers - 1)  # Amdahl's law


def measure_serial(photos) -> None:
    table("15 MP | Processor time | Serial share")
    images = mosaics(photos, 15)
    for method in ("modes", "regions", "peaks"):
        total, share = np.median([serial_share(method, image) for image in images], axis=0)
        row(f"`{method}`", ms(total), f"{share:.1%}")


def time_shapes(photos) -> None:
    rng = np.random.default_rng(0)
    bands = (bsds.mosaic(photos, 1) / 255 @ rng.random((3, 13))).astype(np.float32)
    bands += rng.normal(0, 0.01, bands.shape).astype(np.float32)
    unrelated = np.dstack([np.flip(bsds.mosaic(photos, 1), axes) for axes in ((), 0, 1, (0, 1))])
    blobs = rng.random((8, 8, 8)).repeat(32, 0).repeat(32, 1).repeat(32, 2)
    volume = (blobs * 3000 + rng.normal(500, 60, blobs.shape)).astype(np.uint16)
    cases = {
        "13 correlated bands, 1 MP": (bands, -1, "felzenszwalb", peers.felzenszwalb),
        "12 unrelated bands, 1 MP": (unrelated, -1, "felzenszwalb", peers.felzenszwalb),
        "12 unrelated bands, 0.15 MP": (unrelated[:321, :481], -1, "felzenszwalb", peers.felzenszwalb),
        "256 x 256 x 256, noisy": (
            volume,
            None,
            "SLIC",
            partial(segmentation.slic, compactness=0.1, channel_axis=None),
        ),
    }
    table("Input | `modes` | `regions` | Peer | Peer / `modes`")
    for name, (image, axis, peer_name, peer) in cases.items():
        ours = [partial(ts.segment, channel_axis=axis, method=method) for method in ("modes", "regions")]
        modes, regions, theirs = medians([*ours, peer], mirrored(image))
        row(name, ms(modes), ms(regions), f"{peer_name}, {ms(theirs)}", f"{theirs / modes:.1f}x")


def awkward_images(photos, megapixels: float):
    photo = bsds.mosaic(photos, megapixels)
    y, x = np.ogrid[: photo.shape[0], : photo.shape[1]]
    turn = np.arctan2(y - y.mean(), x - x.mean()) / (2 * np.pi)
    yield "photographs", photo
    yield "16-bit grey", bsds.to_grey(photo).astype(np.uint16) * 200
    yield "noise", np.random.default_rng(0).integers(0, 256, photo.shape, np.uint8)
    yield "flat", np.full_like(photo, 90)
    drawn = {
        "ramp": (x + y) / (x.max() + y.max()),
        "line art": (x % 97 < 2) | ((x + 2 * y) % 131 < 3),
        "one-pixel checkerboard": (x + y) % 2,
        "spiral": (np.hypot(y - y.mean(), x - x.mean()) / 12 + turn) % 1 < 0.5,
    }
    for name, shade in drawn.items():
        yield name, np.dstack([(shade * 255).astype(np.uint8)] * 3)


def time_awkward(photos) -> None:
    table("Nanoseconds per pixel | " + " | ".join(f"`{m}`, {n} MP" for m in METHODS for n in (0.15, 4, 40)))
    for cases in zip(*(awkward_images(photos, megapixels) for megapixels in (0.15, 4, 40)), strict=True):
        costs = [
            medians([partial(ts.segment, method=method)], mirrored(image))[0] / np.prod(image.shape[:2])
            for method in METHODS
            for _, image in cases
        ]
        row(cases[0][0], *(f"{cost * 1e9:.0f}" for cost in costs))


def measure_memory(photos) -> None:
    image = bsds.mosaic(photos, 24)
    table("24 MP | Peak bytes a pixel above the input")
    for method in METHODS:
        tracemalloc.start()  # NumPy and numba both report their arrays to it.
        ts.segment(image, method=method)
        row(f"`{method}`", f"{tracemalloc.get_traced_memory()[1] / np.prod(image.shape[:2]):.1f}")
        tracemalloc.stop()


PARTS = {
    "headline": time_headline,
    "photos": time_photos,
    "large": time_large,
    "serial": measure_serial,
    "shapes": time_shapes,
    "awkward": time_awkward,
    "memory": measure_memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="part")
    arguments = parser.parse_args()
    photos = [np.asarray(Image.open(path)) for path in bsds.photo_paths(arguments.folder, "val")]
    for method in METHODS:
        ts.segment(bsds.mosaic(photos, 1), method=method)
    for part in arguments.parts:
        PARTS[part](photos)


if __name__ == "__main__":
    main()
