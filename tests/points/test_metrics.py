import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.datasets import make_blobs
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph

from tests.points.samples import CENTERS, assert_same_model, blobs
from tests.reference import same_partition
from tomato_seg import ToMATo


@pytest.mark.parametrize("options", [{}, {"graph": "rips", "radius": 0.8}, {"density": "gaussian", "bandwidth": 0.3}])
def test_precomputed_distances_give_what_the_coordinates_give(options):
    points, _ = blobs(each=100)
    expected = ToMATo(n_neighbors=8, **options).fit(points)
    distances = cdist(points, points)
    matrices = [distances, sparse.coo_array(np.triu(distances)), kneighbors_graph(points, 60, mode="distance")]
    for matrix in matrices:
        assert_same_model(ToMATo(n_neighbors=8, metric="precomputed", **options).fit(matrix), expected)


def test_stored_neighbors_limit_the_count():
    points, _ = blobs(each=100)
    with pytest.warns(UserWarning, match="using 8"):
        model = ToMATo(n_neighbors=20, metric="precomputed").fit(kneighbors_graph(points, 8, mode="distance"))
    assert_same_model(model, ToMATo(n_neighbors=8).fit(points))


def test_a_lone_pair_among_distances_stored_within_a_radius_is_noise():
    points = np.concatenate([blobs(2)[0], [[50, 50], [50, 50.001], [90, 90]]])
    model = ToMATo(metric="precomputed").fit(radius_neighbors_graph(points, 1.5, mode="distance"))
    assert model.n_clusters_ == 2
    assert model.labels_[-3:].tolist() == [-1, -1, -1]


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_standardised_metrics_take_their_scales_from_the_data(metric):
    points = blobs(each=100)[0] * [1, 1000]
    expected = ToMATo(metric="precomputed").fit(squareform(pdist(points, metric)))
    assert_same_model(ToMATo(metric=metric).fit(points), expected)


def test_sparse_features_metric_arguments_and_callables_work():
    points = np.pad(blobs(each=40)[0], [(0, 0), (0, 10)])
    assert_same_model(ToMATo().fit(sparse.csr_array(points)), ToMATo().fit(points))
    cubic = ToMATo(metric="minkowski", metric_params={"p": 3}).fit(points)
    assert_same_model(
        cubic, ToMATo(metric=lambda a, b, p: np.linalg.norm(a - b, p), metric_params={"p": 3}).fit(points)
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_approximate_search_finds_the_clusters_of_the_exact_one(metric):
    points, truth = make_blobs(2000, 40, centers=4, random_state=0)
    rough, exact = (ToMATo(metric=metric, search=search).fit(points) for search in ("approximate", "exact"))
    assert same_partition(rough.labels_, truth)
    np.testing.assert_allclose(rough.hierarchy_.density, exact.hierarchy_.density, rtol=0.01)


@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e200, 0), (1, 1e8)])
@pytest.mark.parametrize("graph", ["knn", "delaunay"])
def test_units_and_origin_do_not_matter(scale, shift, graph):
    points, _ = blobs()
    model = ToMATo(graph=graph)
    assert np.array_equal(model.fit_predict(points * scale + shift), model.fit_predict(points))


def test_columns_of_tiny_values_beside_plain_ones_are_not_refused():
    points, truth = make_blobs(300, centers=CENTERS * 3, random_state=0)
    assert same_partition(ToMATo(3).fit_predict(np.c_[points, np.full((300, 5), 1e-250)]), truth)


@pytest.mark.parametrize("axes", [3, 12])
def test_a_row_of_zeros_has_scikit_learns_cosine_distance(axes):
    points = np.random.default_rng(0).normal(size=(100, axes)) * (np.arange(100) > 0)[:, None]
    expected = ToMATo(metric="precomputed").fit(pairwise_distances(points, metric="cosine"))
    np.testing.assert_allclose(ToMATo(metric="cosine").fit(points).hierarchy_.density, expected.hierarchy_.density)


def test_missing_values_pass_with_the_metric_made_for_them():
    points, truth = make_blobs(300, 8, centers=3, random_state=0)
    points[np.random.default_rng(0).random(points.shape) < 0.03] = np.nan
    assert same_partition(ToMATo(3, metric="nan_euclidean").fit_predict(points), truth)
