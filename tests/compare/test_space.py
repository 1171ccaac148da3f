import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from tests.compare.spaces import circle, worm
from tomato_seg.compare import MetricSpace, gromov_wasserstein

LINE = MetricSpace.from_points([0, 1, 3], [2, 1, 1])


def test_invariants_of_three_points_on_a_line():
    assert LINE.eccentricity().tolist() == pytest.approx([1, 1, 2])
    assert LINE.eccentricity(2) ** 2 == pytest.approx([2.5, 1.5, 5.5])
    assert [LINE.diameter(1), LINE.diameter(2), LINE.diameter()] == pytest.approx([1.25, 3**0.5, 3])
    assert LINE.diameter(5000) == pytest.approx(3, rel=1e-3)
    values, weights = LINE.distance_distribution()
    assert np.bincount(values.astype(int), weights).tolist() == [6 / 16, 4 / 16, 2 / 16, 4 / 16]
    values, weights = LINE.local_distributions()
    assert (values[2].tolist(), weights[2].tolist()) == ([0, 2, 3], [0.25, 0.25, 0.5])


def test_a_square_has_one_loop_from_its_side_to_its_diagonal():
    parts, loops = MetricSpace.from_points([[0, 0], [0, 1], [1, 1], [1, 0]]).barcodes()
    assert parts.tolist() == [[0, np.inf], [0, 1], [0, 1], [0, 1]]
    assert loops.tolist() == [[1, 2**0.5]]


def test_a_circle_has_the_spectrum_and_heat_of_the_continuum():
    ring = MetricSpace.from_points(2 * circle(200))
    assert ring.laplacian_spectrum()[:5] == pytest.approx([0, 1 / 4, 1 / 4, 1, 1], rel=0.01)
    assert ring.laplacian_spectrum()[79] == pytest.approx(40**2 / 4, rel=0.01)
    expected = [np.exp(-time * np.arange(-50, 51) ** 2 / 4).sum() for time in (0.5, 4)]
    assert ring.heat_kernel_signature([0.5, 4]) == pytest.approx(np.tile(expected, (200, 1)), rel=0.01)


def test_heat_is_conserved_and_its_diagonal_is_the_signature():
    heat = LINE.heat_kernel(0.7, bandwidth=1)
    assert heat @ LINE.weights == pytest.approx(1)
    assert heat.diagonal() == pytest.approx(LINE.heat_kernel_signature([0.7], bandwidth=1)[:, 0])


def test_a_sparse_matrix_is_refused_with_the_way_to_complete_it():
    with pytest.raises(ValueError, match="shortest_path"):
        MetricSpace(csr_array(LINE.distances))


def test_a_single_point_has_every_invariant():
    point = MetricSpace([[0]]).normalized()
    assert (point.diameter(2), point.laplacian_spectrum().tolist()) == (0, [0])
    assert point.heat_kernel_signature().tolist() == [[1] * 5]


def test_samples_are_the_farthest_points_and_carry_their_cells():
    points = [0, 1, 2, 6, 10]
    for space in MetricSpace.from_points(points, samples=3), MetricSpace.from_points(points).sample(3):
        assert space.distances[0].tolist() == [0, 10, 4]
        assert space.weights.tolist() == pytest.approx([0.2, 0.6, 0.2])
    assert len(MetricSpace.from_points([1, 1, 2, 2], samples=4)) == 2


@pytest.mark.parametrize(("shape", "spacing", "window"), [((9, 12), (1, 1), 5), ((4, 5, 6), (3.3, 0.5, 0.7), 3)])
def test_geodesics_are_shortest_paths_of_the_window_graph(shape, spacing, window):
    mask = np.random.default_rng(1).random(shape) < 0.6
    pixels = np.argwhere(mask)
    straight = cdist(pixels * spacing, pixels * spacing)
    along = shortest_path(straight * (cdist(pixels, pixels, "chebyshev") <= window // 2))
    for metric, expected in ("euclidean", straight), ("geodesic", along):
        space = MetricSpace.from_segment(mask, metric=metric, spacing=spacing)
        assert np.sort(space.distances, None) == pytest.approx(np.sort(expected, None), rel=1e-4)


def test_bending_changes_straight_distances_but_hardly_geodesics():
    straight, along = (
        gromov_wasserstein(*(MetricSpace.from_segment(worm(angle), metric=metric) for angle in (0, 5)))
        for metric in ("euclidean", "geodesic")
    )
    assert along < straight / 3


def test_pieces_are_bridged_once_so_a_speck_is_no_short_cut():
    mask = np.zeros((40, 13), bool)
    mask[:, [0, -1]] = mask[-1] = True
    whole = MetricSpace.from_segment(mask, metric="geodesic").diameter()
    mask[0, 6] = True
    assert MetricSpace.from_segment(mask, metric="geodesic").diameter() == pytest.approx(whole + 6)


@pytest.mark.parametrize("metric", ["euclidean", "geodesic"])
def test_a_turned_or_mirrored_segment_gets_the_same_samples(metric):
    mask = np.triu(np.ones((30, 45), bool), 3)
    first, *others = (MetricSpace.from_segment(m, metric=metric) for m in (mask, np.rot90(mask), mask.T, mask[::-1]))
    assert [gromov_wasserstein(first, other) for other in others] == [0, 0, 0]


def test_a_space_is_an_immutable_copy_that_pickles():
    matrix = 1 - np.eye(2)
    space = MetricSpace(matrix)
    matrix[0, 1] = 5
    copy = pickle.loads(pickle.dumps(space))
    assert copy.distances.tolist() == [[0, 1], [1, 0]]
    assert not copy.distances.flags.writeable


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: MetricSpace(np.zeros((3, 2))), "from_points"),
        (lambda: MetricSpace([[0, 1], [2, 0]]), "symmetric"),
        (lambda: MetricSpace([[0, np.inf], [np.inf, 0]]), "finite"),
        (lambda: MetricSpace([[np.nan]]), "finite"),
        (lambda: MetricSpace([[0]], [0]), "positive"),
        (lambda: MetricSpace.from_points(np.zeros((10**6, 2))), "limit of 5000.*sample"),
        (lambda: MetricSpace.from_points(circle(201)).barcodes(2), "limit of 200.*sample"),
        (lambda: MetricSpace.from_segment([[1, 2]]), "give the label"),
        (lambda: MetricSpace.from_segment([[1, 2]], 3), "no segment 3"),
        (lambda: MetricSpace.from_segment([[0.5]]), "integers"),
        (lambda: MetricSpace.from_segment([[1]], spacing=(1, 1, 1)), "spacing must be 2"),
        (lambda: MetricSpace.from_segment([[1]], metric="geodesic", window=4), "odd"),
        (lambda: LINE.diameter(0.5), "at least 1"),
    ],
)
def test_bad_input_is_refused_with_its_fix(make, message):
    with pytest.raises(ValueError, match=message):
        make()
