import pickle

import gudhi
import numpy as np
import pytest
from gudhi.clustering.tomato import Tomato
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import tomato_seg as ts
from tests.reference import same_partition, tomato

PATH = [[1], [2], [3], [4], [5], [6], []]
HILLS = [5, 1, 4, 3, 3.5, 0, 2]


def random_graph(seed, levels=None):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 60))
    matrix = rng.random((count, count)) < rng.uniform(0, 3) / count
    heights = rng.random(count) if levels is None else rng.integers(0, levels, count) / levels
    return matrix, [np.flatnonzero(row).tolist() for row in matrix | matrix.T], heights


@given(st.integers(0, 10**6), st.sampled_from([None, 2, 5]), st.sampled_from([0, 0.1, 0.2, 0.5, np.inf]))
def test_partitions_equal_the_plain_algorithm(seed, levels, tau):
    one_way, neighbors, heights = random_graph(seed, levels)
    expected = tomato(neighbors, heights, tau)
    assert same_partition(ts.cluster_graph(neighbors, heights).cut(tau=tau), expected)
    assert same_partition(ts.cluster_graph(sparse.csr_array(one_way), heights).cut(tau=tau), expected)


@given(st.integers(0, 10**6))
def test_diagrams_equal_gudhis(seed):
    _, neighbors, heights = random_graph(seed)
    neighbors = [[other for other in row if other != vertex] for vertex, row in enumerate(neighbors)]
    theirs = Tomato(graph_type="manual", density_type="manual").fit(neighbors, weights=heights)
    expected = [*map(tuple, theirs.diagram_), *((peak, -np.inf) for peak in theirs.max_weight_per_cc_)]
    assert sorted(map(tuple, ts.cluster_graph(neighbors, heights).diagram)) == sorted(expected)


@given(st.integers(0, 10**6))
def test_diagrams_with_ties_equal_the_persistence_of_the_complex(seed):
    _, neighbors, heights = random_graph(seed, levels=4)
    complex_ = gudhi.SimplexTree()
    for vertex in np.argsort(-heights):
        complex_.insert([vertex], -heights[vertex])
    for vertex, row in enumerate(neighbors):
        for other in set(row) - {vertex}:
            complex_.insert([vertex, other], -min(heights[vertex], heights[other]))
    complex_.compute_persistence(persistence_dim_max=True)
    expected = -complex_.persistence_intervals_in_dimension(0)
    assert sorted(map(tuple, ts.cluster_graph(neighbors, heights).diagram)) == sorted(map(tuple, expected))


def test_hills_on_a_path():
    tree = ts.cluster_graph(PATH, HILLS)
    assert tree.diagram.tolist() == [[5, -np.inf], [4, 1], [2, 0], [3.5, 3]]
    assert tree.peaks.tolist() == [0, 2, 6, 4]
    assert tree.levels.tolist() == [0.5, 2, 3]
    assert tree.cut(tau=0.5).tolist() == [1, 1, 2, 2, 3, 3, 4]
    assert tree.cut(tau=0.6).tolist() == [1, 1, 2, 2, 2, 2, 3]
    assert tree.cut(n_segments=2).tolist() == [1, 1, 2, 2, 2, 2, 2]  # The last hill joins its neighbour, not the top.
    assert tree.cut(tau=0.6, min_size=2).tolist() == [1, 1, 2, 2, 2, 2, 0]
    assert tree.cut(tau=0, min_height=3.6).tolist() == [1, 1, 2, 2, 0, 0, 0]


def test_the_gap_separates_tall_hills_from_ripples():
    tree = ts.cluster_graph(PATH, [10, 1, 9, 8.5, 8.8, 0, 0.5])
    assert tree.gap() == (8 + 0.5) / 2
    assert tree.cut().tolist() == tree.cut(tau="gap").tolist() == [1, 1, 2, 2, 2, 2, 2]


def test_an_unreachable_count_gives_the_nearest_and_a_warning():
    with pytest.warns(UserWarning, match="n_segments=9"):
        assert ts.cluster_graph(PATH, HILLS).cut(n_segments=9).max() == 4
    with pytest.warns(UserWarning, match="n_segments=1"):
        assert ts.cluster_graph([[], []], [1, 2]).cut(n_segments=1).tolist() == [1, 2]


