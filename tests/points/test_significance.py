import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from tomato_seg import ToMATo

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def in_a_row(count, step, axes=2):
    return np.pad(np.arange(count)[:, None] * step, [(0, 0), (0, axes - 1)])


@pytest.mark.parametrize("log_density", [False, True])
@pytest.mark.parametrize(
    ("sizes", "deviations", "centers"),
    [
        ([200] * 25, [0.3] + [1] * 24, in_a_row(25, 50)),
        ([200] * 25, [0.01] + [1] * 24, in_a_row(25, 7)),
        ([5200] + [400] * 12, 1, in_a_row(13, 7)),
        ([5000] + [30] * 10, 1, in_a_row(11, 50)),
        ([1000, 1000], [1, 3], in_a_row(2, 12)),
        ([500] * 4, [1, 1, 1, 0.2], in_a_row(4, 7, axes=20)),
    ],
)
def test_clusters_of_unlike_size_and_density_are_all_found(sizes, deviations, centers, log_density):
    points, truth = make_blobs(sizes, centers=centers, cluster_std=deviations, random_state=0)
    model = ToMATo(log_density=log_density).fit(points)
    assert model.n_clusters_ == len(sizes)
    assert model.labels_.min() == 0
    assert adjusted_rand_score(truth, model.labels_) > 0.97
    assert model.hierarchy_.cut(tau=model.tau_).max() >= len(sizes)


@pytest.mark.parametrize("axes", [2, 3, 10, 40])
@pytest.mark.parametrize("count", [100, 3000])
@pytest.mark.parametrize("kind", ["random", "standard_normal", "standard_exponential"])
def test_one_cloud_is_one_cluster(axes, count, kind):
    assert not ToMATo().fit_predict(getattr(np.random.default_rng(0), kind)((count, axes))).any()


@pytest.mark.parametrize("jitter", [1e-2, 1e-6])
@pytest.mark.parametrize("rows", [[0], [1, 2, 3], [4, 5, 6, 7, 8]])
def test_near_copies_of_rows_change_no_cluster(jitter, rows):
    points, truth = make_blobs(900, centers=in_a_row(3, 6), random_state=0)
    copies = np.repeat(points[rows], 20, axis=0)
    labels = ToMATo().fit_predict(np.vstack([points, np.random.default_rng(0).normal(copies, jitter)]))
    assert (labels.min(), labels.max()) == (0, 2)
    assert adjusted_rand_score(truth, labels[:900]) > 0.97


def test_min_height_and_min_size_apply_to_the_default_rule():
    points, truth = make_blobs([600, 200], centers=in_a_row(2, 30), cluster_std=[1, 3], random_state=0)
    between = ToMATo().fit(points).diagram_[:2, 0].mean()
    for options in {"min_height": between}, {"min_size": 201}:
        assert np.array_equal(ToMATo(**options).fit_predict(points), -truth)
