"""Every kind of layer gives the labels of the API, on the pixels that they came from."""

import dask.array as da
import numpy as np
import pytest
from napari.components import ViewerModel
from napari.layers import Image, Labels
from numpy.testing import assert_allclose, assert_array_equal

import tomato_seg as ts
from tomato_seg.napari_plugin.layers import axes_choices
from tomato_seg.napari_plugin.placement import Placement
from tomato_seg.napari_plugin.selection import Selection, read_layers


def placed(selection, frames):
    placement = Placement(selection)
    return Labels(placement.spread(frames), **placement.transforms())


def counted(array, reads):
    """Return a lazy array that notes the size of each chunk that is read."""
    return array.map_blocks(lambda chunk: reads.append(chunk.size) or chunk, meta=np.zeros((0,) * array.ndim, "u1"))


@pytest.mark.parametrize(
    ("shape", "keywords", "axes"),
    [
        ((20, 30), {}, "YX"),
        ((4, 40, 40, 3), {"rgb": True}, "ZYX"),
        ((40, 40, 6), {}, "YXC"),
        ((4, 5, 20, 30), {}, "TZYX"),
        ((4, 20, 30), {"axis_labels": ("time", "row", "column")}, "TYX"),
        ((4, 2, 20, 30), {"axis_labels": ("z", "c", "y", "x")}, "ZCYX"),
        ((2, 20, 30, 5), {"axis_labels": ("c", "x", "y", "z")}, "CXYZ"),
    ],
)
def test_axes_are_guessed_from_shape_and_names(shape, keywords, axes):
    assert axes_choices(Image(np.zeros(shape, np.uint8), **keywords))[0] == axes


@pytest.mark.parametrize("axes", ["TCZYX", "CTZYX", "TZCYX", "TZYXC", "XTCZY"])
@pytest.mark.parametrize("frame", [None, 1])
def test_any_order_of_axes_is_read_and_written_back(axes, frame):
    canonical = np.arange(3 * 4 * 5 * 6 * 2).reshape(3, 4, 5, 6, 2)
    layer = Image(canonical.transpose(["TZYXC".index(axis) for axis in axes]), rgb=False, scale=(1, 2, 3, 4, 5))
    selection = Selection((layer,), axes, frame=frame)
    picture = selection.reader()()
    assert_array_equal(picture.data, canonical if frame is None else canonical[frame])
    assert picture.spacing == tuple(axes.index(axis) + 1 for axis in "ZYX")

    frames = picture.data[..., 0].reshape(-1, 4, 5, 6).copy()
    result, placement = placed(selection, frames), Placement(selection)
    assert_array_equal(placement.gather(result.data), frames)
    index = [{"T": 1, "Z": 2, "Y": 3, "X": 4, "C": 1}[axis] for axis in axes]
    own = np.rint(result.world_to_data(layer.data_to_world(index))).astype(int)
    assert result.data[tuple(own)] == canonical[1, 2, 3, 4, 0]
    assert set(result.data[placement.indices(0, frames[0] == frames[0, 1, 2, 3])]) == {frames[0, 1, 2, 3]}


TRANSFORMS = {
    "scale": (0.5, -2),
    "translate": (7, -3),
    "rotate": 30,
    "shear": [0.4],
    "affine": [[1, 0.2, 5], [0, 1, 6], [0, 0, 1]],
    "units": ("um", "um"),
}


def test_results_copy_every_transform_and_follow_their_source(app, blocks):
    app.segment(blocks, **TRANSFORMS)
    source = app.viewer.layers["image"]
    for name in ("scale", "translate", "rotate", "shear"):
        assert_allclose(getattr(app.layer, name), getattr(source, name))
    assert_allclose(app.layer.affine.affine_matrix, source.affine.affine_matrix)
    assert app.layer.units == source.units
    source.translate, source.scale = (100, 200), (3, 3)
    assert_allclose(app.layer.data_to_world((9, 11)), source.data_to_world((9, 11)))
    source.units = ("mm", "mm")
    assert app.layer.units == source.units


def test_a_coarse_pixel_lies_at_the_middle_of_those_it_stands_for():
    pyramid = Image([np.zeros((64, 96)), np.zeros((16, 24))], multiscale=True, **TRANSFORMS)
    result = placed(Selection((pyramid,), "YX", level=1), np.zeros((1, 16, 24), np.int32))
    assert_allclose(result.data_to_world((2, 3)), pyramid.data_to_world((9.5, 13.5)))
    lazy = Image(da.zeros((600, 601)), **TRANSFORMS)
    result = placed(Selection((lazy,), "YX", level=1), np.zeros((1, 300, 301), np.int32))
    assert_allclose(result.data_to_world((2, 3)), lazy.data_to_world((4, 6)))


def test_spacing_is_in_one_unit():
    layer = Image(np.zeros((4, 20, 30)), scale=(2, 250, 250), units=("um", "nm", "nm"))
    assert Selection((layer,), "ZYX").spacing == (2000, 250, 250)


def test_a_volume_is_segmented_with_its_voxel_size(app, photo):
    volume = np.stack([np.roll(photo[:50, :60, 0], shift, 1) for shift in range(6)])
    app.segment(volume, scale=(3, 1, 1))
    assert_array_equal(app.layer.data, ts.segment(volume, channel_axis=None, spacing=(3, 1, 1)))
    app.viewer.dims.ndisplay = 3
    app.set(tau=0.2)
    assert_array_equal(app.layer.data, ts.segment(volume, channel_axis=None, spacing=(3, 1, 1), tau=0.2))


