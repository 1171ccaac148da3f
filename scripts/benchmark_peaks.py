"""Score and time `method="peaks"` beside a scikit-image distance watershed, and print Markdown tables.

The folder holds img2d.tif, mask2d.tif, img3d.tif and mask3d.tif, from StarDist's `stardist/data/images`.
"""

import argparse
import itertools
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage
from skimage import feature, filters, segmentation, transform

import tomato_seg as ts

THRESHOLDS = {"otsu": filters.threshold_otsu, "li": filters.threshold_li, "mean": filters.threshold_mean}


def f1_score(labels, truth):
    """Return the F1 score of objects matched at an IoU above 0.5, which makes matches unique."""
    sizes, true_sizes = np.bincount(labels.ravel()), np.bincount(truth.ravel())
    both = (labels > 0) & (truth > 0)
    pairs, shared = np.unique(labels[both].astype(np.int64) * len(true_sizes) + truth[both], return_counts=True)
    found, true = np.divmod(pairs, len(true_sizes))
    matches = np.count_nonzero(3 * shared > sizes[found] + true_sizes[true])
    objects = np.count_nonzero(sizes[1:]) + np.count_nonzero(true_sizes[1:])
    return 2 * matches / objects if objects else 1.0


def watershed(image, sigma, threshold, min_distance, spacing=None):
    """Smooth, threshold, and flood the distance from its maxima."""
    steps = np.ones(image.ndim) if spacing is None else np.divide(spacing, min(spacing))
    smooth = filters.gaussian(image.astype(np.float32), sigma / steps)
    inside = smooth > THRESHOLDS[threshold](smooth)
    depth = ndimage.distance_transform_edt(inside, steps)
    peaks = feature.peak_local_max(depth, min_distance=min_distance, exclude_border=False)
    markers = np.zeros(image.shape, np.int32)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return segmentation.watershed(-depth, markers, mask=inside)


def tune(image, truth, thresholds=THRESHOLDS):
    """Return the watershed's best settings for this very image."""
    grid = itertools.product((1, 1.5, 2, 3), thresholds, (2, 3, 5, 7, 9))
    return max(grid, key=lambda settings: f1_score(watershed(image, *settings), truth))


def grain(rng, shape, sigma):
    """Return noise of one deviation, blurred as by resampling or denoising."""
    noise = ndimage.gaussian_filter(rng.normal(size=shape), sigma)
    return noise / noise.std()


def variants(image, truth):
    """Yield the name, image, truth and scale of each harder copy."""
    rng = np.random.default_rng(0)
    image = image.astype(np.float32)
    contrast = np.median(image[truth > 0]) - np.median(image[truth == 0])
    for scale in (0.5, 2):
        resized = transform.rescale(image, scale, anti_aliasing=scale < 1)
        yield f"rescaled by {scale}", resized, transform.resize(truth, resized.shape, order=0), scale
    y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in image.shape[-2:]), indexing="ij")
    yield "lit from 0.4 to 1.6", image * (1 + 0.6 * x), truth, 1
    yield "vignetted", image * np.exp(-0.6 * (x**2 + y**2)), truth, 1
    yield "with a glow", image + 2 * contrast * np.exp(-2 * ((x - 0.4) ** 2 + y**2)), truth, 1
    for share in (0.25, 0.5):
        yield f"noise of {share} contrasts", image + rng.normal(0, share * contrast, image.shape), truth, 1
    for sigma, share in ((1, 0.2), (2, 0.15)):
        noisy = image + share * contrast * grain(rng, image.shape, sigma)
        yield f"noise of {share} contrasts, blurred by {sigma}", noisy, truth, 1
    hot = image.copy()
    hot[(slice(20, 23),) * image.ndim] = 20 * image.max()
    yield "with a hot cluster", hot, truth, 1


def nuclei(
    shape, size=20, cover=0.25, vary=0.15, stretch=0.25, dim=0.3, dome=0.4, texture=0.1, spots=0, blur=0.04, noise=0.1,
    noise_blur=0, spacing=None, seed=0,
):  # fmt: skip
    """Return a synthetic field of ellipsoids that may touch, and its labels.

    `vary`, `stretch`, `dim` and `texture` spread the logarithms of size, axes, brightness and grain. `dome` darkens the
    rims, and `spots` is the contrast of foci or, below 0, nucleoli.
    """
    rng, ndim = np.random.default_rng(seed), len(shape)
    steps = np.array(spacing or (1,) * ndim, float)
    image, truth, nearest = np.zeros(shape), np.zeros(shape, np.int32), np.ones(shape)
    count = covered = 0
    for _ in range(int(40 * cover * truth.size * steps.prod() / size**ndim)):
        if covered >= cover * truth.size:
            break
        radii = size / 2 * np.exp(rng.normal(0, vary) + rng.uniform(-stretch, stretch, ndim))
        center, far = rng.random(ndim) * shape, radii.max() / steps + 1
        box = tuple(map(slice, np.maximum(center - far, 0).astype(int), np.minimum(center + far, shape).astype(int)))
        offsets = (np.moveaxis(np.mgrid[box], 0, -1) - center) * steps
        squared = ((offsets @ np.linalg.qr(rng.normal(size=(ndim, ndim)))[0] / radii) ** 2).sum(axis=-1)
        if not (squared < 1).any() or (truth[box][squared < 1] > 0).mean() > 0.08:
            continue
        own = squared < nearest[box]
        count, covered = count + 1, covered + own.sum()
        truth[box][own], nearest[box][own] = count, squared[own]
        image[box][own] = np.exp(rng.normal(0, dim)) * (1 - dome * squared[own])
    inner = grain(rng, shape, size / 14 / steps)
    image = ndimage.gaussian_filter(image * np.exp(texture * inner) * (1 + spots * (inner > 1.3)), blur * size / steps)
    return (0.2 + image + noise * grain(rng, shape, noise_blur)).astype(np.float32), truth


