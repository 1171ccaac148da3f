import numpy as np
import pytest
from skimage.measure import label

from tomato_seg.image import strips
from tomato_seg.image.contacts import touching_pairs
from tomato_seg.runtime import threads
from tomato_seg.runtime.threads import Team


@pytest.mark.parametrize("shape", [(70,), (1, 9), (67, 11), (40, 101), (50, 4, 5), (33, 3, 40)])
@pytest.mark.parametrize("kinds", [1, 2, 4])
@pytest.mark.parametrize("longest", [1, 70])
def test_pieces_found_in_strips_are_those_of_the_whole_image(monkeypatch, shape, kinds, longest):
    monkeypatch.setattr(strips, "STRIP_PIXELS", 1)
    rng = np.random.default_rng(0)
    labels = rng.integers(0, kinds, shape, np.int32)
    labels = labels.repeat(rng.integers(1, longest + 1, labels.size))[: labels.size].reshape(shape)
    expected, painted = label(labels, connectivity=1), labels.copy()
    with Team(3) as team:
        found = strips.Strips.of(painted, team)
        found.paint(np.arange(len(found.labels)), team)
    assert np.array_equal(painted, expected)
    assert np.array_equal(found.labels[expected], labels)
    assert np.array_equal(found.patches.sizes[1:], np.bincount(expected.ravel())[1:])
    sides = [np.moveaxis(expected, axis, 0) for axis in range(len(shape))]
    faces = {tuple(sorted(pair)) for side in sides for pair in zip(side[1:].flat, side[:-1].flat, strict=True)}
    assert found.patches.pairs.tolist() == sorted([a, b] for a, b in faces if 0 < a < b)
    monkeypatch.setattr(threads, "LARGEST_SPAN", 1)
    monkeypatch.setattr(threads, "HEAD_START", 0)
    assert np.array_equal(touching_pairs(expected, Team(1)), found.patches.pairs)
