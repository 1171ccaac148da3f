from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import dendrogram, fcluster, is_monotonic, is_valid_linkage

import tomato_seg as ts
from tests.reference import same_partition
from tomato_seg.methods import METHODS

INF = np.inf


@pytest.fixture
def hills():
    """Peaks 0, 2, 4 and 6 on a path, with prominences inf, 3, 0.5 and 2, and the lone vertex 7."""
    return ts.cluster_graph([[1], [2], [3], [4], [5], [6], [], []], [5, 1, 4, 3, 3.5, 0, 2, 1])


def random_tree(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 50))
    edges = rng.random((count, count)) < rng.uniform(0, 3) / count
    return ts.cluster_graph([np.flatnonzero(row) for row in edges], rng.integers(0, rng.choice([3, 1000]), count))


def test_linkage_has_a_leaf_per_peak_and_joins_components_at_the_top(hills):
    assert hills.peaks.tolist() == [0, 7, 2, 6, 4]
    assert hills.to_linkage(top=10).tolist() == [[2, 4, 0.5, 2], [3, 5, 2, 3], [0, 6, 3, 4], [1, 7, 10, 5]]
    assert hills.to_linkage()[-1, 2] == pytest.approx(3.3)
    assert len(dendrogram(hills.to_linkage(), no_plot=True)["leaves"]) == 5


def test_the_top_must_be_above_every_level(hills):
    with pytest.raises(ValueError, match="top must be a finite number above 3"):
        hills.to_linkage(top=2)


def test_ultrametric_of_a_path(hills):
    expected = [[0, 0, 3, 3, INF], [0, 0, 3, 3, INF], [3, 3, 0, 0.5, INF], [3, 3, 0.5, 0, INF], [INF] * 4 + [0]]
    assert hills.ultrametric([0, 1, 2, 4, 7]).tolist() == expected


def test_one_peak_or_none_gives_an_empty_linkage():
    assert ts.cluster_graph([[1], []], [1, 1]).to_linkage().shape == (0, 4)
    assert ts.cluster_graph([], []).to_linkage().shape == (0, 4)
    assert ts.cluster_graph([[], []], [1, 1]).to_linkage().tolist() == [[0, 1, 1, 2]]


@given(st.integers(0, 10**6))
def test_both_agree_with_every_cut_of_a_graph(seed):
    tree = random_tree(seed)
    rows, levels = tree.to_linkage(), tree.ultrametric(np.arange(len(tree.density)))
    assert len(rows) == len(tree.peaks) - 1
    for tau in [1e-9, *np.unique(tree.levels), *np.unique(tree.levels) + 1e-3]:
        labels = tree.cut(tau=tau)
        assert np.array_equal(levels < tau, labels[:, None] == labels)
        if len(rows):
            assert is_valid_linkage(rows)
            assert is_monotonic(rows)
            assert same_partition(fcluster(rows, np.nextafter(tau, 0), "distance"), labels[tree.peaks])


@pytest.mark.parametrize("method", METHODS)
def test_both_agree_with_cuts_of_an_image(photo, method):
    tree = ts.build_hierarchy(photo[..., 0] if method == "peaks" else photo, method=method)
    inside = np.argwhere(tree.basins >= 0)
    pixels = inside[np.random.default_rng(0).integers(0, len(inside), 300)]
    rows, levels = tree.to_linkage(), tree.ultrametric(pixels)
    assert is_valid_linkage(rows)
    assert np.array_equal(rows[: len(tree.levels), 2], tree.levels)
    keep_all = {"min_score": 0} if method == "peaks" else {}
    for tau in np.quantile(tree.levels, [0.1, 0.6, 0.99]):
        labels = tree.cut(tau=tau, min_size=1, connected=method == "regions", **keep_all)[tuple(pixels.T)]
        assert np.array_equal(levels < tau, labels[:, None] == labels)


def test_a_tree_of_merge_costs_needs_no_diagram(hills):
    costs = replace(hills, merges=hills.merges._replace(peak=None, floor=None))
    assert costs.to_linkage(top=10)[:, 2:].tolist() == hills.to_linkage(top=10)[:, 2:].tolist()
    assert np.array_equal(costs.ultrametric(range(8)), hills.ultrametric(range(8)))


def test_masked_voxels_never_share_a_cluster():
    mask = np.ones((4, 5, 6), bool)
    mask[0] = False
    tree = ts.build_hierarchy(np.zeros(mask.shape), channel_axis=None, mask=mask)
    levels = tree.ultrametric([(0, 0, 0), (0, 0, 1), (1, 0, 0), (3, 4, 5)])
    assert levels.tolist() == [[0, INF, INF, INF], [INF, 0, INF, INF], [INF, INF, 0, 0], [INF, INF, 0, 0]]
    assert tree.ultrametric([(0, 0, 0)]).tolist() == [[0]]
    assert tree.ultrametric([]).shape == (0, 0)


@pytest.mark.parametrize(
    ("items", "message"),
    [([8], "outside"), ([-1], "outside"), ([0.5], "vertex numbers"), ([[0, 1]], "vertex"), ([0] * 10_001, "limit")],
)
def test_bad_items_are_refused(hills, items, message):
    with pytest.raises(ValueError, match=message):
        hills.ultrametric(items)
