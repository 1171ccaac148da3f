"""Score and time `method="peaks"` beside a scikit-image distance watershed, and print Markdown tables."""

import argparse
import itertools
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage
from skimage import color, feature, filters, segmentation, transform

import tomato_seg as ts

THRESHOLDS = {"otsu": filters.threshold_otsu, "li": filters.threshold_li, "mean": filters.threshold_mean}


def scores(labels, truth):
    """Return F1 at an IoU above 0.5, which makes matches unique, and the mean TP / (TP + FP + FN) at 0.5 to 0.95."""
    sizes, true_sizes = np.bincount(labels.ravel()), np.bincount(truth.ravel())
    both = (labels > 0) & (truth > 0)
    pairs, shared = np.unique(labels[both].astype(np.int64) * len(true_sizes) + truth[both], return_counts=True)
    found, true = np.divmod(pairs, len(true_sizes))
    overlaps = shared / (sizes[found] + true_sizes[true] - shared)
    matches = np.count_nonzero(overlaps > np.arange(10, 20)[:, None] / 20, axis=1)
    objects = np.count_nonzero(sizes[1:]) + np.count_nonzero(true_sizes[1:])
    return (2 * matches[0] / objects, np.mean(matches / (objects - matches))) if objects else (1.0, 1.0)


def f1_score(labels, truth):
    return scores(labels, truth)[0]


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
    noise_blur=0, spacing=None, flat=1, glare=0, seed=0,
):  # fmt: skip
    """Return a synthetic field of ellipsoids that may touch, and its labels.

    `vary`, `stretch`, `dim` and `texture` spread the logarithms of size, axes, brightness and grain. `dome` darkens the
    rims, and `spots` is the contrast of foci or, below 0, nucleoli. Along the first axis, `flat` squashes the nuclei,
    and `glare` is a further blur in sizes.
    """
    rng, ndim = np.random.default_rng(seed), len(shape)
    steps = np.array(spacing or (1,) * ndim, float)
    steps[0] *= flat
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
    image = ndimage.gaussian_filter(image, glare * size / steps[0], axes=0)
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
    "3-D, crowded and flat": {"shape": (24, 80, 80), "size": 18, "cover": 0.5, "flat": 2.5, "glare": 0.15},
    "3-D, crowded, with glare": {"shape": (48, 64, 64), "size": 18, "cover": 0.5, "glare": 0.3, "noise": 0.05},
}


def peaks(image, spacing=None):
    return ts.segment(image, method="peaks", channel_axis=None, spacing=spacing)


def table(*columns):
    print("", row(*columns), row(*["---"] * len(columns)), sep="\n")


def row(*cells):
    return "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else cell for cell in cells) + " |"


def score_folder(folder):
    """Print the mean scores on each NAME.png with a NAME.labels.png, as they are and rescaled."""
    paths = sorted(folder.glob("*.labels.png"))
    images = [(Image.open(str(path).replace(".labels", "")), Image.open(path)) for path in paths]
    for scale in (1, 3, 0.6):
        ours, theirs = [], []
        for image, truth in images:
            size = [round(scale * side) for side in image.size]
            pixels, labels = np.array(image.resize(size, Image.BILINEAR)), np.array(truth.resize(size, Image.NEAREST))
            ours.append(scores(ts.segment(pixels, method="peaks"), labels))
            # The peer is told the stain, the polarity and the size.
            stain = color.rgb2hed(pixels[..., :3])[..., 0] if pixels.ndim == 3 else pixels * 1.0
            stain *= np.sign(stain[labels > 0].mean() - stain[labels == 0].mean())
            width = np.sqrt(np.count_nonzero(labels) / (len(np.unique(labels)) - 1))
            theirs.append(f1_score(watershed(stain, width / 13, "otsu", max(round(width / 3), 1)), labels))
        failed = f"{np.mean(np.array(ours)[:, 0] < 0.5):.0%}"
        print(row(f"{folder.name} x{scale}", *np.mean(ours, axis=0), failed, np.mean(theirs)), flush=True)


def score_changed_images(folder):
    table("Image", "F1", "Watershed F1, its lengths rescaled")
    for kind in ("2d", "3d"):
        sample = [tifffile.imread(folder / f"{part}{kind}.tif") for part in ("img", "mask")]
        sigma, threshold, apart = tune(*sample)
        for change, image, truth, scale in (("", *sample, 1), *variants(*sample)):
            theirs = watershed(image, sigma * scale, threshold, round(apart * scale))
            print(row(f"img{kind} {change}".strip(), f1_score(peaks(image), truth), f1_score(theirs, truth)))


