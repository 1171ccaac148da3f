import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from tomato_seg.density.descent import approximate_nearest
from tomato_seg.density.kdtree import KdTree
from tomato_seg.runtime.threads import Team

CLOUDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "lattice with copies": lambda rng, shape: rng.integers(0, 4, shape).astype(float),
    "many scales": lambda rng, shape: np.exp(rng.normal(0, 12, shape)),
    "one point": lambda rng, shape: np.ones(shape),
}
clouds = st.builds(
    lambda name, seed, *shape: CLOUDS[name](np.random.default_rng(seed), shape),
    st.sampled_from(list(CLOUDS)),
    st.integers(0, 99),
    st.sampled_from([1, 2, 64, 65, 300, 900]),
    st.integers(1, 5),
)


@given(clouds, st.sampled_from([1, 2, 11, 100]))
def test_nearest_neighbors_equal_brute_force_with_ties_by_index(points, count):
    count, tree = min(count, len(points)), KdTree(points, Team(1))
    for queries in None, points[::3] + 0.5:
        distances = cdist(points if queries is None else queries, points, "sqeuclidean")
        found = tree.nearest(count, queries)
        np.testing.assert_allclose(found.distances**2, np.sort(distances)[:, :count], rtol=1e-12)
        np.testing.assert_allclose(np.take_along_axis(distances, found.indices, 1), found.distances**2, rtol=1e-12)
        if (points == points.round()).all():
            assert np.array_equal(found.indices, np.argsort(distances, kind="stable")[:, :count])


@given(clouds, st.sampled_from([0.1, 1, 2, 1e300]))
def test_balls_equal_brute_force(points, radius):
    balls = KdTree(points, Team(1)).within(radius, points)
    distances = cdist(points, points)
    rows = np.repeat(np.arange(len(points)), balls.lengths)
    assert np.array_equal(np.sort(rows * len(points) + balls.indices), np.flatnonzero(distances <= radius))
    np.testing.assert_allclose(balls.distances, distances[rows, balls.indices], rtol=1e-12)


@pytest.mark.parametrize("count", [5, 40])
def test_approximate_search_finds_nearly_all_neighbors_whatever_the_threads(count):
    points = np.random.default_rng(0).normal(size=(3000, 20))
    distances = cdist(points, points)
    with Team(1) as one, Team(3) as three:
        found, again = approximate_nearest(points, count, one), approximate_nearest(points, count, three)
    assert np.array_equal(found.indices, again.indices)
    np.testing.assert_allclose(found.distances, np.take_along_axis(distances, found.indices, 1), rtol=1e-5)
    assert np.mean(found.distances <= np.sort(distances)[:, count - 1 : count] * (1 + 1e-5)) > 0.97
