"""The graph and what spreads on it, beside plain references."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.sparse.csgraph import dijkstra, minimum_spanning_tree

import tomato_seg as ts
from tomato_seg.runtime.lanes import LANES
from tomato_seg.selection.network import product
from tomato_seg.selection.spreading import Links, Walk, shortest_paths

COUNT = 40


@pytest.fixture
def graph():
    rng = np.random.default_rng(0)
    matrix = np.triu(rng.uniform(0.1, 1, (COUNT, COUNT)) * (rng.random((COUNT, COUNT)) < 0.2), 1)
    return np.argwhere(matrix), matrix[matrix > 0], matrix + matrix.T


def test_shortest_paths_are_scipys(graph):
    pairs, costs, matrix = graph
    links, sources = Links.between(pairs, costs, COUNT), np.arange(COUNT) < 3
    distances, _, nearest = dijkstra(matrix, indices=[0, 1, 2], min_only=True, return_predecessors=True)
    ours = shortest_paths(links, sources, False)
    assert ours[0] == pytest.approx(distances, rel=1e-5)
    assert np.array_equal(ours[1], nearest)
    # Where each cost dwarfs all lower ones, a sum is as good as the highest.
    highest = dijkstra(minimum_spanning_tree(matrix).power(300), False, [0, 1, 2], min_only=True) ** (1 / 300)
    assert shortest_paths(links, sources, True)[0] == pytest.approx(highest, rel=0.01)


def test_the_walk_solves_the_dirichlet_problem(graph):
    pairs, weights, matrix = graph
    laplacian = np.diag(matrix.sum(axis=1) + 0.01) - matrix
    ends = Walk.of(pairs, weights, np.full(COUNT, 0.01)).ends(1e6 * np.eye(2, COUNT))
    assert pytest.approx(np.linalg.solve(laplacian[2:, 2:], matrix[2:, :2]), abs=1e-3) == ends[:, 2:].T


def test_the_sparse_product_is_the_dense_one(graph):
    pairs, weights, matrix = graph
    table = np.random.default_rng(1).random((COUNT, 2 * LANES), np.float32)
    assert product(Links.between(pairs, weights, COUNT), table) == pytest.approx(matrix @ table, rel=1e-5)


def test_superpixels_are_measured_as_ndimage_does():
    volume = ndimage.gaussian_filter(np.random.default_rng(0).random((12, 30, 40)), 1)
    graph = ts.build_hierarchy(volume, method="regions", channel_axis=None).picker.prepared.graph
    labels, names = graph.labels, np.arange(1, len(graph.sizes) + 1)
    assert np.array_equal(graph.sizes, np.bincount(labels.ravel())[1:])
    assert graph.centers == pytest.approx(np.array(ndimage.center_of_mass(labels > 0, labels, names)))
    assert [graph.box_of(name - 1).slices for name in names] == ndimage.find_objects(labels)
    assert graph.faces.sum() == sum(np.count_nonzero(np.diff(labels, axis=axis)) for axis in range(3))
    assert np.corrcoef(graph.colors[:, 0], ndimage.mean(volume, labels, names))[0, 1] > 0.9999
