import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_circles
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import check_estimator

from tests.points.samples import CENTERS, GRAPHS, blobs
from tests.reference import same_partition, tomato
from tomato_seg import ToMATo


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
        ({"tau": np.ones(2)}, CENTERS, "tau"),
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
