import gc
import itertools
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from skimage.measure import regionprops

import tomato_seg as ts
from tomato_seg.tracking.assignment import HYPOTHESIS, believe
from tomato_seg.tracking.hypotheses import MOST_ODDS
from tomato_seg.tracking.labels import tracked
from tomato_seg.tracking.linker import Linker
from tomato_seg.tracking.object_tracker import ObjectTracker
from tomato_seg.tracking.objects import ELONGATION, measure, with_pairs

STILL = {11: ((20, 20), 7), 12: ((140, 30), 8), 13: ((25, 170), 6), 14: ((135, 175), 7)}


def ids_of(tracks, truth):
    """Return the id of each true name, and fail unless they go one to one."""
    pairs = np.unique(np.stack([truth[truth > 0], tracks.labels[truth > 0]]), axis=1)
    assert len(set(pairs[0])) == len(set(pairs[1])) == pairs.shape[1], pairs
    return dict(pairs.T.tolist())


def row(tracks, id):
    return tuple(int(tracks.lineage[name][id - 1]) for name in ("first", "last", "parent"))


def scattered(count, shape, apart, seed=0):
    rng, points = np.random.default_rng(seed), []
    while len(points) < count:
        point = rng.uniform(apart / 2, np.subtract(shape, apart / 2))
        if all(np.linalg.norm(point - other) > apart for other in points):
            points.append(point)
    return np.array(points)


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("step", [0, 3, 18, 28])
def test_a_few_equal_discs_keep_their_ids_at_any_speed(draw, count, step):
    frames = [{k + 1: ((20 + 40 * k, 100 + (-1) ** k * step * (t - 2.5)), 6) for k in range(count)} for t in range(6)]
    labels, truth = draw(frames)
    assert len(ids_of(ts.track(labels), truth)) == count


def test_equal_discs_that_cross_keep_their_courses(draw):
    frames = [{1: ((30 + 12 * t, 20 + 18 * t), 5), 2: ((138 - 12 * t, 20 + 18 * t), 5)} for t in range(9)]
    labels, truth = draw(frames)
    ids_of(ts.track(labels), truth)


@pytest.mark.parametrize("jump_at", [1, 4])
def test_a_jump_of_the_stage_loses_no_equal_disc(draw, jump_at):
    points, rng = scattered(30, (120, 150), 16), np.random.default_rng(1)
    frames = [
        {
            k + 1: (point + rng.normal(0, 0.7, 2) + np.multiply((31, 43), t >= jump_at), 5)
            for k, point in enumerate(points)
        }
        for t in range(7)
    ]
    labels, truth = draw(frames)
    ids_of(ts.track(labels), truth)


def test_more_objects_that_never_change_do_not_make_a_link_ever_surer():
    """Once the odds of a wrong link are as high as odds may be, the right one no longer wins."""

    def odds(side):
        labels = np.kron(
            np.arange(1, side**2 + 1, dtype=np.int32).reshape(side, side), np.pad(np.ones((5, 5), "i4"), 5)
        )
        objects, linker = measure(labels[None], side**2 + 1, np.ones(3))[1], Linker(np.float64([1, *labels.shape]), 2)
        for _ in range(2):
            linker.link(objects)
        return np.median(linker._explain(objects).hypotheses["odds"])

    assert odds(50) == pytest.approx(odds(25), rel=0.2)
    assert odds(25) < MOST_ODDS


def test_a_turning_crowd_keeps_its_ids(draw):
    points = scattered(60, (130, 130), 12) @ [1j, 1] - (65 + 65j)
    turned = [points * np.exp(0.12j * t) + (100 + 100j) for t in range(8)]
    labels, truth = draw([{k + 1: ((z.imag, z.real), 5) for k, z in enumerate(own)} for own in turned], (200, 200))
    ids_of(ts.track(labels), truth)


@pytest.mark.parametrize("missed", [[1], [3], [3, 4]])
@pytest.mark.parametrize("is_blank", [False, True])
def test_a_track_outlasts_missed_time_points(draw, missed, is_blank):
    frames = [STILL | {1: ((80, 30 + 9 * t), 7)} for t in range(8)]
    for t in missed:
        frames[t] = {} if is_blank else STILL
    labels, truth = draw(frames)
    tracks = ts.track(labels)
    assert row(tracks, ids_of(tracks, truth)[1]) == (0, 7, 0)


