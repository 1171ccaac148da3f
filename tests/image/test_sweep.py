import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.color import rgb2luv

import tomato_seg as ts
from tests.reference import same_partition, tomato, window_graph
from tomato_seg.core import persistence
from tomato_seg.runtime import threads


@settings(max_examples=120)
@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(1, 1), (1, 30), (30, 1), (2, 9), (13, 17), (4, 5, 6), (1, 7, 7), (5, 1, 6), (20,)]),
    channels=st.sampled_from([1, 2, 3, 5]),
    window=st.sampled_from([3, 5, 5, 7, 9]),
    levels=st.sampled_from([2, 6, 1000]),
    threshold=st.sampled_from([0, 1, 2, np.inf]),
    dtype=st.sampled_from([np.float32, np.float64]),
    workers=st.integers(1, 5),
)
def test_pixels_cluster_as_the_plain_algorithm_does(seed, shape, channels, window, levels, threshold, dtype, workers):
    rng = np.random.default_rng(seed)
    colors = rng.integers(0, 4, (*shape, channels))
    heights = (rng.integers(-levels, levels, shape) / levels).astype(dtype)
    mask = rng.random(shape) < (0.8 if seed % 2 else 1)
    options = {"color_space": "raw", "channel_axis": -1, "sigma": 0, "window": window, "color_threshold": threshold}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "SMALLEST_SPAN", 1)
        patch.setattr(threads, "LARGEST_SPAN", 64)
        patch.setattr(persistence, "MANY_SADDLES", 0)
        tree = ts.build_hierarchy(colors, density=heights, mask=mask, workers=workers, **options)
    neighbors = window_graph(colors, window, threshold, mask)
    for tau in (0, 0.25, 0.5, np.inf):
        labels = tree.cut(tau=tau, min_size=1)
        assert np.array_equal(labels > 0, mask)
        assert same_partition(labels[mask], tomato(neighbors, heights.ravel().tolist(), tau)[mask.ravel()])


def test_a_photograph_clusters_as_the_plain_algorithm_does(photo):
    crop = photo[20:70, 60:130]
    tree = ts.build_hierarchy(crop, sigma=0, color_threshold=8)
    neighbors = window_graph(rgb2luv(crop), 5, 8)
    assert same_partition(tree.cut(tau=0.7, min_size=1), tomato(neighbors, tree.density.ravel().tolist(), 0.7))
    assert np.array_equal(tree.diagram, ts.cluster_graph(neighbors, tree.density.ravel()).diagram)
    assert np.array_equal(tree.density[tuple(tree.peaks.T)], tree.diagram[:, 0])


@pytest.mark.parametrize("levels", [5, 10**6])
def test_strips_that_merge_on_their_own_give_the_tree_of_one_sweep(levels, monkeypatch):
    heights = np.random.default_rng(0).integers(0, levels, (200, 150)).astype(np.float32)
    options = {"density": heights, "sigma": 0, "window": 3, "color_threshold": np.inf}
    whole = ts.build_hierarchy(heights, workers=1, **options)
    monkeypatch.setattr(threads, "HEAD_START", 0)
    monkeypatch.setattr(threads, "LARGEST_SPAN", 3000)
    monkeypatch.setattr(persistence, "MANY_SADDLES", 0)
    in_strips = ts.build_hierarchy(heights, workers=3, **options)
    assert np.array_equal(in_strips.merges.link, whole.merges.link)
    assert np.array_equal(in_strips.merges.level, whole.merges.level)
    assert np.array_equal(in_strips.merge_order, whole.merge_order)


@pytest.mark.parametrize("density", ["lattice", "ann"])
def test_labels_never_depend_on_the_thread_count(any_photo, density):
    expected = ts.segment(any_photo, density=density, workers=1)
    for workers in (2, 3, 8):
        assert np.array_equal(ts.segment(any_photo, density=density, workers=workers), expected)
