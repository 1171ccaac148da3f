"""Score and time `grow` beside scikit-image on generated cells, and print a Markdown table."""

import argparse
import statistics
import time
from functools import partial

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage import filters, segmentation

import tomato_seg as ts


def cells(shape, width=36, reach=np.inf, gaps=0.0, noise=0.1, spacing=None, seed=0):
    """Return nuclei off the middles of their cells, a cytoplasm stain, a membrane stain, and the cells.

    Cells end `reach` from their middles, and the share `gaps` of the membranes is unstained.
    """
    rng, steps = np.random.default_rng(seed), np.array(spacing or [1] * len(shape))
    middles = np.stack(np.meshgrid(*(np.arange(width / 2, end, width) for end in shape * steps)), -1)
    middles = middles.reshape(-1, len(shape))
    middles += rng.uniform(-0.25, 0.25, middles.shape) * width
    places = np.moveaxis(np.indices(shape), 0, -1) * steps
    far, owners = KDTree(middles).query(places, 2)
    truth = ((owners[..., 0] + 1) * (far[..., 0] < reach)).astype(np.int32)
    depth = np.minimum((far[..., 1] - far[..., 0]) / 2, np.abs(reach - far[..., 0]))
    centers = middles + rng.uniform(-0.17, 0.17, middles.shape) * width
    nuclei = truth * ((np.linalg.norm(places - centers[truth - 1], axis=-1) < width / 6) & (depth > 2))
    brightness = rng.lognormal(0, 0.25, len(middles) + 1)[truth]
    cytoplasm = (truth > 0) * brightness * (1 - 0.6 * np.exp(-depth / 3))
    patches = ndimage.gaussian_filter(rng.normal(size=shape), 3 / steps)
    membranes = np.exp(-((depth / 1.5) ** 2)) * (patches >= np.quantile(patches, gaps))
    stains = ((0.2 + stain + rng.normal(0, noise, shape)).astype(np.float32) for stain in (cytoplasm, membranes))
    return nuclei, *stains, truth


def overlap(labels, truth):
    """Return the mean IoU of each cell with the one of the same id."""
    true, found, both = (
        np.bincount(ids.ravel(), minlength=truth.max() + 1)[1:] for ids in (truth, labels, truth * (labels == truth))
    )
    return np.mean(both[true > 0] / (true + found - both)[true > 0])


def watershed(nuclei, stain, membrane):
    smooth = filters.gaussian(stain, 1)
    if membrane:
        return segmentation.watershed(smooth, nuclei)
    return segmentation.watershed(
        -smooth, nuclei, mask=(smooth > filters.threshold_li(smooth[::4, ::4])) | (nuclei > 0)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="CPU time on one thread, for a busy machine")
    is_cpu = parser.parse_args().cpu
    clock, grow = (time.process_time, partial(ts.grow, workers=1)) if is_cpu else (time.perf_counter, ts.grow)

    def seconds(run):
        start = clock()
        run()
        return clock() - start

    print("| Cells | IoU | scikit-image IoU | ms | scikit-image ms | Speed-up |\n" + "| --- " * 6 + "|")
    for shape, repeat in (((520, 696), 15), ((2048, 2048), 3), ((64, 256, 256), 3)):
        nuclei, cytoplasm, _, apart = cells(shape, reach=20)
        _, _, membranes, packed = cells(shape, gaps=0.15)
        for name, truth, *runs in (
            ("cytoplasm", apart, partial(grow, nuclei, cytoplasm), partial(watershed, nuclei, cytoplasm, False)),
            (
                "membranes",
                packed,
                partial(grow, nuclei, membranes, membrane=True),
                partial(watershed, nuclei, membranes, True),
            ),
            (
                "distance",
                apart,
                partial(grow, nuclei, max_distance=14),
                partial(segmentation.expand_labels, nuclei, 14),
            ),
        ):
            scores = " | ".join(f"{overlap(run(), truth):.3f}" for run in runs)
            times = [[1000 * seconds(run) for run in runs] for _ in range(repeat)]
            ours, theirs = map(statistics.median, zip(*times, strict=True))
            size = "x".join(map(str, shape))
            print(f"| {size}, {name} | {scores} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
