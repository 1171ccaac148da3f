"""The graph and what spreads on it, beside plain references."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.sparse.csgraph import dijkstra, minimum_spanning_tree

import tomato_seg as ts
from tomato_seg.runtime.lanes import LANES
from tomato_seg.selection.cues import _cloud_cues
from tomato_seg.selection.network import product
from tomato_seg.selection.spreading import Links, Walk, shortest_paths

COUNT = 40


@pytest.fixture
def graph():
    rng = np.random.default_rng(0)
    matrix = np.triu(rng.uniform(0.1, 1, (COUNT, COUNT)) * (rng.random((COUNT, COUNT)) < 0.2), 1)
    return np.argwhere(matrix), matrix[matrix > 0], matrix + matrix.T


@pytest.mark.parametrize("scale", [1, 1000])
def test_shortest_paths_are_scipys(graph, scale):
    pairs, costs, matrix = graph
    links, sources = Links.between(pairs, scale * costs, COUNT), np.arange(COUNT) < 3
    distances, _, nearest = dijkstra(matrix, indices=[0, 1, 2], min_only=True, return_predecessors=True)
    ours = shortest_paths(links, sources, False)
    assert ours[0] == pytest.approx(scale * distances, rel=1e-5)
    assert np.array_equal(ours[1], nearest)
    # Where each cost dwarfs all lower ones, a sum is as good as the highest.
    highest = dijkstra(minimum_spanning_tree(matrix).power(300), False, [0, 1, 2], min_only=True) ** (1 / 300)
    assert shortest_paths(links, sources, True)[0] == pytest.approx(scale * highest, rel=0.01)


def test_the_walk_solves_the_dirichlet_problem(graph):
    pairs, weights, matrix = graph
    laplacian = np.diag(matrix.sum(axis=1) + 0.01) - matrix
    ends = Walk.of(pairs, weights, np.full(COUNT, 0.01)).ends(1e6 * np.eye(2, COUNT))
    assert pytest.approx(np.linalg.solve(laplacian[2:, 2:], matrix[2:, :2]), abs=1e-3) == ends[:, 2:].T


def test_the_sparse_product_is_the_dense_one(graph):
    pairs, weights, matrix = graph
    table = np.random.default_rng(1).random((COUNT, 2 * LANES), np.float32)
    assert product(Links.between(pairs, weights, COUNT), table) == pytest.approx(matrix @ table, rel=1e-5)


def test_a_part_of_a_sparse_matrix_is_that_of_the_dense_one(graph):
    pairs, weights, matrix = graph
    kept, names = np.arange(3, COUNT, 2), np.full(COUNT, -1)
    names[kept] = np.arange(len(kept))
    part = Links.between(pairs, weights, COUNT).part(kept[:7], names)
    dense = product(part, np.eye(len(kept), LANES, dtype=np.float32))[:, : len(kept)]
    assert dense == pytest.approx(matrix[np.ix_(kept[:7], kept)])


@pytest.mark.parametrize("marks", [1, 5])
def test_the_cloud_of_marks_gives_mahalanobis_distances(marks):
    places = np.random.default_rng(0).random((3, COUNT), np.float32)
    offsets = places - places[:, :marks].mean(axis=1, keepdims=True)
    covariance = np.cov(places[:, :marks], bias=True) + 0.002 * np.eye(3)
    squares = (np.linalg.solve(covariance, offsets) * offsets).sum(axis=0)
    assert _cloud_cues(places, np.arange(COUNT) < marks)[0] == pytest.approx(4 / (2 + squares), rel=1e-4)


def test_pieces_and_superpixels_are_measured_as_ndimage_does():
    volume = ndimage.gaussian_filter(np.random.default_rng(0).random((24, 50, 60)), 1)
    pieces, network, *_ = ts.build_hierarchy(volume, method="regions", channel_axis=None).picker.prepared
    assert len(network.cues.graph.sizes) < len(network.detail.graph.sizes)
    for graph, labels in ((network.detail.graph, pieces), (network.cues.graph, network.detail.parents[pieces - 1] + 1)):
        names = np.arange(1, len(graph.sizes) + 1)
        assert np.array_equal(graph.sizes, np.bincount(labels.ravel())[1:])
        assert graph.centers == pytest.approx(np.array(ndimage.center_of_mass(labels > 0, labels, names)))
        assert [graph.box_of(name - 1).slices for name in names] == ndimage.find_objects(labels)
        steps = np.concatenate([np.diff(labels, axis=axis).ravel() for axis in range(3)])
        assert (graph.faces.sum(), graph.inner[:, 1].sum()) == (np.sum(steps != 0), np.sum(steps == 0))
        assert np.corrcoef(graph.colors[:, 0], ndimage.mean(volume, labels, names))[0, 1] > 0.9999
