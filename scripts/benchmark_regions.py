"""Measure method="regions" on the BSDS500 val split, and print Markdown tables.

Usage: python scripts/benchmark_regions.py BSDS500_FOLDER [steady] [screens] [superpixels]

The peer needs: pip install wheel cython, then pip install --no-build-isolation fast-slic
"""

import argparse
import time
from pathlib import Path

import bsds
import numpy as np
import screens
from PIL import Image
from scipy.ndimage import binary_dilation
from skimage.segmentation import find_boundaries

import tomato_seg as ts


def regions(image: np.ndarray, **options) -> np.ndarray:
    return ts.segment(image, method="regions", workers=1, **options)


def scores(labels: np.ndarray, truths: list[np.ndarray]) -> np.ndarray:
    return bsds.measures([bsds.overlaps(labels, truth) for truth in truths])


def steady(photos) -> None:
    """Print how well the segments of a changed photograph cover those of the original."""
    cuts = [regions(photo) for photo, _ in photos]
    quality = bsds.average([scores(labels, truths) for labels, (_, truths) in zip(cuts, photos, strict=True)])
    print("Against people: covering {:.3f}, Rand index {:.3f}, variation {:.2f}\n".format(*quality))
    print("| Change | Mean covering | Worst |\n|---|---|---|")
    for name, change in {"One row and column cropped": np.s_[1:, 1:], "Mirrored": np.s_[:, ::-1]}.items():
        pairs = zip(cuts, photos, strict=True)
        kept = [scores(regions(photo[change]), [labels[change]])[0, 0] for labels, (photo, _) in pairs]
        print(f"| {name} | {np.mean(kept):.3f} | {min(kept):.2f} |", flush=True)


def panels(photos) -> None:
    """Print how well the panels of generated screenshots and scans are found. They have no photographs in them."""
    rng, plain, rows = np.random.default_rng(2024), [np.full((1, 1, 3), (70, 110, 150), np.uint8)], []
    for image, truths in (screens.screen(plain, rng) for _ in range(min(len(photos), 40))):
        labels = regions(image)
        drawn, near = find_boundaries(labels), binary_dilation(find_boundaries(truths[0]))
        rows.append((scores(labels, truths)[0, 0], (drawn & near).sum() / max(drawn.sum(), 1), labels.max()))
    covering, straight, count = np.transpose(rows)
    print("| Covering | Borders within a pixel of a panel's | Median segments |\n|---|---|---|")
    print(f"| {covering.mean():.3f} | {straight.mean():.0%} | {np.median(count):.0f} |", flush=True)


def superpixels(photos) -> None:
    """Print the accuracy, and the median processor time of single calls on one thread, in turn with fast-slic."""
    from fast_slic.avx2 import SlicAvx2

    def slic(image: np.ndarray, count: int) -> np.ndarray:
        return SlicAvx2(num_components=count, num_threads=1).iterate(image).clip(0)

    calls = {
        "`regions`": lambda image, count: regions(image, n_segments=count),
        "`compactness=0.5`": lambda image, count: regions(image, n_segments=count, compactness=0.5),
        "`compactness=1`": lambda image, count: regions(image, n_segments=count, compactness=1),
        "fast-slic": slic,
    }
    small = [photo.copy() for photo, _ in photos[:30]]
    large = [np.array(Image.fromarray(photo).resize((1920, 1080))) for photo in small[:9]]
    times = {name: [] for name in calls}
    for images, count in ((small, 300), (large, 2000), (large, 10_000)):
        turns = [[seconds(call, image, count) for call in calls.values()] for image in images]
        for name, median in zip(calls, np.median(turns, axis=0), strict=True):
            times[name].append(f"{1000 * median:.1f} ms")
    print("| Superpixels | Accuracy at 300 | 481 x 321, 300 | 1080p, 2,000 | 1080p, 10,000 |\n|---|---|---|---|---|")
    for name, call in calls.items():
        accuracy = bsds.average([scores(call(photo.copy(), 300), truths) for photo, truths in photos])[3]
        print(f"| {name} | {accuracy:.4f} | {' | '.join(times[name])} |", flush=True)


def seconds(call, *arguments) -> float:
    start = time.process_time()
    call(*arguments)
    return time.process_time() - start


def main() -> None:
    parts = {"steady": steady, "screens": panels, "superpixels": superpixels}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    photos = bsds.load(arguments.folder, "val")
    for name in arguments.parts:
        parts[name](photos)
        print()


if __name__ == "__main__":
    main()