@pytest.mark.parametrize("others", [{}, STILL])
def test_what_enters_does_not_take_the_id_of_what_leaves(draw, others):
    labels, truth = draw([others | {1: ((60, 175 + 10 * t), 7), 2: ((100, -40 + 10 * t), 7)} for t in range(8)])
    tracks = ts.track(labels)
    ids = ids_of(tracks, truth)
    assert (row(tracks, ids[1]), row(tracks, ids[2])) == ((0, 3, 0), (4, 7, 0))


@pytest.mark.parametrize("others", [{}, STILL])
def test_what_appears_far_from_what_vanishes_is_new(draw, others):
    labels, truth = draw([others | ({1: ((70, 60 + t), 7)} if t < 4 else {2: ((90, 130 + t), 7)}) for t in range(8)])
    tracks = ts.track(labels)
    ids_of(tracks, truth)
    assert not tracks.lineage["parent"].any()


@pytest.mark.parametrize("others", [{}, STILL])
@pytest.mark.parametrize(("radius", "apart"), [(7, 7), (7, 16), (5, 10), (9, 12)])
@pytest.mark.parametrize("at", [1, 4, 7])
def test_a_division_ends_the_mother_and_starts_two_daughters(draw, others, radius, apart, at):
    def cells(t):
        if t < at:
            return {1: ((80, 100 + t), 10)}
        return {2 + k: ((80 + side * (apart + t - at), 100 + t), radius) for k, side in enumerate((-1, 1))}

    labels, truth = draw([others | cells(t) for t in range(8)])
    tracks = ts.track(labels)
    ids = ids_of(tracks, truth)
    assert [row(tracks, ids[name]) for name in (1, 2, 3)] == [(0, at - 1, 0), (at, 7, ids[1]), (at, 7, ids[1])]


@pytest.mark.parametrize("times", [[3], [3, 4]])
def test_a_brief_split_is_no_division_and_a_brief_merge_ends_no_track(draw, times):
    labels, truth = draw([STILL | {1: ((80, 50), 10), 2: ((80, 120), 8), 3: ((80, 135), 7)}] * 8)
    for t in times:
        labels[t, :78][truth[t, :78] == 1] = 99
        labels[t][truth[t] == 3] = labels[t, 80, 120]
    tracks = ts.track(labels)
    assert not tracks.lineage["parent"].any()
    assert np.array_equal(tracks.labels[-1], tracks.labels[0])
    assert np.all(tracks.labels[:, 85, 50] == tracks.labels[0, 85, 50])


def test_the_spacing_tells_which_neighbour_is_near(draw):
    first, second = {1: ((18, 30, 30), 5), 2: ((42, 30, 48), 5)}, {1: ((18, 30, 44), 5), 2: ((42, 30, 34), 5)}
    labels, truth = draw([first, second], (10, 60, 80), (6, 1, 1))
    ids_of(ts.track(labels, spacing=(3, 0.5, 0.5)), truth)
    ids_of(ts.track(ts.Picture(labels, spacing=(6, 1, 1), is_series=True, channel_axis=None)), truth)


def test_a_cell_divides_along_z_in_a_drifting_volume(draw):
    still = {k + 4: (point, 5) for k, point in enumerate(scattered(6, (60, 40, 30), 14))}
    cells = [{1: ((30, 20, 50), 8)}] * 3 + [{2: ((21, 20, 50), 6), 3: ((39, 20, 50), 6)}] * 3
    frames = [
        {k: (np.add(at, (0, 5 * t, 0)), r) for k, (at, r) in (still | own).items()} for t, own in enumerate(cells)
    ]
    labels, truth = draw(frames, (30, 70, 70), (2, 1, 1))
    tracks = ts.track(labels, spacing=(2, 1, 1))
    ids = ids_of(tracks, truth)
    assert row(tracks, ids[2]) == row(tracks, ids[3]) == (3, 5, ids[1])


