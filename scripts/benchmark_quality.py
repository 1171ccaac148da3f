"""Score the methods on the BSDS500 val split, and print Markdown tables.

Usage: python scripts/benchmark_quality.py BSDS500_FOLDER [--peers]
"""

import argparse
from pathlib import Path

import bsds
import numpy as np
import peers
from PIL import Image

import tomato_seg as ts

LEVELS = np.arange(0.2, 0.7, 0.025)


def score(cuts, photos) -> np.ndarray:
    """Return covering, Rand index, variation, achievable accuracy, segments, and the share of near-single segments."""
    rows, extras = [], []
    for labels, (_, truths) in zip(cuts, photos, strict=True):
        rows.append(bsds.measures([bsds.overlaps(labels, truth) for truth in truths]))
        sizes = np.bincount(labels.ravel())
        extras.append((np.count_nonzero(sizes), sizes.max() > 0.9 * labels.size))
    return np.append(bsds.average(rows), np.mean(extras, axis=0))


def enlarged(photo: np.ndarray, **options) -> np.ndarray:
    large = Image.fromarray(photo).resize((4 * photo.shape[1], 4 * photo.shape[0]), Image.Resampling.BICUBIC)
    return ts.segment(np.asarray(large), **options)[2::4, 2::4]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peers", action="store_true", help="score the other libraries too")
    arguments = parser.parse_args()
    photos = bsds.load(arguments.folder, "val")
    rng = np.random.default_rng(0)
    objects = {
        "`modes`": ts.segment,
        "`modes`, grey": lambda photo: ts.segment(bsds.to_grey(photo)),
        "`modes`, to the letter of the paper": peers.paper_recipe,
        "`regions`": peers.regions,
        "`regions`, grey": lambda photo: peers.regions(bsds.to_grey(photo)),
        "`regions`, enlarged 4 times a side": lambda photo: enlarged(photo, method="regions"),
        "`regions`, noise of 5 grey levels": lambda photo: peers.regions(bsds.with_noise(photo, 5, rng)),
    }
    superpixels = {"`regions`, `n_segments=300`": lambda photo: ts.segment(photo, method="regions", n_segments=300)}
    if arguments.peers:
        objects |= peers.OBJECTS
        superpixels |= peers.SUPERPIXELS

    print("| Call | Covering | Rand index | Variation | Segments | One segment over 90% |\n|---|---|---|---|---|---|")
    for name, method in objects.items():
        covering, rand, variation, _, count, single = score((method(photo) for photo, _ in photos), photos)
        print(f"| {name} | {covering:.3f} | {rand:.3f} | {variation:.2f} | {count:.0f} | {single:.0%} |", flush=True)
    trees = [ts.build_hierarchy(photo, method="regions") for photo, _ in photos]
    curve = np.array([score((tree.cut(tau=tau) for tree in trees), photos) for tau in LEVELS])
    best = f"{curve[:, 0].max():.3f} | {curve[:, 1].max():.3f} | {curve[:, 2].min():.2f}"
    print(f"| `regions`, best single level per measure | {best} | | |")

    print("\n| Superpixels | Achievable accuracy | Segments |\n|---|---|---|")
    for name, method in superpixels.items():
        *_, accuracy, count, _ = score((method(photo) for photo, _ in photos), photos)
        print(f"| {name} | {accuracy:.4f} | {count:.0f} |", flush=True)


if __name__ == "__main__":
    main()
