from unittest.mock import patch

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.features import rasterize
from scipy import ndimage

from tomato_seg.outlines import blocks


def outlines(labels, tolerance=0.0, block=1024):
    with patch.multiple(blocks, BLOCK=block, BATCH=50):
        [plane] = blocks.trace_planes(np.asarray(labels)[None], tolerance, 1)
        pairs = [pair for found, shapes, _ in blocks.batches(plane) for pair in zip(found, shapes, strict=True)]
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


@st.composite
def random_labels(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1 << 30)))
    shape, sigma = rng.integers(1, 48, 2), draw(st.sampled_from([0, 0.7, 1.5, 3]))
    labels = ndimage.gaussian_filter(rng.random((draw(st.integers(2, 6)), *shape)), (0, sigma, sigma)).argmax(axis=0)
    return np.where(rng.random(shape) < draw(st.sampled_from([0, 0.02])), 1, labels)


BLOCKS = st.sampled_from([1, 5, 16, 1024])


@settings(max_examples=150)
@given(random_labels(), BLOCKS)
def test_outlines_are_the_union_of_their_pixels_wherever_the_blocks_end(labels, block):
    labels = labels[: 12 * block, : 12 * block]  # More blocks than that take long, and meet in no new way.
    found, whole = outlines(labels, block=block), outlines(labels)
    assert sorted(found) == sorted(set(labels.ravel()) - {0})
    for label, shape in found.items():
        y, x = np.nonzero(labels == label)
        assert shape.is_valid
        assert shape.equals(shapely.union_all(shapely.box(x, y, x + 1, y + 1)))
        assert len(shape.geoms) == ndimage.label(labels == label)[1]
        assert shape.normalize() == whole[label].normalize()


@settings(max_examples=300)
@given(random_labels(), BLOCKS, st.sampled_from([0.6, 1, 2, 50]))
def test_simplified_outlines_cover_the_image_and_keep_parts_and_holes(labels, block, tolerance):
    labels = labels[: 12 * block, : 12 * block]
    exact, simple = outlines(labels + 1), outlines(labels + 1, tolerance, block)
    shapes = list(simple.values())
    assert shapely.is_valid(shapes).all()
    assert shapely.coverage_is_valid(shapes)
    assert shapely.area(shapes).sum() == labels.size
    assert shapely.union_all(shapes).equals(shapely.box(0, 0, *labels.shape[::-1]))
    for label, shape in simple.items():
        assert shapely.hausdorff_distance(shape.boundary, exact[label].boundary) <= tolerance + 1e-9
        holes = [sorted(len(part.interiors) for part in one.geoms) for one in (shape, exact[label])]
        assert holes[0] == holes[1]


def test_a_hole_that_touches_the_shell_at_a_corner_is_a_ring_of_its_own():
    [part] = outlines([[1, 1, 0], [1, 0, 1], [1, 1, 1]])[1].geoms
    assert shapely.Polygon(part.interiors[0]).equals(shapely.box(1, 1, 2, 2))
    assert part.area == 7


def test_a_staircase_becomes_one_line():
    y, x = np.indices((60, 90))
    labels = np.pad(1 + (3 * y > 2 * x), 3)
    assert shapely.get_num_coordinates(outlines(labels)[1]) > 100
    assert shapely.get_num_coordinates(outlines(labels, 1.5)[1]) <= 6


def test_small_and_thin_segments_keep_their_area():
    labels = np.ones((20, 60), int)
    labels[3, 3], labels[8:10, 8:10], labels[15, 5:55] = 2, 3, 4
    assert [outlines(labels, 5.0)[label].area for label in (2, 3, 4)] == [1, 4, 50]


@pytest.mark.parametrize("dtype", [bool, np.uint8, ">i2", np.uint64])
def test_any_integer_type_and_layout_is_traced(patches, dtype):
    labels = patches.astype(dtype).T[::-1]
    shapes = [(shape, label) for label, shape in outlines(labels, block=32).items()]
    np.testing.assert_array_equal(rasterize(shapes, labels.shape), labels)


def test_segments_are_handed_out_before_the_last_block_is_read(small_blocks):
    labels = np.arange(1, 1025).reshape(32, 32).repeat(4, 0).repeat(4, 1)
    [plane] = blocks.trace_planes(labels[None], 0.0, 1)
    counts = [len(found) for found, _, _ in blocks.batches(plane)]
    assert sum(counts) == 1024
    assert max(counts) < 200