FIELDS = {
    "plain": {},
    "6 pixels wide": {"shape": (256, 256), "size": 6},
    "70 pixels wide": {"shape": (768, 768), "size": 70},
    "sparse": {"cover": 0.015},
    "crowded": {"cover": 0.6},
    "flat": {"dome": 0, "dim": 0.05, "texture": 0, "cover": 0.35},
    "mixed sizes": {"vary": 0.4},
    "mixed brightness": {"dim": 0.7, "noise": 0.05},
    "crowded, mixed brightness": {"cover": 0.6, "dim": 0.7, "noise": 0.05},
    "textured": {"texture": 0.35, "size": 30, "dome": 0.1, "noise": 0.05},
    "bright foci": {"spots": 1.5, "size": 36, "dome": 0.1, "blur": 0.025, "noise": 0.05},
    "dark nucleoli": {"spots": -0.7, "size": 36, "dome": 0.1, "blur": 0.025, "noise": 0.05},
    "elongated": {"stretch": 0.6, "dome": 0.2},
    "dim": {"noise": 0.7},
    "noise only": {"cover": 0},
    "blurred noise only": {"cover": 0, "noise_blur": 1.5},
    "sparse, blurred noise": {"cover": 0.015, "noise_blur": 1.5},
    "plain, blurred noise": {"noise_blur": 1.5},
    "crowded, blurred noise": {"cover": 0.6, "noise_blur": 1.5},
    "3-D": {"shape": (48, 96, 96), "size": 14, "cover": 0.2},
    "3-D, sparse, blurred noise": {"shape": (48, 96, 96), "size": 14, "cover": 0.03, "noise_blur": 1},
    "3-D, spacing 4:1:1": {"shape": (20, 128, 128), "size": 20, "cover": 0.2, "spacing": (4, 1, 1)},
}


def peaks(image, spacing=None):
    return ts.segment(image, method="peaks", channel_axis=None, spacing=spacing)


def table(*columns):
    print("", row(*columns), row(*["---"] * len(columns)), sep="\n")


def row(*cells):
    return "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else cell for cell in cells) + " |"


def compare(name, image, truth, settings, repeat):
    """Print both methods' scores and best times."""
    runs = [partial(peaks, image), partial(watershed, image, *settings)]
    scores = [f1_score(run(), truth) for run in runs]
    ours, theirs = 1000 * np.min([[timeit.timeit(run, number=1) for run in runs] for _ in range(repeat)], axis=0)
    print(row(name, *scores, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}x"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--large", action="store_true", help="add a field of 4096x4096")
    arguments = parser.parse_args()
    samples = {
        f"img{kind}": [tifffile.imread(arguments.folder / f"{part}{kind}.tif") for part in ("img", "mask")]
        for kind in ("2d", "3d")
    }
    tuned = {name: tune(*sample) for name, sample in samples.items()}
    print(f"The watershed's best sigma, threshold and min_distance: {tuned}")

    table("Image", "F1", "Watershed F1", "ms", "Watershed ms", "Speed-up")
    for name, sample in samples.items():
        compare(name, *sample, tuned[name], repeat=20)
        if tuned[name][1] != "otsu":  # Which is faster.
            compare(f"{name}, watershed with Otsu", *sample, tune(*sample, ["otsu"]), repeat=20)
    for side in (2048, 4096)[: 1 + arguments.large]:
        compare(f"synthetic {side}x{side}", *nuclei((side, side)), (1.5, "otsu", 7), repeat=2)
    volume = nuclei((96, 256, 256), cover=0.15)
    compare("synthetic 96x256x256", *volume, (1.5, "otsu", 7), repeat=1)

    table("Changed image", "F1", "Watershed F1, its lengths rescaled")
    for name, sample in samples.items():
        sigma, threshold, apart = tuned[name]
        for change, image, truth, scale in variants(*sample):
            theirs = watershed(image, sigma * scale, threshold, round(apart * scale))
            print(row(f"{name} {change}", f1_score(peaks(image), truth), f1_score(theirs, truth)))

    table("Synthetic nuclei", "F1", "Watershed F1, told the size")
    for name, settings in FIELDS.items():
        field = {"shape": (384, 384), "size": 20, "spacing": None} | settings
        (image, truth), size, spacing = nuclei(**field), field["size"], field["spacing"]
        theirs = watershed(image, size / 13, "otsu", round(size / 3), spacing)
        print(row(name, f1_score(peaks(image, spacing), truth), f1_score(theirs, truth)))


if __name__ == "__main__":
    main()