def test_a_time_series_gives_the_current_frame_or_all(app, blocks):
    series = np.stack([blocks, blocks[::-1], blocks[:, ::-1] * (blocks[:, ::-1] > 100)])
    app.viewer.add_image(series, name="image", scale=(10, 1, 1))
    app.widget.source.axes.setCurrentText("TYX")
    app.viewer.dims.set_current_step(0, 1)
    app.segment()
    assert_array_equal(app.layer.data, [ts.segment(series[1])])
    assert app.layer.translate[0] == 10
    assert "5 segments at t=1" in app.widget.status.text()

    app.widget.source.frames.setCurrentText("all")
    app.segment()
    assert_array_equal(app.layer.data, [ts.segment(frame) for frame in series])
    assert list(app.layer.features["frame"]) == [0] * 5 + [1] * 5 + [2] * 4
    app.viewer.dims.set_current_step(0, 2)
    app.wait()
    assert app.widget.sliders.count.value == 4
    app.viewer.dims.set_current_step(0, 1)
    app.layer.opacity = 1
    assert app.drawn_at((1, 10, 10)) == pytest.approx(255 * app.layer.get_color(app.layer.data[1, 10, 10])[:3], abs=1)
    assert "mean_0: 130" in app.layer.get_status((1, 10, 10))["coordinates"]
    app.layer.selected_label = int(app.layer.data[1, 10, 10])
    app.press("Merge")
    assert [len(np.unique(frame)) for frame in app.layer.data] == [5, 4, 4]


@pytest.mark.parametrize("method", ["modes", "peaks"])
def test_ticked_layers_are_channels_and_a_mask_is_that_of_the_api(app, photo, method):
    mask = np.zeros(photo.shape[:2], np.uint8)
    mask[20:100, 30:] = 3
    app.viewer.add_image(photo, channel_axis=-1, name=["a", "b", "c"])
    app.viewer.add_labels(mask, name="mask")
    app.widget.source.channels.boxes[1].click()
    app.widget.source.mask.setCurrentText("mask")
    app.segment(method=method)
    assert_array_equal(app.layer.data, ts.segment(photo[..., [0, 2]], mask=mask > 0, method=method))


def test_a_layer_is_measured_without_being_segmented(app, photo):
    app.viewer.add_image(photo, channel_axis=-1, name=["DAPI", "actin", "GFP"])
    app.widget.source.measured.boxes[1].click()
    app.segment()
    labels = ts.segment(photo[..., 0])
    assert_array_equal(app.layer.data, labels)
    table = app.widget.bench.segmentation.table(labels[None])
    assert [name for name in table if name.startswith("mean")] == ["mean_0", "mean_GFP"]
    assert_allclose(table["mean_GFP"], ts.region_table(labels, photo)["mean_2"])


def test_a_mask_may_lack_axes_and_be_finer_than_the_level():
    viewer, mask = ViewerModel(), np.zeros((8, 12), np.uint8)
    mask[2:6, 4:] = 1
    viewer.add_image([np.zeros((3, 2, 8, 12)), np.zeros((3, 2, 4, 6))], multiscale=True, name="image")
    viewer.add_labels(mask, name="mask")
    viewer.add_labels(mask[1:], name="short")
    picture = read_layers(viewer, ["image"], axes="TCYX", level=1, mask="mask")
    assert_array_equal(picture.mask, [mask[::2, ::2] > 0] * 3)
    with pytest.raises(ValueError, match=r"mask short has the shape \(7, 12\)"):
        read_layers(viewer, ["image"], axes="TCYX", mask="short")


@pytest.mark.parametrize("axes", ["YX", "ZZX", "TZX", "QYX"])
def test_wrong_axes_are_refused(axes):
    with pytest.raises(ValueError, match="each of the 3 axes"):
        Selection((Image(np.zeros((4, 20, 30))),), axes)


def test_a_pyramid_opens_on_a_level_that_is_cheap_to_load(app, blocks):
    reads = []
    huge = counted(da.zeros((60_000, 80_000), dtype=np.uint8, chunks=4000), reads)
    app.segment([huge, da.from_array(blocks)], multiscale=True, contrast_limits=(0, 255), visible=False)
    assert app.widget.source.level.currentText() == "1: 60 x 80"
    assert_array_equal(app.layer.data, ts.segment(blocks))
    assert reads == []


def test_a_huge_lazy_layer_is_read_only_with_consent(app, blocks, monkeypatch):
    monkeypatch.setattr("tomato_seg.napari_plugin.selection.HUGE", 1000)
    reads = []
    app.viewer.add_image(counted(da.from_array(blocks), reads), contrast_limits=(0, 255), visible=False)
    reads.clear()
    app.segment()
    (message,) = app.errors()
    assert "is not in memory" in message
    assert reads == []
    app.widget.source.load.click()
    app.segment()
    assert_array_equal(app.layer.data, ts.segment(blocks))


def test_more_than_the_memory_is_refused_before_any_read():
    layer = Image(da.zeros((5000, 2000, 2000), dtype=np.uint8, chunks=(1, 2000, 2000)), contrast_limits=(0, 1))
    with pytest.raises(MemoryError, match="GB of memory"):
        Selection((layer,), "ZYX").check_memory()
