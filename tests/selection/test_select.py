import gc
import pickle
import weakref
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tomato_seg as ts

COFFEE = Path(__file__).parents[2] / "images/coffee.jpg"
METHODS = ["modes", "regions", "peaks"]


def ball(shape, center, radius):
    return (
        sum((at - middle) ** 2 for at, middle in zip(np.indices(shape, sparse=True), center, strict=True)) < radius**2
    )


def three_balls(ndim):
    """A noisy grey image, and the labels of its balls."""
    shape = (30, 64, 96)[-ndim:]
    centers = [(15, 18, 20), (15, 44, 48), (15, 20, 76)]
    truth = sum(label * ball(shape, center[-ndim:], 11) for label, center in enumerate(centers, 1))
    image = np.array([30, 220, 160, 190])[truth] + np.random.default_rng(0).normal(0, 3, shape)
    return image.astype(np.uint8), truth, [center[-ndim:] for center in centers]


@cache
def tree_of(method, ndim=2):
    return ts.build_hierarchy(three_balls(ndim)[0], method=method, channel_axis=None)


def iou(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("method", METHODS)
def test_a_click_or_a_box_takes_one_object_and_markers_name_each(method, ndim):
    (_, truth, centers), tree = three_balls(ndim), tree_of(method, ndim)
    markers, ids = np.zeros(truth.shape, np.int64), np.array([5, 70_000, 2, 2**31 - 1])
    markers[(1,) * ndim] = ids[0]
    for label, center in enumerate(centers, 1):
        markers[center] = ids[label]
        box = (*np.subtract(center, 14), *np.add(center, 14))
        for mask in (tree.select(points=[center]), tree.select(box=box)):
            assert mask.dtype == bool
            assert iou(mask, truth == label) > 0.8
    labels = tree.cut(markers=markers)
    assert labels.dtype == np.int32
    assert set(np.unique(labels)) == set(ids)
    if method == "peaks":  # Its own outlines hold.
        truth = sum(label * (tree.cut() == tree.cut()[center]) for label, center in enumerate(centers, 1))
    assert np.mean(labels == ids[truth]) > 0.99


def test_in_peaks_a_click_takes_exactly_its_segment_and_a_stray_scribble_no_ground():
    tree, stroke = tree_of("peaks"), np.zeros((64, 96), bool)
    own = tree.cut() == tree.cut()[18, 20]
    assert np.array_equal(tree.select([(18, 20)]), own)
    stroke[18, 20:40] = True
    assert np.array_equal(tree.select(stroke), own | stroke)
    assert np.array_equal(tree.select(box=(0, 0, 64, 96), background=[(18, 20)]), (tree.cut() > 0) & ~own)


def test_with_an_object_size_a_click_takes_its_segment():
    tree = ts.build_hierarchy(three_balls(2)[0], method="regions", object_size=20)
    assert np.array_equal(tree.select([(44, 48)]), tree.cut() == tree.cut()[44, 48])


PIXELS = st.tuples(st.integers(0, 63), st.integers(0, 95))


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(PIXELS, min_size=1, max_size=8, unique=True), st.none() | st.integers(0, 9), st.randoms())
def test_every_mark_is_obeyed_in_any_order(method, on, margin, random):
    tree, off = tree_of(method), sorted({(y, (x + 1) % 96) for y, x in on[::2]} - set(on))
    box, inside = None, np.ones((64, 96), bool)
    if margin is not None:
        box = (*np.min(on, axis=0) - margin, *np.max(on, axis=0) + margin + 1)
        inside[:] = False
        inside[max(box[0], 0) : box[2], max(box[1], 0) : box[3]] = True
    mask = tree.select(points=on, background=off, box=box)
    assert all(mask[point] for point in on)
    assert not any(mask[point] for point in off)
    assert not mask[~inside].any()
    on, off = (random.sample(side * 2, 2 * len(side)) for side in (on, off))
    assert np.array_equal(tree.select(points=on, background=off, box=box), mask)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [1, 3, 500])
