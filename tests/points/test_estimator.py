import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.datasets import make_blobs, make_circles
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph
from sklearn.utils.estimator_checks import check_estimator

from tests.reference import same_partition, tomato
from tomato_seg import ToMATo

CENTERS = 5.5 * np.array([[0, 0], [1, 0], [0.5, 0.87]])
GRAPHS = [{}, {"graph": "rips", "radius": 1.0}, {"graph": "delaunay"}]


def blobs(count=3, each=400, seed=0):
    return make_blobs(count * each, centers=CENTERS[:count], random_state=seed)


def assert_same_model(a, b):
    np.testing.assert_allclose(a.diagram_, b.diagram_, rtol=1e-6)
    assert np.array_equal(a.labels_, b.labels_)


@pytest.mark.filterwarnings("ignore")
def test_passes_scikit_learns_checks():
    check_estimator(ToMATo())


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [*GRAPHS, {"density": "gaussian"}, {"density": "ball"}, {"log_density": True}])
@pytest.mark.parametrize("tau", [None, "gap"])
def test_touching_blobs_are_counted(count, seed, options, tau):
    points, truth = blobs(count, 1000, seed)
    model = ToMATo(tau=tau, **options).fit(points)
    assert model.n_clusters_ == count
    assert adjusted_rand_score(truth[model.labels_ >= 0], model.labels_[model.labels_ >= 0]) > 0.95
    assert np.mean(model.labels_ < 0) < 0.01


def test_the_default_graph_does_not_jump_between_close_rings():
    points, truth = make_circles(600, noise=0.05, factor=0.5, random_state=0)
    assert same_partition(ToMATo(2).fit_predict(points), truth)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
@pytest.mark.parametrize("axes", [3, 12])
@pytest.mark.parametrize("graph", ["knn", "rips"])
def test_labels_equal_the_plain_algorithm_with_the_noise_rule(metric, axes, graph):
    points = np.random.default_rng(0).normal(size=(200, axes))
    distances = cdist(points, points, metric.replace("manhattan", "cityblock"))
    ordered = np.sort(distances, axis=1)
    density = 1 / np.sqrt(np.mean(ordered[:, 1:5] ** 2, axis=1))
    radius = 1.0001 * np.median(ordered[:, 2]) if graph == "rips" else None
    joined = distances <= (radius or ordered[:, 4:5])
    tau = 0.99 * np.median(density)
    peaks = tomato([np.flatnonzero(row) for row in joined | joined.T], density, tau)
    model = ToMATo(tau=tau, graph=graph, radius=radius, n_neighbors=4, metric=metric).fit(points)
    np.testing.assert_allclose(model.hierarchy_.density, density, rtol=1e-6)
    assert np.array_equal(model.labels_ < 0, density[peaks] < tau)
    assert same_partition(model.labels_, np.where(density[peaks] < tau, -1, peaks))


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_kernel_densities_equal_their_sums_with_copies_counted(metric):
    points = blobs(each=60)[0][np.arange(250) % 180]
    distances = cdist(points, points, metric)
    ball, bell = (ToMATo(density=name, bandwidth=0.7, metric=metric).fit(points) for name in ("ball", "gaussian"))
    assert np.array_equal(ball.hierarchy_.density, (distances <= 0.7).sum(axis=1))
    expected = (np.exp(-((distances / 0.7) ** 2) / 2) * (distances <= 2.1)).sum(axis=1)
    np.testing.assert_allclose(bell.hierarchy_.density, expected, rtol=1e-5)


def test_the_noise_rule_applies_to_a_finite_tau_on_a_linear_density_only():
    line, options = [[0], [1], [10], [11]], {"graph": "rips", "radius": 1, "density": [9, 8, 2, 1]}
    assert ToMATo(tau=3, **options).fit_predict(line).tolist() == [0, 0, -1, -1]
    assert ToMATo(**options).fit_predict(line).tolist() == [0, 0, -1, -1]
    for other in {"tau": 2}, {"tau": np.inf}, {"n_clusters": 2}, {"tau": 3, "min_height": 0}:
        assert ToMATo(**other, **options).fit_predict(line).tolist() == [0, 0, 1, 1]
    assert ToMATo(tau=3, log_density=True, **options).fit_predict(line).tolist() == [0, 0, 1, 1]