def test_a_hierarchy_is_immutable_and_picklable():
    tree = ts.cluster_graph(PATH, HILLS)
    assert len(tree.levels) == 3
    copy = pickle.loads(pickle.dumps(tree))
    assert copy.cut(tau=1).tolist() == tree.cut(tau=1).tolist()
    with pytest.raises(AttributeError):
        tree.default_tau = 3
    for array in (copy.density, copy.diagram, copy.peaks, copy.levels):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.parametrize(
    ("adjacency", "density", "cause"),
    [
        ([[1], [2]], [1, 2], "outside"),
        ([[1], [0]], [1, np.nan], "finite"),
        ([[1], [0]], [1, 2, 3], "density has 3"),
        ([[-1], [0]], [1, 2], "vertex -1"),
        ([[2**32], [0]], [1, 2], "outside"),
        ([[2**31], [0]], [1, 2], "vertex 2147483648"),
        ([(0, 1), (1, 2)], [1, 2, 3], "not per edge"),
        ([[0.5], [0]], [1, 2], "whole numbers"),
        ([1, 0], [1, 2], "list of neighbours"),
        (sparse.eye_array(2, 3), [1, 2], "square"),
        (np.full((2, 2), np.nan), [1, 2], "finite"),
        ([[1], [0]], [1j, 2], "real number"),
        ([[1], [0]], np.ma.array([1, 2], mask=[0, 1]), "masked"),
    ],
)
def test_bad_graphs_are_refused(adjacency, density, cause):
    with pytest.raises(ValueError, match=cause):
        ts.cluster_graph(adjacency, density)


@pytest.mark.parametrize(
    "form",
    [
        lambda matrix: matrix,
        lambda matrix: matrix.astype(int),
        lambda matrix: matrix.astype(int).tolist(),
        lambda matrix: matrix.tolist(),
        lambda matrix: (matrix * -0.3).tolist(),
        lambda matrix: [tuple(np.flatnonzero(row)) for row in matrix],
        lambda matrix: matrix * 0.3,
        lambda matrix: matrix * 7,
        lambda matrix: [np.flatnonzero(row) for row in matrix],
        lambda matrix: {vertex: set(np.flatnonzero(row).tolist()) for vertex, row in enumerate(matrix)},
        lambda matrix: sparse.coo_matrix(matrix),
        lambda matrix: sparse.bsr_array(matrix * 1.0, blocksize=(7, 7)),
        lambda matrix: sparse.csr_array((matrix.ravel(), np.indices((7, 7)).reshape(2, -1))),
        lambda matrix: np.minimum(np.arange(1, 8), 6)[:, None],
    ],
)
def test_every_form_of_a_graph_gives_the_same_diagram(form):
    expected = ts.cluster_graph(PATH, HILLS).diagram
    assert np.array_equal(ts.cluster_graph(form(np.eye(7, k=1, dtype=bool)), HILLS).diagram, expected)


def test_a_stored_distance_of_zero_is_an_edge():
    assert len(ts.cluster_graph(sparse.csr_array(([0.0], ([0], [1])), shape=(2, 2)), [1, 2]).diagram) == 1


def test_an_empty_graph_has_no_labels():
    assert ts.cluster_graph([], []).cut().tolist() == []


def test_heights_that_differ_in_their_last_bit_are_told_apart():
    heights = -1 + np.array([0, 2, 0, 4, 3, 5, 0]) * 2.0**-52
    assert ts.cluster_graph(PATH, heights).peaks.tolist() == [5, 1, 3]


def test_threads_and_strips_do_not_change_the_partition(monkeypatch):
    monkeypatch.setattr("tomato_seg.core.graph.PART_EDGES", 4)
    monkeypatch.setattr("tomato_seg.core.graph.STRIP_EDGES", 8)
    for seed in range(40):
        one_way, neighbors, heights = random_graph(seed, levels=5)
        assert same_partition(
            ts.cluster_graph(one_way, heights, workers=3).cut(tau=0.3), tomato(neighbors, heights, 0.3)
        )


@given(st.integers(0, 10**6), st.sampled_from([0.001, 0.05, 0.5]))
def test_a_perturbed_density_moves_the_diagram_no_further_than_itself(seed, most):
    _, neighbors, heights = random_graph(seed)
    moved = heights + np.random.default_rng(seed).uniform(-most, most, len(heights))
    before, after = (-ts.cluster_graph(neighbors, values).diagram for values in (heights, moved))
    assert gudhi.bottleneck_distance(before, after) <= most + 1e-12
