from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import tomato_seg as ts
from tomato_seg.image.editing import merge_segment, split_segment
from tomato_seg.image.lineage import Lineage
from tomato_seg.methods import METHODS

# Four hills. The second meets the first at a prominence of 1, the fourth the third at 2, and the two pairs at 7.
HEIGHTS = np.array([[7, 8, 9, 8, 7, 6, 7, 6, 1, 5, 8, 7, 6, 4, 6, 5, 4, 3]], float)


def hills(**options):
    return ts.build_hierarchy(np.zeros(HEIGHTS.shape), density=HEIGHTS, window=3, sigma=0, **options)


def groups(labels):
    return {frozenset(np.flatnonzero(labels == label)) for label in np.unique(labels[labels > 0])}


def test_a_split_undoes_the_last_merge_of_that_segment_alone():
    tree = hills()
    halves = split_segment(tree, tree.cut(tau=10, min_size=1), 1, min_size=1)
    assert halves.tolist() == [[1] * 9 + [2] * 9]
    assert split_segment(tree, halves, 1, min_size=1).tolist() == [[1] * 6 + [3] * 3 + [2] * 9]
    assert split_segment(tree, halves, 2, min_size=1).tolist() == [[1] * 9 + [2] * 5 + [3] * 4]


def test_a_split_passes_over_parts_under_the_minimum_size():
    heights = np.array([[1, 2, 9, 8, 7, 6, 7, 6, 5, 4, 0, 8]], float)
    tree = ts.build_hierarchy(np.zeros(heights.shape), density=heights, window=3, sigma=0)
    whole = tree.cut(tau=20, min_size=1)
    assert split_segment(tree, whole, 1, min_size=1).tolist() == [[1] * 10 + [2] * 2]
    assert groups(split_segment(tree, whole, 1, min_size=3)) == groups(np.array([1] * 6 + [2] * 6))
    with pytest.raises(ValueError, match="no two parts of at least 7 pixels"):
        split_segment(tree, whole, 1, min_size=7)


def test_a_merge_takes_the_next_step_of_that_segment_alone():
    tree = hills()
    fine = tree.cut(tau=0, min_size=1)
    pair = merge_segment(tree, fine, 4)
    assert pair.tolist() == [[1] * 6 + [2] * 3 + [3] * 9]
    assert merge_segment(tree, pair, 3).tolist() == [[1] * 6 + [3] * 12]
    assert fine.max() == 4


def test_segments_that_the_gate_keeps_apart_merge_by_colour_and_split_again():
    image = np.repeat([[0, 100, 130, 255]], 12, axis=0).repeat(12, axis=1).astype(np.uint8)
    tree = ts.build_hierarchy(image, sigma=0)
    labels = tree.cut()
    merged = merge_segment(tree, labels, labels[0, 12])
    assert groups(merged) == groups(np.where(image == 130, 100, image).astype(int) + 1)
    assert groups(split_segment(tree, merged, merged[0, 12])) == groups(labels)


def test_an_island_has_nothing_to_merge_with():
    tree = hills(mask=HEIGHTS != 1)
    with pytest.raises(ValueError, match="touches no other"):
        merge_segment(tree, tree.cut(tau=10, min_size=1), 1)


@pytest.mark.parametrize(
    ("labels", "label", "cause"),
    [
        (np.ones((1, 18), int), 2, "no segment 2"),
        (np.zeros((1, 18), int), 0, "label must be"),
        (np.ones((2, 9), int), 1, "of the shape"),
        (np.ones((1, 18)), 1, "integers"),
        (np.full((1, 18), -1), 1, "integers from 0"),
    ],
)
@pytest.mark.parametrize("edit", [split_segment, merge_segment])
def test_bad_labels_are_refused(edit, labels, label, cause):
    with pytest.raises(ValueError, match=cause):
        edit(hills(), labels, label)


def test_edits_follow_the_plain_cuts_of_a_random_landscape():
    heights = np.random.default_rng(0).random((12, 12))
    tree = ts.build_hierarchy(np.zeros(heights.shape), density=heights, window=3, sigma=0)
    cuts = [tree.cut(tau=tau, min_size=1) for tau in [*tree.levels, np.inf]]
    assert len(cuts) > 10
    for fine, coarse in pairwise(cuts):
        parts = groups(fine) - groups(coarse)
        for pixel in map(min, parts):
            assert groups(merge_segment(tree, fine, fine.flat[pixel])) == groups(coarse)
        assert groups(split_segment(tree, coarse, coarse.flat[pixel], min_size=1)) == groups(fine)


@pytest.mark.filterwarnings("ignore:n_segments=")  # Islands of "peaks" never merge.
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("cut", [{}, {"small": "merge"}, {"n_segments": 12, "tau": None}, {"connected": True}])
def test_on_a_photograph_an_edit_touches_one_segment_and_leaves_no_crumbs(photo, method, cut):
    # The network's objects have one peak each, and so no parts to split into.
    tree = ts.build_hierarchy(photo, method=method, foreground=photo[..., 0] > 170 if method == "peaks" else None)
    labels = tree.cut(**{"tau": 2 * tree.default_tau, "min_size": 50} | cut)
    label = int(np.bincount(labels.ravel())[1:].argmax()) + 1
    split = split_segment(tree, labels, label, min_size=20)
    part = split != labels
    assert set(labels[part]) == {label}
    assert set(split[part]) == {labels.max() + 1}
    assert 20 <= part.sum() <= (split == label).sum()
    merged = merge_segment(tree, split, split.max())
    assert len(groups(merged) - groups(split)) == 1
    assert len(groups(split) - groups(merged)) == 2
    if tree.default_connected:
        for edited in (split, merged):
            assert {ndimage.label(edited == own)[1] for own in np.unique(edited)} == {1}


def test_the_larger_side_of_a_merge_keeps_its_rank_even_if_its_peak_is_lower():
    heights = np.array([[9, 1, 2, 3, 4, 5, 4, 3]], float)
    tree = ts.build_hierarchy(np.zeros(heights.shape), density=heights, window=3, sigma=0)
    lineage, apart, together = Lineage.of(tree), tree.cut(tau=0, min_size=1), tree.cut(tau=9, min_size=1)
    assert_array_equal(lineage.segment_ranks(apart, 2), [1, 0])
    assert_array_equal(lineage.segment_ranks(together, 1), [0])
    assert apart.flat[lineage.anchor(together, 1)] == 2


@pytest.mark.parametrize("depth", [(), (3,)])
def test_a_line_splits_a_segment_where_it_is_drawn(depth):
    image = np.zeros((*depth, 30, 40), bool)
    image[..., 5:25, 5:35] = True
    tree, expected = ts.build_hierarchy(image, method="peaks", channel_axis=None), image.astype(int)
    expected[..., 5:15, 26:35] = 2
    assert np.array_equal(split_segment(tree, 1 * image, 1, line=[(-9, 25), (15, 25), (15, 99)]), expected)
    for line in ([(0, 25), (15, 25)], [(0, 0), (0, 39)], [(3, 3)]):
        with pytest.raises(ValueError, match="right across"):
            split_segment(tree, 1 * image, 1, line=line)
    for line in ([1, 2], [(0, 0), (np.nan, 1)], [(0, 0, 0), (1, 1, 1)]):
        with pytest.raises(ValueError, match="line must be"):
            split_segment(tree, 1 * image, 1, line=line)
