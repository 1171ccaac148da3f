"""The public functions."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from tomato_seg.core.hierarchy import Cut
from tomato_seg.core.request import check_request
from tomato_seg.files.picture import Picture, without_pillow
from tomato_seg.image.hierarchy import ImageHierarchy, check_small
from tomato_seg.image.options import METHOD_OPTIONS, Options
from tomato_seg.image.pixels import Pixels, as_pixels
from tomato_seg.runtime.threads import Team

METHODS = tuple(METHOD_OPTIONS)
CUT_OPTIONS = ("tau", "n_segments", "min_size", "min_height", "small", "connected")


def segment(image: Any, **options: Any) -> np.ndarray:
    """Segment an image: `build_hierarchy`, then one cut.

    Parameters
    ----------
    image : array, Pillow image or Picture
        The time points of a series from `read_image` are segmented one by one.
    tau : float or "gap", optional
        Merge below this level; larger gives fewer segments. "gap" cuts at the widest gap between prominences.
    n_segments : int, optional
        Return exactly this many segments, or the nearest count that can be reached, with a warning.
    min_size : int, optional
        The smallest segment, in pixels; 100 for "modes".
    min_height : float, optional
        Discard clusters whose peak is lower.
    small : {"discard", "merge"}, optional
        Whether small clusters become 0, or join the most similar segment that they touch.
    connected : bool, optional
        Split segments whose pixels do not touch; the window jumps gaps.
    **options
        Any option of `build_hierarchy`.

    Returns
    -------
    ndarray of int32
        Labels 1..K without gaps, of the image's spatial shape; 0 is not segmented.
    """
    if isinstance(image, Picture) and image.is_series:
        return np.stack([segment(frame, **own) for frame, own in image.frames_with(options)])
    return build_and_cut(image, **options)[1].labels


def build_and_cut(image: Any, **options: Any) -> tuple[ImageHierarchy, Cut]:
    """Return the hierarchy and the cut behind `segment`."""
    cut = {name: options.pop(name, None) for name in CUT_OPTIONS}
    # A wrong cut option should not cost a build.
    check_request(cut["tau"], cut["n_segments"], cut["min_size"], cut["min_height"])
    if cut["small"] is not None:
        check_small(cut["small"])
    tree = build_hierarchy(image, **options)
    if tree.method == "regions" and (cut["n_segments"] or 0) > len(tree.merges.link) > 0:
        tree = build_hierarchy(image, **options | {"max_segments": cut["n_segments"]})
    return tree, tree.partition(**cut)


def build_hierarchy(
    image: Any,
    *,
    method: str = "modes",
    bandwidth: float | None = None,
    color_threshold: float | None = None,
    window: int | None = None,
    sigma: float | None = None,
    density: Any = "auto",
    log_density: bool = True,
    dark_objects: bool = False,
    object_size: float | None = None,
    height: str = "auto",
    max_segments: int | None = None,
    color_space: str = "auto",
    channel_axis: int | str | None = "auto",
    mask: Any = None,
    spacing: Any = None,
    value_range: Any = None,
    workers: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> ImageHierarchy:
    """Do the costly part of a segmentation once; the result's `cut` takes the cut options of `segment`.

    Parameters
    ----------
    image : array, Pillow image or Picture
        2-D or 3-D, with any number of channels and any real dtype. It is never changed.
    method : {"modes", "regions", "peaks"}
        The paper's pipeline; its clusters grouped into objects or superpixels; or bright blobs such as nuclei.
    bandwidth : float, optional
        Standard deviation of the Gaussian, in Luv units, or data units if not RGB; larger gives fewer segments.
    color_threshold : float, optional
        Largest colour distance along an edge of the graph, in the same units; `inf` turns the gate off.
    window : int, optional
        Odd width of the pixel window: 5, or 3 in 3-D.
    sigma : float, optional
        Smoothing before all else, in pixels of the finest axis; 0 is none.
    density : {"auto", "lattice", "ann", "exact"} or array
        How to estimate the density of colours, or your own heights, which are used as given.
    log_density : bool
        Cluster on the logarithm, so that `tau` is a ratio of densities; else on the density scaled to a maximum of 1.
    dark_objects : bool
        For "peaks": the objects are dark on a light ground.
    object_size : float, optional
        For "peaks": a typical object's diameter, in pixels of the finest axis.
    height : {"auto", "distance", "intensity", "both"}
        For "peaks": what an object's peak is a peak of.
    max_segments : int, optional
        For "regions": start fine enough that cuts reach this many segments. `segment` sets it when it has to.
    color_space : {"auto", "rgb", "bgr", "raw"}
        What the input is. "auto" is RGB for three channels, or for four if the last looks like alpha.
    channel_axis : int, None or "auto"
        None for no channels. "auto" takes a 2-D array as grey, and a last axis of 16 or less as channels.
    mask : array of bool, optional
        The pixels to use. The others get label 0, as do NaN, infinities and alpha 0.
    spacing : sequence of float, optional
        Voxel size along each spatial axis.
    value_range : (float, float), optional
        The values that mean black and white; values beyond are clipped.
    workers : int, optional
        Threads; all usable cores by default. The labels never depend on it.
    progress : callable, optional
        Called often, from any thread, with the share done. An exception that it raises abandons the build.
    """
    options = Options(
        method=method,
        bandwidth=bandwidth,
        color_threshold=color_threshold,
        window=window,
        sigma=sigma,
        density=density,
        log_density=log_density,
        dark_objects=dark_objects,
        object_size=object_size,
        height=height,
        max_segments=max_segments,
    )
    pixels = interpret(
        image, color_space=color_space, channel_axis=channel_axis, mask=mask, spacing=spacing, value_range=value_range
    )
    build = getattr(import_module(f"tomato_seg.methods.{method}"), f"build_{method}")
    with Team(workers, progress) as team:
        return build(pixels, options, team)


def confidence(
    image: Any, *, n_runs: int = 20, noise: float | None = None, seed: int = 0, **options: Any
) -> np.ndarray:
    """Return how often each pixel keeps its segment when the heights are perturbed at random: float32, 0 to 1.

    Parameters
    ----------
    image : array, Pillow image or Picture
    n_runs : int
        How many times to cluster again.
    noise : float, optional
        Size of the perturbation, in the units of `tau`; by default an eighth of the cut's level.
    seed : int
    **options
        Those of `segment`, for the methods "modes" and "peaks".
    """
    from tomato_seg.image.confidence import hierarchy_confidence

    runs: dict[str, Any] = {"n_runs": n_runs, "noise": noise, "seed": seed}
    if isinstance(image, Picture) and image.is_series:
        return np.stack([confidence(frame, **runs, **own) for frame, own in image.frames_with(options)])
    cut = {name: options.pop(name) for name in CUT_OPTIONS if name in options}
    return hierarchy_confidence(build_hierarchy(image, **options), **runs, **cut)


def interpret(image: Any, **layout: Any) -> Pixels:
    """Return the pixels of an array or a picture. What is given in `layout` overrides what a file says."""
    image = without_pillow(image)
    if not isinstance(image, Picture):
        return as_pixels(image, **layout)
    if image.is_series:
        raise ValueError("this picture is a series: pass one of its frames(), or use segment() for all of them")
    return as_pixels(image.data, **image.layout(**layout)).within(image.mask)