def test_each_valid_pixel_gets_an_id_and_each_marker_keeps_its_own(method, count):
    image, rng = three_balls(2)[0], np.random.default_rng(count)
    valid, markers = np.ones(image.shape, bool), np.zeros(image.shape, np.uint16)
    valid[:, 60:62] = False  # No marker is on the right of this.
    markers[rng.integers(0, 64, count), rng.integers(0, 60, count)] = 3 * np.arange(1, count + 1)
    labels = ts.segment(image, method=method, markers=markers, mask=valid)
    assert np.array_equal(labels[markers > 0], markers[markers > 0])
    assert np.array_equal(labels > 0, valid)
    assert np.array_equal(np.unique(labels), np.unique(markers))


def test_markers_split_a_given_foreground_and_nothing_else():
    both, markers = ball((40, 60), (20, 20), 12) | ball((40, 60), (20, 40), 12), np.zeros((40, 60), int)
    markers[20, 20], markers[20, 40] = 4, 9
    labels = ts.segment(both * 200.0, method="peaks", foreground=both, markers=markers)
    assert np.array_equal(labels > 0, both)
    assert set(labels[:, :28].ravel()) == {0, 4}
    assert set(labels[:, 33:].ravel()) == {0, 9}


def test_each_time_point_has_its_own_markers():
    image, truth, _ = three_balls(2)
    labels = ts.segment(
        np.stack([image, image]), axes="TYX", method="regions", markers=np.stack([truth + 1, truth + 5])
    )
    assert np.array_equal(labels, [truth + 1, truth + 5])


def test_borders_are_exact_in_an_image_that_is_reduced_and_a_small_box_finds_a_speck():
    disc, speck = ball((1000, 1500), (500, 600), 333), ball((1000, 1500), (100, 1300), 4)
    image = np.uint8([(40, 90, 200), (220, 60, 30), (60, 120, 170)])[disc + 2 * speck]
    tree = ts.build_hierarchy(image, method="regions")
    assert np.array_equal(tree.select([(500, 600)]), disc)
    assert np.array_equal(tree.select(box=(92, 1292, 109, 1309)), speck)


def test_an_outline_in_noise_is_shorter_and_truer_than_that_of_the_pieces(monkeypatch):
    disc = ball((320, 480), (150, 220), 90)
    tree = ts.build_hierarchy(disc + np.random.default_rng(0).normal(0, 1, disc.shape), method="regions")
    smooth = tree.select(box=(50, 120, 250, 320))
    monkeypatch.setattr("tomato_seg.selection.smoothing.Smoother.smooth", lambda *_: None)
    ragged = tree.select(box=(50, 120, 250, 320))
    assert iou(smooth, disc) > max(iou(ragged, disc), 0.95)
    assert np.count_nonzero(np.diff(smooth)) < 0.8 * np.count_nonzero(np.diff(ragged))


def test_clear_corners_and_thin_limbs_are_not_smoothed_away():
    comb = np.zeros((320, 480), bool)
    comb[100:200, 100:300] = comb[200:260, 150:152] = comb[200:260, 250:253] = True
    image = 50 + 150 * comb + np.random.default_rng(0).normal(0, 2, comb.shape)
    mask = ts.build_hierarchy(image, method="regions").select([(150, 200), (230, 150), (230, 251)])
    assert np.count_nonzero(mask != comb) < 10


def test_markers_reach_the_far_end_of_a_photograph():
    photo, markers = ts.read_image(COFFEE).data[::2, ::2], np.zeros((200, 300), int)
    markers[0, :20] = np.arange(1, 21)
    assert ts.segment(photo, method="regions", markers=markers).all()


def test_a_correction_in_a_box_leaves_the_rest_alone():
    tree = ts.build_hierarchy(ts.read_image(COFFEE), method="regions")
    prompts = {"points": [(300, 290)], "box": (8, 66, 396, 490)}
    before, after = tree.select(**prompts), tree.select(**prompts, background=[(305, 470)])
    assert before.mean() > 0.3
    assert after[before].mean() > 0.9


