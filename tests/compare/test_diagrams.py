import gudhi
import numpy as np
import pytest
from hypothesis import given

import tomato_seg as ts
from tests.compare.spaces import seeds
from tomato_seg.compare import bottleneck, matching

PATH = [[1], [2], []]


@pytest.mark.parametrize(
    ("heights", "expected"), [([5, 1, 4], 0), ([5, 1, 4.5], 0.5), ([5, 4, 3], 1.5), ([25, 1, 4], 20)]
)
def test_points_move_to_each_other_or_to_the_diagonal(heights, expected):
    a, b = ts.cluster_graph(PATH, [5, 1, 4]), ts.cluster_graph(PATH, heights)
    assert bottleneck(a, b) == bottleneck(a.diagram, b.diagram) == pytest.approx(expected, rel=1e-12, abs=0)


def test_distances_equal_gudhis():
    rng = np.random.default_rng(0)
    for trial in range(300):
        a, b = (rng.exponential([1, 3], (rng.integers(60), 2)).round(trial % 4).cumsum(axis=1) for _ in range(2))
        if trial % 3 == 0:
            b = a + rng.uniform(0, 0.3, a.shape).cumsum(axis=1)
        a[: trial % 2, 1] = b[: trial % 2, 1] = np.inf
        assert bottleneck(a, b) == pytest.approx(gudhi.bottleneck_distance(a, b))


@pytest.mark.parametrize(("lift", "shift", "digits"), [(0, 0, 9), (5, 0, 9), (5, 0.3, 9), (5, 0, 1), (0, 0.05, 2)])
def test_crowded_diagrams_equal_gudhis(lift, shift, digits):
    a, b = (np.random.default_rng(0).random((2, 1000, 2)).cumsum(axis=2) + np.array([0, lift])).round(digits)
    assert bottleneck(a, b[:-1] + shift) == pytest.approx(gudhi.bottleneck_distance(a, b[:-1] + shift))
    assert bottleneck(a, b + shift) == pytest.approx(gudhi.bottleneck_distance(a, b + shift))


def test_the_limit_on_matching_counts_only_points_that_compete(monkeypatch):
    monkeypatch.setattr(matching, "MOST_MATCHED", 100)
    a, b = np.random.default_rng(0).random((2, 1000, 2)).cumsum(axis=2)
    assert bottleneck(a, a + 1e-9) == pytest.approx(1e-9, rel=1e-3)
    assert bottleneck(a, [*b, [0, 9]]) == 4.5
    with pytest.raises(ValueError, match="limit of 100"):
        bottleneck(a, b)


def test_a_crowd_shares_out_its_partners():
    crowd = np.random.default_rng(0).uniform([0, 10], [0.01, 10.01], (2, 300, 2))
    assert bottleneck([*crowd[0], [50, 90]], [*crowd[1] + 1, [50, 92]]) == 2


def test_a_stray_component_counts_by_its_height_above_the_floor():
    a, b = ts.cluster_graph(PATH, [5, 1, 4]), ts.cluster_graph([*PATH, []], [5, 1, 4, 2])
    assert bottleneck(a, b) == pytest.approx(0.5)
    assert bottleneck(a, b, floor=0) == pytest.approx(1)
    assert bottleneck(a, b, floor=-np.inf) == np.inf


@given(seeds)
def test_a_diagram_moves_no_more_than_the_density(seed):
    rng = np.random.default_rng(seed)
    graph = [np.flatnonzero(row) for row in rng.random((40, 40)) < 0.03]
    heights, change = rng.random(40), rng.uniform(-0.05, 0.05, 40)
    moved = bottleneck(ts.cluster_graph(graph, heights), ts.cluster_graph(graph, heights + change))
    assert 0 < moved <= np.abs(change).max() + 1e-12


def test_noise_moves_a_photographs_diagram_a_finite_distance(photo):
    noisy = np.clip(photo + np.random.default_rng(0).normal(0, 3, photo.shape), 0, 255).astype(np.uint8)
    tree = ts.build_hierarchy(photo)
    assert bottleneck(tree, tree) == 0
    assert 0 < bottleneck(tree, ts.build_hierarchy(noisy)) < np.inf


def test_what_cannot_be_compared_is_refused(photo):
    tree = ts.build_hierarchy(photo)
    with pytest.raises(ValueError, match="log density"):
        bottleneck(tree, ts.build_hierarchy(photo, log_density=False))
    with pytest.raises(ValueError, match="no persistence diagram"):
        bottleneck(tree, ts.build_hierarchy(photo, method="regions"))
    with pytest.raises(ValueError, match="all above or all below"):
        bottleneck([[0, 1], [1, 0]], [])
    with pytest.raises(TypeError, match=r"barcodes\(\)\[1\]"):
        bottleneck([np.zeros((2, 2)), np.zeros((1, 2))], [])
    with pytest.raises(ValueError, match="limit"):
        bottleneck(np.tile([0, 1], (500_001, 1)), [])
