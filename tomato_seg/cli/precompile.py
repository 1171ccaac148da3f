"""`segment-image --compile`: use each feature once on small generated data, so that its kernels are on disk."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage, sparse

import tomato_seg as ts
from tomato_seg import methods
from tomato_seg.core.forest import tally
from tomato_seg.image.measure.groups import GROUPS
from tomato_seg.runtime.kernel_cache import is_stored

METHODS: list[Any] = list(methods.METHODS)
MEASURES: list[Any] = list(GROUPS)
TYPES = ("uint8", "uint16", "int16", "int32", "float32", "float64")
CUTS: tuple[dict[str, Any], ...] = ({}, {"n_segments": 3, "min_size": 9, "small": "merge", "connected": True})


def compile_all(say: Callable[[str], object]) -> None:
    """Compile every part whose extra is installed, and `say` what was done. Raises OSError if nothing can be stored."""
    tally(np.zeros(1, np.int32), 1)
    if not is_stored(tally):
        raise OSError("compiled code cannot be stored; set NUMBA_CACHE_DIR to a folder that is writable")
    for name, part in PARTS.items():
        try:
            with warnings.catch_warnings(action="ignore"):  # They would be about the generated data.
                part()
        except ModuleNotFoundError as error:
            say(f"{name}: left out, since {error}")
        else:
            say(f"{name}: ready")


def _blobs(*shape: int, channels: int = 0, dtype: str = "uint8") -> np.ndarray:
    """Return bright, noisy blobs with values from 0 to 255."""
    random = np.random.default_rng(0)
    field = ndimage.gaussian_filter(random.normal(size=(*shape, channels or 1)), [4] * len(shape) + [0])
    image = random.normal(40 + 160 * (field > 0.7 * field.std()), 5).clip(0, 255).astype(dtype)
    return image if channels else image[..., 0]


def _images() -> list[tuple[np.ndarray, dict[str, Any]]]:
    """Return an image of each kind, with its layout."""
    grey = _blobs(80, 90)
    return [
        *((_blobs(80, 90, channels=count, dtype=dtype), {}) for dtype in TYPES for count in (0, 3, 9)),
        (grey, {"mask": grey > 35}),
        (grey > 120, {}),
        (_blobs(700, 800, channels=3), {"workers": 2}),
        (_blobs(20, 40, 40), {"channel_axis": None, "spacing": (2, 1, 1)}),
    ]


def _methods() -> None:
    for image, layout in _images():
        for method in METHODS:
            tree = ts.build_hierarchy(image, method=method, **layout)
            for cut in CUTS:
                tree.cut(**cut)
        ts.segment(image, method="regions", object_size=9, **layout)
    photo, grey = _blobs(80, 90, channels=3), _blobs(80, 90)
    ts.segment(photo, density="exact")
    ts.segment(photo, density="anchors", color_threshold=np.inf)
    ts.segment(photo, density=grey.astype(float))
    ts.segment(photo, method="regions", n_segments=30, compactness=0.5)
    ts.segment(photo, method="regions", features=grey > 120)
    ts.segment(grey, method="peaks", foreground=grey > 120)
    ts.segment(grey, method="peaks", height="intensity")


def _results() -> None:
    for image, layout in _images():
        tree = ts.build_hierarchy(image, **layout)
        labels, shown = tree.cut(min_size=9), {"channel_axis": layout.get("channel_axis", "auto")}
        ts.region_table(labels, image, tree, measure=MEASURES, **shown)
        ts.touching_segments(labels)
        ts.false_color(labels)
        ts.overlay(labels, image, **shown)
        ts.mean_color(labels, image, **shown)


def _editing() -> None:
    photo, markers = _blobs(80, 90, channels=3), np.diag(np.arange(90) % 30 == 0).cumsum(axis=0)[:80]
    for method in METHODS:
        tree = ts.build_hierarchy(photo, method=method)
        ts.cutout(tree.select([(20, 20)], background=[(60, 60)]), photo)
        tree.select(box=(10, 10, 50, 50))
        tree.cut(markers=markers * np.arange(90))
        tree.to_linkage()
        tree.ultrametric([(0, 0), (50, 50)])
        ts.hierarchy_confidence(tree, n_runs=2)
    tree = ts.build_hierarchy(photo, method="regions")
    tree.boundary_strength()
    ts.build_hierarchy(_blobs(110, 110), method="regions").select([(20, 20)])  # Large enough to smooth the outline.
    ts.merge_segment(tree, tree.cut(n_segments=4), 1)
    ts.split_segment(tree, tree.cut(n_segments=1), 1)


def _cells() -> None:
    for image in (_blobs(80, 90), _blobs(20, 40, 40)):
        nuclei = ndimage.label(image > 120)[0]
        ts.grow(nuclei, max_distance=5)
        ts.grow(nuclei, image)
        ts.grow(nuclei, image, membrane=True)


def _tracks() -> None:
    frames = np.stack([np.roll(_blobs(80, 90), 2 * time, axis=1) for time in range(4)])
    for method in METHODS:
        ts.segment(frames, axes="TYX", method=method, track=True)
    for dtype in (np.uint8, np.uint16):
        ts.segment(frames.astype(dtype), axes="TYX", method="regions", n_segments=20, compactness=0.5, track=True)
    ts.track([ndimage.label(frame > 120)[0] for frame in frames])


def _outlines() -> None:
    with tempfile.TemporaryDirectory() as folder:
        ts.write_outlines(Path(folder, "outlines.geojson"), ts.segment(_blobs(80, 90)), tolerance=1)


def _tiles() -> None:
    for image in (_blobs(80, 90, channels=3), _blobs(80, 90, channels=9, dtype="uint16")):
        for method in METHODS:
            ts.segment_tiled(image, tile_size=50, method=method, small="merge", connected=True).compute()
        ts.segment_tiled(image, tile_size=50).compute()
        ts.segment_tiled(image, tile_size=50, method="regions", object_size=9).compute()


def _points() -> None:
    ts.cluster_graph([[1], [2], []], [3, 1, 2]).cut()
    points = np.random.default_rng(0).normal(size=(300, 12))
    points[:150] += 9
    points[:30] = points[0]
    options: dict[str, Any]
    for options in ({}, {"density": "gaussian"}, {"density": "ball"}, {"graph": "rips", "radius": 1}):
        ts.ToMATo(**options).fit(points[:, :2]).confidence(n_runs=2)
    ts.ToMATo(search="approximate").fit(points)
    distances = np.linalg.norm(points - points[:, None], axis=2)
    for matrix in (distances, sparse.csr_array(distances)):
        ts.ToMATo(metric="precomputed").fit(matrix)


def _shapes() -> None:
    labels = ndimage.label(_blobs(80, 90) > 120)[0]
    labels[labels == 2] = 1  # In two pieces.
    for metric in ("euclidean", "geodesic"):
        ts.compare.similar_segments(labels, 1, count=2, metric=metric, samples=16)
    x, y = map(ts.compare.MetricSpace.from_points, np.random.default_rng(0).random((2, 12, 2)))
    ts.compare.gromov_hausdorff(x, y)
    ts.compare.gromov_wasserstein(x.sample(8), y)
    ts.compare.lower_bounds(x, y)
    ts.compare.bottleneck(*np.sort(np.random.default_rng(0).random((2, 9, 2)))[..., ::-1])


PARTS = {
    "methods": _methods,
    "pictures and tables": _results,
    "selecting and editing": _editing,
    "cells": _cells,
    "tracks": _tracks,
    "outlines": _outlines,
    "tiles": _tiles,
    "point clouds": _points,
    "comparing shapes": _shapes,
}