def test_a_ring_keeps_its_hole():
    ring = ball((90, 120), (45, 60), 35) & ~ball((90, 120), (45, 60), 20)
    tree = ts.build_hierarchy(np.uint8([(30, 90, 200), (220, 40, 30)])[ring * 1], method="regions")
    assert iou(tree.select([(45, 32)]), ring) > 0.98
    assert iou(tree.select(box=(5, 20, 85, 100)), ring) > 0.98


def test_features_have_a_network_of_their_own(tiny_dinov2):
    image, truth, centers = three_balls(2)
    tree = ts.build_hierarchy(image, method="regions", features=tiny_dinov2)
    assert tree.picker.has_features
    assert iou(tree.select(centers[:1], box=(4, 6, 32, 34)), truth == 1) > 0.8


def test_an_array_of_features_lets_a_click_take_what_the_image_does_not_show():
    depth = np.where(near := ball((64, 96), (30, 40), 20), 2.0, 4.0)
    tree = ts.build_hierarchy(np.full((64, 96, 3), 200, np.uint8), method="regions", features=depth)
    assert iou(tree.select([(30, 40)]), near) > 0.9


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (3, 2), (50, 50), (1, 9, 9)])
def test_flat_and_tiny_images(shape):
    tree = ts.build_hierarchy(np.zeros(shape), method="regions", channel_axis=None)
    first, last = (0,) * len(shape), tuple(np.subtract(shape, 1))
    mask = tree.select([first], background=[last] * (first != last))
    assert mask[first]
    assert first == last or not mask[last]


def test_a_tree_keeps_its_pixels_pickles_and_is_freed_at_once():
    image, _, centers = three_balls(2)
    tree = ts.build_hierarchy(image, method="regions")
    image[:] = 0
    expected = tree_of("regions").select(centers[:1])
    assert np.array_equal(tree.select(centers[:1]), expected)
    assert np.array_equal(pickle.loads(pickle.dumps(tree)).select(centers[:1]), expected)
    gc.disable()
    picker, tree = weakref.ref(tree.picker), None
    gc.enable()
    assert picker() is None


@pytest.mark.parametrize(
    ("prompts", "message"),
    [
        ({}, "give points"),
        ({"points": [(70.0, 10)]}, r"\(70, 10\) is outside .* \(row, column\)"),
        ({"points": [(-1, 10)]}, "outside"),
        ({"points": [(1, 1)], "background": [(np.nan, 1)]}, "outside"),
        ({"points": [(5, 6)], "background": [(5, 6)]}, r"\(5, 6\) is given both"),
        ({"points": [(20, 6)], "box": (0, 0, 20, 20)}, "outside the box"),
        ({"points": [(1, 2, 3)]}, "list of"),
        ({"points": [(1, 2), (3,)]}, "list of"),
        ({"points": np.ones((2, 2), bool)}, "boolean mask of shape"),
        ({"box": (30, 30, 10, 50)}, "holds no pixel"),
        ({"box": (1, 2, 3)}, "4 numbers"),
    ],
)
def test_prompts_that_cannot_be_obeyed_are_refused(prompts, message):
    with pytest.raises(ValueError, match=message):
        tree_of("regions").select(**prompts)


def test_masked_pixels_are_never_taken():
    image, truth, centers = three_balls(2)
    valid = np.indices(image.shape)[0] != 20
    tree = ts.build_hierarchy(image, method="regions", mask=valid)
    assert not tree.select(centers[:1], background=[(20, 3)])[20].any()
    with pytest.raises(ValueError, match="masked"):
        tree.select([(20, 20)])
    assert not ts.build_hierarchy(image, method="regions", mask=truth > 9).select(box=(0, 0, 9, 9)).any()


@pytest.mark.parametrize(
    ("fill", "options", "message"),
    [
        (0, {}, "no valid pixel"),
        (-1, {}, "whole ids"),
        (0.5, {}, "whole ids"),
        (2**31, {}, "whole ids"),
        (1, {"tau": 1}, "not both"),
    ],
)
def test_wrong_markers_are_refused(fill, options, message):
    with pytest.raises(ValueError, match=message):
        tree_of("regions").cut(markers=np.full((64, 96), fill), **options)
