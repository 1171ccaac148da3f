import numpy as np
import pytest

from scripts.reproduce_paper import agreement, rings, spirals, stored_distances, torus
from tomato_seg import ToMATo


@pytest.mark.parametrize("options", [{"graph": "rips", "radius": 0.04}, {"n_neighbors": 35}, {"graph": "delaunay"}])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("tau", [None, "gap"])
def test_the_twin_spirals_are_found_on_every_graph(options, seed, tau):
    points, truth = spirals(10_000, seed)
    model = ToMATo(tau=tau, **options).fit(points)
    assert model.n_clusters_ == 2
    assert agreement(truth, model.labels_) > 0.95


@pytest.mark.parametrize("tau", [None, "gap"])
def test_with_a_small_radius_the_islands_of_the_background_are_noise(tau):
    points, truth = spirals(10_000)
    model = ToMATo(tau=tau, graph="rips", radius=0.02).fit(points)
    assert model.hierarchy_.cut(tau=model.tau_).max() > 20
    assert model.n_clusters_ == 2
    assert agreement(truth, model.labels_) > 0.95
    assert np.mean(truth[model.labels_ < 0] < 0) > 0.95


@pytest.mark.parametrize("tau", [None, "gap"])
def test_four_interlocked_rings_are_found(tau):
    points, truth = rings(10_000)
    model = ToMATo(tau=tau).fit(points)
    assert model.n_clusters_ == 4
    assert agreement(truth, model.labels_) > 0.95


def test_stored_distances_alone_give_the_wells_of_the_torus():
    points, truth = torus(10_000)
    labels = ToMATo(6, metric="precomputed", n_neighbors=40, log_density=True).fit_predict(stored_distances(points))
    assert agreement(truth, labels) > 0.95
