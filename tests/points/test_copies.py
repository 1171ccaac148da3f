import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, pairwise_distances

from tests.points.samples import CENTERS, GRAPHS, assert_same_model, blobs
from tests.reference import same_partition
from tomato_seg import ToMATo


@pytest.mark.parametrize("options", GRAPHS)
def test_repeating_the_data_changes_no_label(options):
    points, _ = blobs(each=200)
    model = ToMATo(**options)
    assert np.array_equal(model.fit_predict(np.repeat(points, 50, axis=0)), np.repeat(model.fit_predict(points), 50))
    assert np.isfinite(model.hierarchy_.density).all()


def test_a_pile_of_copies_does_not_hide_the_blobs():
    points, truth = blobs()
    piled = np.concatenate([points, np.repeat(points[:1], 50, axis=0)])
    model = ToMATo().fit(piled)
    assert adjusted_rand_score(truth, model.labels_[: len(truth)]) > 0.95
    assert_same_model(ToMATo(metric="precomputed").fit(cdist(piled, piled)), model)


@pytest.mark.parametrize(
    ("metric", "form"),
    [
        ("euclidean", lambda points: points + np.random.default_rng(0).normal(0, 1e-12, points.shape)),
        ("euclidean", lambda points: sparse.csr_array(np.pad(points, [(0, 0), (0, 20)]))),
        ("precomputed", pairwise_distances),
    ],
)
def test_copies_that_only_rounding_parts_cluster_like_exact_ones(metric, form):
    points, _ = blobs()
    piled = np.concatenate([points, np.repeat(points[:8], 50, axis=0)])
    model, expected = ToMATo(3, metric=metric).fit(form(piled)), ToMATo(3).fit(piled)
    assert same_partition(model.labels_, expected.labels_)
    assert model.hierarchy_.density.max() <= 1.001 * expected.hierarchy_.density.max()


def test_clusters_a_million_times_tighter_than_the_rest_are_no_piles():
    sizes, deviations = [800, 100, 100], [1, 1e-6, 1e-6]
    points, truth = make_blobs(sizes, centers=[[0, 0], [9, 0], [9, 1e-4]], cluster_std=deviations, random_state=0)
    assert same_partition(ToMATo(3).fit_predict(points), truth)


def test_points_at_distance_zero_do_not_tower_over_the_rest():
    points, _ = make_blobs(600, 5, centers=3, random_state=0)
    along_a_ray = points[0] * np.linspace(1, 2, 60)[:, None]
    model = ToMATo(metric="cosine").fit(np.concatenate([points, along_a_ray]))
    assert model.hierarchy_.density.max() < 20 * np.median(model.hierarchy_.density)


def test_rounded_coordinates_cluster_like_exact_ones():
    points, truth = blobs(each=3000)
    assert adjusted_rand_score(truth, ToMATo(3).fit_predict(np.round(points * 2))) > 0.95


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_few_piles_are_one_cluster_each(count):
    assert ToMATo().fit_predict(np.repeat(CENTERS[:count], 40, axis=0)).tolist() == np.repeat(range(count), 40).tolist()


def test_copies_with_different_given_values_stay_together():
    model = ToMATo(tau=0, density=[1, 2, 5, 3], graph="rips", radius=1).fit([[0], [1], [0], [2]])
    assert model.labels_.tolist() == [0, 0, 0, 1]
    assert model.hierarchy_.peaks.tolist() == [2, 3]
