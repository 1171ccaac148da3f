import sys
from itertools import product

import numpy as np
import ot
import pytest
from hypothesis import given, settings
from scipy.stats import wasserstein_distance

from tests.compare.spaces import circle, cloud_and_copy, random_pair, random_space, seeds, worm
from tomato_seg.compare import (
    MetricSpace,
    bottleneck,
    couplings,
    gromov_hausdorff,
    gromov_wasserstein,
    hausdorff,
    lower_bounds,
    spectral_gromov_wasserstein,
)

ROUNDING = 1e-7


def brute_force_hausdorff(x, y):
    """Every correspondence holds one that is a map each way, so try all of those."""
    there = np.array(list(product(range(len(y)), repeat=len(x))))
    back = np.array(list(product(range(len(x)), repeat=len(y))))
    rows = np.c_[np.tile(np.arange(len(x)), (len(back), 1)), back]
    columns = np.c_[there, np.tile(np.arange(len(y)), (len(there), 1))]
    a, b = x.distances[rows[:, :, None], rows[:, None]], y.distances[columns[:, :, None], columns[:, None]]
    return np.abs(a[:, None] - b).max(axis=(2, 3)).min() / 2


@given(seeds)
def test_gromov_hausdorff_equals_brute_force(seed):
    x, y = random_pair(seed, 4)
    assert gromov_hausdorff(x, y) == pytest.approx([brute_force_hausdorff(x, y)] * 2)


@given(seeds)
def test_gromov_hausdorff_is_an_exact_metric_up_to_seven_points(seed):
    rng = np.random.default_rng(seed)
    x, y, z = (random_space(rng, 7) for _ in range(3))
    lower, upper = gromov_hausdorff(x, y)
    assert lower == upper == gromov_hausdorff(y, x).upper
    assert upper <= gromov_hausdorff(x, z).upper + gromov_hausdorff(z, y).upper + ROUNDING
    assert upper >= max(map(bottleneck, x.barcodes(), y.barcodes())) / 2 - ROUNDING


@pytest.mark.parametrize("budget", [1, 100_000])
def test_an_unfinished_search_brackets_the_distance(monkeypatch, budget):
    pairs = [random_pair(seed, 7) for seed in range(60)]
    exact = np.array([gromov_hausdorff(*pair).upper for pair in pairs])
    monkeypatch.setattr(hausdorff, "ALWAYS_EXACT", 0)
    monkeypatch.setattr(hausdorff, "BUDGET", budget)
    lower, upper = np.transpose([gromov_hausdorff(*pair) for pair in pairs])
    assert (lower <= exact + ROUNDING).all()
    assert (exact <= upper).all()
    assert (lower < upper).any()


def test_the_hole_of_a_ring_keeps_it_from_a_disc():
    ring = MetricSpace.from_points(circle(100))
    disc = MetricSpace.from_points(np.concatenate([radius * circle(25) for radius in (0.25, 0.5, 0.75, 1)]))
    lower, upper = gromov_hausdorff(ring, disc)
    assert 0.3 < bottleneck(ring.barcodes()[1], disc.barcodes()[1]) / 2 <= lower <= upper <= 0.75


def test_distances_to_a_point_are_half_the_diameters():
    x, point = MetricSpace.from_points([0, 1, 3], [2, 1, 1]), MetricSpace([[0]])
    assert gromov_hausdorff(x, point) == (1.5, 1.5)
    assert gromov_wasserstein(x, point) == pytest.approx(x.diameter(2) / 2)
    assert lower_bounds(x, point) == pytest.approx([x.diameter(1) / 2] * 3)


@pytest.mark.parametrize("unit", [1e-200, 1e-9, 1, 1e9, 1e200])
def test_gromov_wasserstein_to_a_scaled_copy_in_any_unit(unit):
    points = np.random.default_rng(0).random((25, 2)) * unit
    x, y = MetricSpace.from_points(points), MetricSpace.from_points(1.2 * points[::-1])
    assert gromov_wasserstein(x, y) / x.diameter(2) == pytest.approx(0.1)
    assert lower_bounds(x, y).third / x.diameter(1) == pytest.approx(0.1)


