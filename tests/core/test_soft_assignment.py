import numpy as np

import tomato_seg as ts
from tomato_seg.core.confidence import soft_assignment

PATH = [[1], [2], [3], [4], []]


def confidence(heights, **options):
    tree = ts.cluster_graph(PATH, heights)
    return soft_assignment(tree, lambda moved: ts.cluster_graph(PATH, moved), n_runs=400, seed=0, **options)


def test_a_vertex_between_equal_slopes_stays_half_of_the_time():
    np.testing.assert_allclose(confidence([9, 5, 0, 5, 8], noise=0.5, tau=3), [1, 1, 0.5, 1, 1], atol=0.07)


def test_of_two_clusters_that_merge_half_of_the_time_the_higher_lives_on():
    np.testing.assert_allclose(confidence([8, 6, 5, 8, 12], noise=0.1, tau=3), [0.5, 0.5, 1, 1, 1], atol=0.07)
