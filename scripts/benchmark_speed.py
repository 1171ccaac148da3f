"""Time the methods against their peers, warm and side by side, and print Markdown tables.

Usage: python scripts/benchmark_speed.py BSDS500_FOLDER [photos] [large] [shapes] [awkward] [memory]
"""

import argparse
import time
import tracemalloc
from functools import partial
from pathlib import Path

import bsds
import numpy as np
import peers
from PIL import Image
from skimage import segmentation

import tomato_seg as ts
from tomato_seg.methods import METHODS


def seconds(function, images, repeats=3) -> float:
    """Return the mean time per image of the fastest of some passes."""
    passes = []
    for _ in range(repeats):
        start = time.perf_counter()
        for image in images:
            function(image)
        passes.append((time.perf_counter() - start) / len(images))
    return min(passes)


def table(header: str) -> None:
    print(f"\n| {header} |\n|{'---|' * (header.count('|') + 1)}")


def row(*cells) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def ms(duration: float) -> str:
    if duration == np.inf:
        return "out of memory"
    return f"{duration * 1e3:,.{int(duration < 0.1)}f} ms"


def gudhi_step(photo: np.ndarray):
    """Return a call of GUDHI's clustering step alone, on our density and a 5x5 window with no gate."""
    from gudhi.clustering.tomato import Tomato

    index = np.pad(np.arange(photo[..., 0].size).reshape(photo.shape[:2]), 2, mode="edge")
    neighbors = np.lib.stride_tricks.sliding_window_view(index, (5, 5)).reshape(-1, 25)
    heights = ts.build_hierarchy(photo).density.ravel().astype(float)
    return lambda _: Tomato(graph_type="manual", density_type="manual").fit(neighbors, weights=heights)


def time_photos(photos) -> None:
    ours = {
        "`modes`": ts.segment,
        "`regions`": peers.regions,
        "`modes`, to the letter of the paper": peers.paper_recipe,
    }
    times = {name: seconds(function, photos[::2], 10) for name, function in ours.items()}
    others = peers.OBJECTS | {"scikit-image SLIC": peers.SUPERPIXELS["scikit-image SLIC"]}
    times |= {name: seconds(function, photos[::2], 2) for name, function in others.items()}
    times["scikit-image quickshift"] = seconds(segmentation.quickshift, photos[:4], 1)
    times["GUDHI, clustering step alone"] = seconds(gudhi_step(photos[0]), photos[:1])
    table("481 x 321 photographs | Time | Against `modes` | Against `regions`")
    for name, duration in times.items():
        row(name, ms(duration), *(f"{duration / times[method]:.1f}x" for method in ("`modes`", "`regions`")))


def time_large(photos) -> None:
    table(
        "Mosaic | `modes` | Re-cut | `regions` | OpenCV graph | OpenCV HFS | Graph / `modes` | Faster peer / `regions`"
    )
    for megapixels in (4, 24):
        images = [bsds.mosaic(photos, megapixels)]
        modes, regions = seconds(ts.segment, images), seconds(peers.regions, images)
        recut = seconds(lambda tree: tree.cut(tau=1), [ts.build_hierarchy(images[0])], 9)
        graph = seconds(peers.opencv_graph, images, 1)
        hfs = seconds(peers.opencv_hfs, images, 1) if megapixels < 10 else np.inf  # At 24 MP it asks for 378 GB.
        ratios = f"{graph / modes:.1f}x", f"{min(graph, hfs) / regions:.1f}x"
        row(f"{megapixels} MP", *map(ms, (modes, recut, regions, graph, hfs)), *ratios)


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
        modes, regions = (
            seconds(partial(ts.segment, channel_axis=axis, method=m), [image]) for m in ("modes", "regions")
        )
        theirs = seconds(peer, [image], 1)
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
            seconds(partial(ts.segment, method=method), [image], 4) / np.prod(image.shape[:2])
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
    "photos": time_photos,
    "large": time_large,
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