@given(arrays(np.uint8, array_shapes(min_dims=3, max_dims=4, max_side=7), elements=st.integers(0, 6)))
def test_any_labels_keep_their_segments_and_get_a_true_lineage(labels):
    before, tracks = labels.copy(), ts.track(labels)
    assert np.array_equal(labels, before)
    assert np.array_equal(tracks.labels > 0, labels > 0)
    for old, new in zip(labels, tracks.labels, strict=True):
        assert len(np.unique(old)) == len(np.unique(new)) == len(np.unique(old + 256 * new))
    assert tracks.lineage["id"].tolist() == np.setdiff1d(tracks.labels, 0).tolist()
    for id in tracks.lineage["id"]:
        (first, last, parent), times = row(tracks, id), np.nonzero(tracks.labels == id)[0]
        assert (first, last) == (times.min(), times.max())
        assert not parent or row(tracks, parent)[1] < first


def test_every_form_of_labels_gives_the_same_tracks(draw):
    import dask.array as da
    import zarr

    labels, _ = draw([STILL | {1: ((80, 30 + 9 * t), 7)} for t in range(4)])
    labels, seen = np.int32(labels), []
    before, expected = labels.copy(), ts.track(labels, progress=seen.append).labels
    assert np.array_equal(labels, before)
    assert seen == sorted(seen)
    assert seen[-1] == 1
    forms = [list(labels), iter(labels), np.float32(labels), np.uint64(labels) << 40, np.asfortranarray(labels)]
    for form in [*forms, da.from_array(labels), zarr.array(labels), labels[:, None], map(ts.Picture, labels)]:
        assert np.array_equal(ts.track(form).labels.squeeze(), expected)
    ids_of(ts.track(labels > 0), expected)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.ones((5, 5), int), "TYX"),
        ([], "at least one"),
        ("labels.tif", "read_labels"),
        (["t0.tif", "t1.tif"], "read_labels"),
        (np.array(3), "sequence"),
        (-np.ones((2, 5, 5), int), "negative"),
        (np.full((2, 5, 5), 0.5), "integers"),
        ([np.ones((5, 5), int), np.ones((5, 6), int)], "one shape"),
    ],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        ts.track(labels)


def test_memory_does_not_grow_with_the_time_lapse(draw):
    labels, _ = draw([STILL | {1: ((80, 30 + 9 * t), 7)} for t in range(4)])
    frames, sizes = tracked(itertools.cycle(labels), ObjectTracker()), []
    next(itertools.islice(frames, 20, None))
    tracemalloc.start()
    for _ in range(2):
        next(itertools.islice(frames, 100, None))
        sys._clear_type_cache()  # It holds the names that compiled code has looked up.
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 20_000


def test_objects_and_their_pairs_have_the_moments_that_scikit_image_gives(draw):
    labels = draw([{1: ((30, 40), (9, 20)), 2: ((50, 55), (12, 6))}])[1]
    _, objects = measure(labels, 3, np.ones(3))
    objects["doubtful"] = True
    found = with_pairs(objects, np.int32([[0, 1], [1, 0]]), 9.0, 2)
    for own, region in zip(found, regionprops(labels[0]) + regionprops(labels[0].clip(0, 1)), strict=True):
        assert own["center"][1:] == pytest.approx(region.centroid)
        assert own["looks"][ELONGATION] == pytest.approx(
            np.log(region.axis_major_length / region.axis_minor_length), 0.01
        )


def test_beliefs_are_the_exact_chances_where_hypotheses_form_no_loop():
    hypotheses = np.zeros(4, HYPOTHESIS)
    hypotheses["nodes"], hypotheses["odds"] = [[0, 3, -1], [1, 3, -1], [1, 4, 5], [2, 5, -1]], [5, 9, 20, 3]
    choices = np.array([own for own in itertools.product([0, 1], repeat=4) if (1, 1) not in itertools.pairwise(own)])
    weights = (hypotheses["odds"] ** choices).prod(axis=1)
    assert believe(hypotheses, 6)["chance"] == pytest.approx(weights @ choices / weights.sum(), abs=1e-3)
