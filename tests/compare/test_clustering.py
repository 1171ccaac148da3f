from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import complete, cophenet
from scipy.spatial.distance import squareform

from tests.compare.spaces import random_pair, random_space, seeds
from tomato_seg.compare import MetricSpace, flat_clusters, gromov_hausdorff, single_linkage

cliques = st.integers(2, 5)


def by_definition(space, clique):
    """The least, over chains of overlapping groups, of the largest group's diameter."""
    levels = np.where(np.eye(len(space)), 0, np.inf)
    for group in combinations(range(len(space)), clique):
        block = np.ix_(group, group)
        levels[block] = np.minimum(levels[block], space.distances[block].max())
    for via in range(len(space)):
        levels = np.minimum(levels, np.maximum.outer(levels[via], levels[via]))
    return levels


@given(seeds, cliques)
def test_levels_and_flat_cuts_follow_the_definition(seed, clique):
    space = random_space(np.random.default_rng(seed), 10)
    expected = by_definition(space, clique)
    if clique <= len(space):
        assert np.array_equal(single_linkage(space, clique=clique).distances, expected)
    for scale in np.unique(space.distances):
        labels = flat_clusters(space, scale, clique=clique)
        assert np.array_equal(labels[:, None] == labels, expected <= scale)
        assert set(labels) == set(range(1, labels.max() + 1))


@given(seeds)
def test_single_linkage_never_increases_the_gromov_hausdorff_distance(seed):
    x, y = random_pair(seed, 6)
    assert gromov_hausdorff(single_linkage(x), single_linkage(y)).upper <= gromov_hausdorff(x, y).lower + 1e-12


def test_complete_linkage_can_increase_it():
    x, y = MetricSpace.from_points([0, 1, 2.01, 3.03]), MetricSpace.from_points([0, 1.01, 2.01, 3.03])
    trees = [MetricSpace(squareform(cophenet(complete(squareform(space.distances))))) for space in (x, y)]
    assert gromov_hausdorff(x, y).upper < 0.01
    assert gromov_hausdorff(*trees).lower > 0.4


@given(seeds, cliques, st.floats(0.05, 0.6))
def test_clustering_one_flat_cluster_again_does_not_split_it(seed, clique, share):
    space = random_space(np.random.default_rng(seed), 30)
    scale = np.quantile(space.distances, share)
    labels = flat_clusters(space, scale, clique=clique)
    for label in set(labels):
        part = MetricSpace(space.distances[labels == label][:, labels == label])
        assert flat_clusters(part, scale, clique=clique).max() == 1


def test_cliques_do_not_cross_a_thin_chain():
    dumbbell = MetricSpace.from_points([0, 0.1, 0.2, 1.2, 2.2, 2.3, 2.4])
    assert flat_clusters(dumbbell, 1.05).tolist() == [1] * 7
    assert flat_clusters(dumbbell, 1.05, clique=3).tolist() == [1, 1, 1, 2, 3, 3, 3]


def test_cliques_that_are_too_large_are_refused():
    with pytest.raises(ValueError, match="more than the 2 points"):
        single_linkage(MetricSpace.from_points([0, 1]), clique=3)
    with pytest.raises(ValueError, match=r"limit of 1000.*sample"):
        flat_clusters(MetricSpace.from_points(np.arange(1001)), 1, clique=3)