def test_a_negative_density_is_not_all_noise():
    points, truth = blobs(2)
    assert (
        adjusted_rand_score(truth, ToMATo(density=-cdist(points, CENTERS[:2]).min(axis=1), tau=1).fit_predict(points))
        > 0.95
    )


def test_the_hierarchy_is_cut_again_without_refitting():
    points, _ = blobs()
    model = pickle.loads(pickle.dumps(ToMATo().fit(points)))
    assert np.array_equal(model.hierarchy_.cut(n_segments=2) - 1, ToMATo(2).fit_predict(points))
    assert np.array_equal(model.hierarchy_.cut(tau=model.tau_, min_height=model.tau_) - 1, model.labels_)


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


@pytest.mark.parametrize("seed", range(3))
def test_chance_gaps_do_not_break_a_large_sample_of_a_line(seed):
    points, truth = make_blobs(100_000, centers=[[0], [7], [14]], random_state=seed)
    assert adjusted_rand_score(truth, ToMATo(3).fit_predict(points)) > 0.95


def test_the_gap_says_when_it_takes_a_large_cluster_for_noise():
    points, truth = make_blobs(900, centers=[[0, 0], [50, 0]], cluster_std=[1, 4], random_state=0)
    with pytest.warns(UserWarning, match="50% of the points for noise"):
        ToMATo(tau="gap").fit(points)
    assert same_partition(ToMATo(tau="gap", min_height=-np.inf).fit_predict(points), truth)


@pytest.mark.filterwarnings("error")
def test_confidence_does_not_warn_again_in_other_words():
    with pytest.warns(UserWarning, match="3 parts"):
        model = ToMATo(2, graph="rips", radius=1).fit(CENTERS)
    assert model.confidence().tolist() == [1, 1, 1]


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


@pytest.mark.parametrize("density", ["dtm", "gaussian", "given"])
def test_delaunay_edges_do_not_bridge_an_empty_valley(density):
    squares = np.random.default_rng(0).random((1000, 2)) + np.repeat([[0, 0], [2, 0]], 500, axis=0)
    model = ToMATo(graph="delaunay", density=np.ones(1000) if density == "given" else density).fit(squares)
    assert model.labels_.tolist() == [0] * 500 + [1] * 500
    assert model.hierarchy_.merges.size.sum() == len(model.hierarchy_.density) == 1000


@pytest.mark.parametrize("directions", [[[1.0], [0]], [[1, 2], [0, 0]], [[1, 0, 1], [0, 1, 1]]])
def test_delaunay_takes_points_in_a_line_or_a_plane(directions):
    points, truth = blobs(2)
    assert adjusted_rand_score(truth, ToMATo(2, graph="delaunay").fit_predict(points @ directions)) > 0.95


@pytest.mark.parametrize("options", [*GRAPHS, {"density": "gaussian"}, {"search": "approximate"}])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_handful_of_points_is_one_cluster(options, count):
    assert ToMATo(**options).fit_predict(CENTERS[:count] / 10).tolist() == [0] * count


def test_what_cannot_be_met_gives_a_warning_in_the_estimators_words():
    with pytest.warns(UserWarning, match="n_neighbors=9 .* using 2"):
        assert ToMATo(n_neighbors=9).fit_predict(CENTERS).tolist() == [0, 0, 0]
    with pytest.warns(UserWarning, match="n_clusters=2 .* 3 parts"):
        ToMATo(2, graph="rips", radius=1).fit(CENTERS)
    with pytest.warns(UserWarning, match="n_clusters=2 .* only 1"):
        ToMATo(2).fit(CENTERS)
    with pytest.warns(UserWarning, match="every point is noise"):
        ToMATo(tau=100).fit(CENTERS)


