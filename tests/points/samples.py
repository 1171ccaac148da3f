"""Points and checks that the tests of the estimator share."""

import numpy as np
from sklearn.datasets import make_blobs

CENTERS = 5.5 * np.array([[0, 0], [1, 0], [0.5, 0.87]])
GRAPHS = [{}, {"graph": "rips", "radius": 1.0}, {"graph": "delaunay"}]


def blobs(count=3, each=400, seed=0):
    return make_blobs(count * each, centers=CENTERS[:count], random_state=seed)


def assert_same_model(a, b):
    np.testing.assert_allclose(a.diagram_, b.diagram_, rtol=1e-6)
    assert np.array_equal(a.labels_, b.labels_)