def score_synthetic_fields():
    table("Synthetic nuclei", "F1", "Watershed F1, told the size")
    for name, settings in FIELDS.items():
        field = {"shape": (384, 384), "size": 20, "spacing": None} | settings
        (image, truth), size, spacing = nuclei(**field), field["size"], field["spacing"]
        theirs = watershed(image, size / 13, "otsu", round(size / 3), spacing)
        print(row(name, f1_score(peaks(image, spacing), truth), f1_score(theirs, truth)))


def stardist_network(threads):
    """Return a function that runs the layers of StarDist's 2-D U-Net at grid 2, with random weights. It needs onnx."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    rng, nodes, weights, widths = np.random.default_rng(0), [], [], {"image": 1}

    def layer(kind, inputs, width, **settings):
        nodes.append(helper.make_node(kind, inputs, [name := f"layer{len(nodes)}"], **settings))
        widths[name] = width
        return name

    def constant(values):
        weights.append(numpy_helper.from_array(np.float32(values), f"weights{len(weights)}"))
        return weights[-1].name

    def convolved(last, *each, side=3):
        for width in each:
            kernel = rng.normal(0, (side**2 * widths[last] / 2) ** -0.5, (width, widths[last], side, side))
            last = layer("Relu", [layer("Conv", [last, constant(kernel)], width, pads=[side // 2] * 4)], width)
        return last

    def pooled(last):
        return layer("MaxPool", [last], widths[last], kernel_shape=[2, 2], strides=[2, 2])

    skips = [convolved("image", 32, 32)]
    for width in (32, 64, 128):
        skips.append(convolved(pooled(skips[-1]), width, width))
    last = convolved(pooled(skips[-1]), 256, 128)
    for pair in ((128, 64), (64, 32), (32, 32)):
        enlarged, skip = layer("Resize", [last, "", constant([1, 1, 2, 2])], widths[last]), skips.pop()
        last = convolved(layer("Concat", [enlarged, skip], widths[last] + widths[skip], axis=1), *pair)
    last = convolved(convolved(last, 128), 33, side=1)
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in ("image", last))
    graph = helper.make_graph(nodes, "stardist", *ends, weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Or it would slow whatever runs next.
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda image: session.run(
        None, {"image": np.pad(image, [(0, -side % 16) for side in image.shape])[None, None]}
    )


def time_calls(is_cpu):
    """Print the medians of single calls, taken in turn."""
    clock, workers = (time.process_time, 1) if is_cpu else (time.perf_counter, None)
    segment = partial(ts.segment, method="peaks", channel_axis=None, workers=workers)
    segment(nuclei((64, 64))[0])  # This loads onnxruntime without its telemetry.
    stardist = stardist_network(workers or 0)

    def milliseconds(run):
        start = clock()
        run()
        return 1000 * (clock() - start)

    table("Image", "ms", "With `foreground`", "scikit-image's watershed", "StarDist's network")
    for shape, repeat in (((520, 696), 21), ((2048, 2048), 3), ((96, 256, 256), 3)):
        image, truth = nuclei(shape, size=28 if len(shape) == 2 else 20, cover=0.2)
        runs = [partial(segment, image), partial(segment, image, foreground=truth > 0)]
        runs += [partial(watershed, image, 1.5, "otsu", 7)] + [partial(stardist, image)] * (len(shape) == 2)
        times = zip(*([milliseconds(run) for run in runs] for _ in range(repeat)), strict=True)
        ours, given, *peers = map(statistics.median, times)
        others = [f"{peer:.0f} ({peer / ours:.1f}x)" for peer in peers] + [""] * (2 - len(peers))
        print(row("x".join(map(str, shape)), f"{ours:.0f}", f"{given:.0f}", *others), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labelled", type=Path, nargs="+", default=[], help="folders of NAME.png and NAME.labels.png")
    parser.add_argument("--samples", type=Path, help="StarDist's img2d.tif, mask2d.tif, img3d.tif and mask3d.tif")
    parser.add_argument("--synthetic", action="store_true", help="score synthetic fields")
    parser.add_argument("--speed", choices=["wall", "cpu"], help="time calls; cpu is on one thread, for a busy machine")
    arguments = parser.parse_args()
    if arguments.labelled:
        table("Images", "F1", "Strict score", "F1 under 0.5", "Watershed F1")
    for folder in arguments.labelled:
        score_folder(folder)
    if arguments.samples:
        score_changed_images(arguments.samples)
    if arguments.synthetic:
        score_synthetic_fields()
    if arguments.speed:
        time_calls(arguments.speed == "cpu")


if __name__ == "__main__":
    main()
