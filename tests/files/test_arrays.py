"""`axes` names an array's axes as it does a file's."""

import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

import tomato_seg as ts
from tomato_seg.files.arrays import with_axes


@pytest.fixture(scope="module")
def clip(photo):
    return np.stack([photo[:40, :50], photo[60:100, 90:140]])


@pytest.mark.parametrize("kind", [np.asarray, da.from_array, lambda array: zarr.create_array({}, data=array)])
@pytest.mark.parametrize("axes", ["TYXC", "CTXY"])
def test_a_clip_is_segmented_frame_by_frame_in_any_order_of_axes(clip, kind, axes):
    stored, expected = kind(clip.transpose(*map("TYXC".index, axes))), [ts.segment(frame) for frame in clip]
    assert_array_equal(ts.segment(stored, axes=axes), expected)
    assert_array_equal(ts.segment_tiled(stored, axes=axes.lower(), tile_size=32).compute(), expected)


def test_a_narrow_batch_has_no_channels(clip):
    assert ts.confidence(clip[:, :, :3, 0], axes="TYX", n_runs=1).shape == (2, 40, 3)


def test_the_parameters_of_a_hierarchy_repeat_its_axes(clip):
    planes = np.moveaxis(clip[0], -1, 0)
    tree = ts.build_hierarchy(planes, axes="CYX")
    assert_array_equal(ts.segment(planes, **tree.parameters), ts.segment(clip[0]))
    assert np.shares_memory(with_axes(planes, "CYX").data, planes)


@pytest.mark.parametrize(
    "options", [{"axes": "TYX"}, {"axes": "TTYX"}, {"axes": 3}, {"axes": "TYXC", "channel_axis": 3}]
)
def test_axes_that_do_not_fit_are_refused(clip, options):
    with pytest.raises(ValueError, match="axes"):
        ts.segment(clip, **options)