@pytest.mark.parametrize("seed", range(10))
def test_the_descent_ends_where_pots_does_from_the_same_start(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    x, y = (MetricSpace.from_points(rng.normal(size=(size, 2)), rng.uniform(1, 2, size)) for size in (30, 40))
    start = ot.emd(x.weights, y.weights, rng.random((30, 40)))
    monkeypatch.setattr(couplings, "_starts", lambda *_: [start])
    monkeypatch.setattr(couplings, "SETTLED", 1e-9)
    loss = ot.gromov.gromov_wasserstein2(x.distances, y.distances, x.weights, y.weights, G0=start)
    assert gromov_wasserstein(x, y) == pytest.approx(loss**0.5 / 2)


@given(seeds)
def test_the_bounds_are_in_order(seed):
    x, y = random_pair(seed)
    distance, (first, second, third) = gromov_wasserstein(x, y), lower_bounds(x, y)
    chain = [distance, third, first, abs(x.diameter(1) - y.diameter(1)) / 2]
    assert (np.diff(chain) <= ROUNDING).all()
    assert distance >= second - ROUNDING
    assert distance == gromov_wasserstein(y, x)


@given(seeds)
def test_the_bounds_equal_scipys_and_pots(seed):
    x, y = random_pair(seed, 8)
    first = wasserstein_distance(x.distances @ x.weights, y.distances @ y.weights, x.weights, y.weights)
    pairs = [np.outer(space.weights, space.weights).ravel() for space in (x, y)]
    second = wasserstein_distance(x.distances.ravel(), y.distances.ravel(), *pairs)
    costs = np.array([[wasserstein_distance(a, b, x.weights, y.weights) for b in y.distances] for a in x.distances])
    third = ot.emd2(x.weights.copy(), y.weights.copy(), costs)
    assert lower_bounds(x, y) == pytest.approx([first / 2, second / 2, third / 2], abs=1e-9)


@settings(max_examples=21)
@given(seeds)
def test_a_turned_and_reordered_copy_is_at_distance_zero(seed):
    x, y = cloud_and_copy(seed)
    found = [*lower_bounds(x, y), *gromov_hausdorff(x, y), gromov_wasserstein(x, y), spectral_gromov_wasserstein(x, y)]
    assert found == pytest.approx([0] * 7, abs=1e-6)


def test_the_spectral_distance_is_the_largest_over_times():
    ring, line = MetricSpace.from_points(circle(40)), MetricSpace.from_points(np.linspace(0, 6, 40))
    each = [spectral_gromov_wasserstein(ring, line, times=time) for time in (3, 0.3, 1000)]
    assert spectral_gromov_wasserstein(ring, line, times=[3, 0.3, 1000]) == max(each) > 0.1
    assert each[-1] == 0
    flat = ring.weights @ (ring.heat_kernel(1) - 1) ** 2 @ ring.weights
    assert spectral_gromov_wasserstein(ring, MetricSpace([[0]]), times=1) == pytest.approx(flat**0.5 / 2)


def test_the_spectral_distance_sees_the_shape_and_not_its_samples():
    masks = [worm(0, half_width=width) for width in (4, 8, 16)]
    ours, theirs = ([MetricSpace.from_segment(m, samples=n).normalized() for m in masks] for n in (128, 90))
    distances = np.array([[spectral_gromov_wasserstein(x, y) for y in theirs] for x in ours])
    assert distances.argmin(axis=1).tolist() == [0, 1, 2]
    assert distances.diagonal().max() < 0.3


@pytest.mark.parametrize("compare", [gromov_hausdorff, gromov_wasserstein, spectral_gromov_wasserstein, lower_bounds])
def test_large_spaces_and_bare_arrays_are_refused(compare):
    large = MetricSpace.from_points(circle(1001))
    with pytest.raises(ValueError, match=r"limit of \d+ .*sample"):
        compare(large, large)
    with pytest.raises(TypeError, match="from_points"):
        compare(circle(3), circle(3))


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "ot", None)
    monkeypatch.setitem(sys.modules, "gudhi.sklearn.rips_persistence", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install.*\[compare\]"):
        gromov_wasserstein(*random_pair(0))
    with pytest.raises(ModuleNotFoundError, match=r"pip install.*\[compare\]"):
        random_pair(0)[0].barcodes()
