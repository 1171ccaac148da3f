import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import label

import tomato_seg as ts
from tests.reference import same_partition
from tomato_seg.image.contacts import connected_pieces, touching_pairs
from tomato_seg.runtime.threads import Team


@pytest.fixture(scope="module")
def tree(photo):
    return ts.build_hierarchy(photo)


def stripes(*bands):
    return np.concatenate([np.full((20, width), value, np.uint8) for value, width in bands], axis=1)


@given(st.integers(0, 10**6), st.sampled_from([(9,), (1, 1), (1, 9), (9, 1), (8, 11), (3, 4, 5), (4, 1, 5), (1, 4, 5)]))
def test_pieces_and_contacts_equal_plain_references(seed, shape):
    labels = np.random.default_rng(seed).integers(0, 4, shape, dtype=np.int32)
    pieces = connected_pieces(labels)
    assert np.array_equal(pieces, label(labels, connectivity=1))
    expected = set()
    for axis in range(pieces.ndim):
        turned = np.moveaxis(pieces, axis, 0)
        expected |= {(min(pair), max(pair)) for pair in zip(turned[1:].ravel(), turned[:-1].ravel(), strict=True)}
    assert [*map(tuple, touching_pairs(pieces, Team(1)))] == sorted((a, b) for a, b in expected if 0 < a < b)


@pytest.mark.parametrize("small", ["discard", "merge"])
@pytest.mark.parametrize("connected", [False, True])
def test_every_count_is_reached_exactly(tree, small, connected):
    with pytest.warns(UserWarning, match="n_segments"):
        most = tree.cut(n_segments=10**5, small=small, connected=connected).max()
    assert most > 30
    for count in range(1, most + 1):
        labels = tree.cut(n_segments=count, small=small, connected=connected)
        sizes = np.bincount(labels.ravel())
        assert len(sizes) == count + 1
        assert sizes[1:].min() >= 100
        assert small == "discard" or sizes[0] == 0
        assert not connected or label(labels, connectivity=1).max() == count


def test_below_the_number_of_components_similar_neighbours_join():
    tree = ts.build_hierarchy(stripes((0, 10), (60, 10), (250, 10), (0, 10)))
    assert tree.cut()[0, ::10].tolist() == [1, 2, 3, 4]
    assert tree.cut(n_segments=3)[0, ::10].tolist() == [1, 1, 2, 3]
    assert tree.cut(n_segments=1).min() == 1


def test_a_low_count_is_not_spent_on_slivers(any_photo):
    sizes = np.bincount(ts.segment(any_photo, n_segments=6).ravel())[1:]
    assert len(sizes) == 6
    assert sizes.min() >= any_photo[..., 0].size // 120


def test_segments_join_across_a_discarded_line():
    labels = ts.segment(stripes((0, 10), (120, 3), (250, 10)), n_segments=1)
    assert labels[0].tolist() == [1] * 10 + [0] * 3 + [1] * 10


def test_a_small_cluster_is_discarded_or_joins_the_most_similar_neighbour():
    tree = ts.build_hierarchy(stripes((0, 10), (180, 3), (250, 10)))
    assert tree.cut()[0].tolist() == [1] * 10 + [0] * 3 + [2] * 10
    assert tree.cut(small="merge")[0].tolist() == [1] * 10 + [2] * 13
    assert tree.cut(min_size=60).max() == 3
    assert tree.cut(min_size=61).max() == 2


def test_merging_keeps_the_large_segments(tree):
    discarded, merged = tree.cut(), tree.cut(small="merge")
    assert discarded.min() == 0
    assert merged.min() == 1
    assert same_partition(discarded[discarded > 0], merged[discarded > 0])


def test_merging_keeps_a_small_isolated_island():
    mask = stripes((1, 10), (0, 5), (1, 2))
    assert ts.segment(np.zeros(mask.shape), mask=mask, small="merge")[0].tolist() == [1] * 10 + [0] * 5 + [2] * 2


def test_connected_splits_what_the_window_jumped():
    tree = ts.build_hierarchy(stripes((0, 10), (255, 1), (0, 10)))
    assert tree.cut()[0, ::10].tolist() == [1, 0, 1]
    assert tree.cut(connected=True)[0, ::10].tolist() == [1, 0, 2]


def test_low_peaks_stay_discarded_when_small_clusters_merge():
    tree = ts.build_hierarchy(stripes((0, 30), (255, 10)), log_density=False)
    assert tree.cut(min_height=0.5, small="merge")[0, ::10].tolist() == [1, 1, 1, 0]


def test_discarding_everything_warns_of_min_size():
    with pytest.warns(UserWarning, match="min_size"):
        assert not ts.segment(np.zeros((5, 5))).any()


def test_a_pickled_hierarchy_cuts_alike(tree):
    copy = pickle.loads(pickle.dumps(tree))
    assert np.array_equal(copy.cut(small="merge"), tree.cut(small="merge"))
    assert copy.bandwidth == tree.parameters["bandwidth"]
