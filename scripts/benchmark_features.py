"""Score and time `features` on the BSDS500 val split, and print Markdown tables.

Usage: python scripts/benchmark_features.py BSDS500_FOLDER [dinov2] [arrays] [speed]
"""

import sys
import time
from functools import partial
from pathlib import Path

import bsds
import feature_scenes
import numpy as np
import peers
from benchmark_quality import score
from scenes import waves

import tomato_seg as ts

regions = partial(ts.segment, method="regions")


def table(calls: dict, photos: list) -> None:
    print("\n| Call | Covering | Rand index | Variation | Segments |\n|---|---|---|---|---|")
    for name, call in calls.items():
        covering, rand, variation, _, count, _ = score((call(photo) for photo, _ in photos), photos)
        print(f"| {name} | {covering:.3f} | {rand:.3f} | {variation:.2f} | {count:.0f} |", flush=True)


def dinov2(photos: list) -> None:
    table({"`regions`": regions, '`features="dinov2"`': partial(regions, features="dinov2")}, photos)


def arrays(photos: list) -> None:
    rng = np.random.default_rng(1234)
    useless = {
        "No array": lambda _: None,
        "White noise": lambda shape: rng.normal(size=shape),
        "Smooth noise": lambda shape: waves(np.array(shape), 30, rng),
        "Coarse noise of 64 channels": lambda _: rng.normal(size=(24, 24, 64)),
        "Noise in blocks of 16 pixels": lambda _: np.kron(rng.normal(size=(25, 25)), np.ones((16, 16))),
        "Noise with outliers": lambda shape: rng.standard_cauchy(shape),
    }
    calls = {
        name: lambda photo, make=make: regions(photo, features=make(photo.shape[:2])) for name, make in useless.items()
    }
    table(calls, photos)
    scenes = [feature_scenes.lookalikes(rng) for _ in range(100)]
    depths = iter([feature_scenes.depth(truth, 1, rng) for _, (truth,) in scenes])
    table({"Things of few colours": regions, "With depth": lambda image: regions(image, features=next(depths))}, scenes)


def speed(photos: list) -> None:
    """Print medians of the processor's time, with the calls in turn."""
    images, one = [photo for photo, _ in photos], partial(regions, workers=1)
    ours = {"`regions`": one, '`features="dinov2"`': partial(one, features="dinov2")}
    print("\n| Image | Call | Milliseconds on one thread |\n|---|---|---|")
    for size, inputs, calls in (
        ("Photograph", images[:16], ours | {"felzenszwalb": peers.felzenszwalb}),
        ("24 MP", [bsds.mosaic(images, 24)] * 4, ours),
    ):
        times = {name: [] for name in calls}
        for image in inputs:
            for name, call in calls.items():
                start = time.process_time()
                call(image)
                times[name].append(time.process_time() - start)
        for name, own in times.items():
            print(f"| {size} | {name} | {1000 * np.median(own[1:]):.0f} |", flush=True)


if __name__ == "__main__":
    val = bsds.load(Path(sys.argv[1]), "val")
    for part in (dinov2, arrays, speed):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part(val)