@pytest.mark.parametrize(
    ("options", "data", "cause"),
    [
        ({}, [[0, np.nan], [1, 1]], "NaN"),
        ({}, np.empty((0, 2)), "0 sample"),
        ({"n_clusters": 2, "tau": 1}, CENTERS, "not both"),
        ({"tau": -1}, CENTERS, "tau"),
        ({"n_neighbors": 0}, CENTERS, "n_neighbors"),
        ({"graph": "rips"}, CENTERS, "radius"),
        ({"radius": 1}, CENTERS, "rips"),
        ({"bandwidth": 1}, CENTERS, "bandwidth"),
        ({"density": "kde"}, CENTERS, "'gaussian'"),
        ({"density": [1, 2]}, CENTERS, "3 rows"),
        ({"density": [1, 2, 0], "log_density": True}, CENTERS, "above 0"),
        ({"graph": "delaunay", "metric": "cosine"}, CENTERS, "euclidean"),
        ({"graph": "delaunay"}, np.eye(9), "4 dimensions"),
        ({"graph": "delaunay"}, np.concatenate([blobs()[0], [[1e9, 0]]]), "outliers"),
        ({"metric": "precomputed"}, kneighbors_graph(CENTERS, 2), 'mode="distance"'),
        ({"search": "approximate", "metric": "manhattan"}, CENTERS, "approximate"),
        ({"metric": "correlation"}, [[1, 1], [1, 2], [3, 1]], "not finite"),
        ({"metric": "precomputed"}, CENTERS, "square"),
        ({"metric": "precomputed"}, [[0, -1], [-1, 0]], "Negative"),
        ({"metric": "precomputed"}, [[1, 0.5], [0.5, 1]], "similarities"),
        ({"metric": "precomputed"}, [[0, 1], [2, 0]], "not symmetric"),
        ({"metric": "precomputed"}, sparse.csr_array([[0, 1], [2, 0]]), "not symmetric"),
        ({"metric": "precomputed"}, [[0, 0, 1], [0, 0, 0], [1, 0, 0]], "not copies"),
        ({}, np.concatenate([blobs()[0], [[np.finfo(float).min, 0]]]), "fill values"),
        ({}, np.eye(12) * 1e200, "rescale"),
        ({}, np.eye(12) * 1e-200, "rescale"),
        ({"graph": "rips", "radius": 1e6}, np.arange(30_000.0)[:, None], "radius=1e.06 .* limit"),
        ({"n_neighbors": 20_000}, np.arange(30_000.0)[:, None], "n_neighbors=20000 .* limit"),
    ],
)
def test_bad_input_is_refused_with_its_cause(options, data, cause):
    with pytest.raises(ValueError, match=cause):
        ToMATo(**options).fit(data)


def test_the_result_does_not_depend_on_the_threads():
    points, _ = blobs(each=30_000)
    one, three = (ToMATo(n_neighbors=10, workers=workers).fit(points.round(2)) for workers in (1, 3))
    assert np.array_equal(one.diagram_, three.diagram_)
    assert np.array_equal(one.hierarchy_.cut(tau=1), three.hierarchy_.cut(tau=1))


@pytest.mark.parametrize("options", GRAPHS)
def test_confidence_is_full_in_the_blobs_and_lower_between_them(options):
    points, _ = blobs(2, 3000)
    model = ToMATo(**options).fit(points)
    confidence = model.confidence()
    assert (confidence[cdist(points, CENTERS[:2]).min(axis=1) < 1] == 1).all()
    assert confidence[np.abs(points[:, 0] - 2.75) < 0.15].mean() < 0.9
    assert np.array_equal(confidence, model.confidence())
    assert np.array_equal(model.confidence(noise=0, n_runs=1), model.labels_ >= 0)


def test_confidence_needs_a_fit():
    with pytest.raises(NotFittedError):
        ToMATo().confidence()


def test_a_missing_extra_gives_the_install_command():
    code = "import sys; sys.modules['sklearn'] = None; import tomato_seg; tomato_seg.ToMATo"
    assert (
        'pip install ".[points]"' in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
