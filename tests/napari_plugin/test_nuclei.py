"""A microscopist's way: drop a file, find nuclei, mend one, grow cells, and save them."""

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_array_equal
from scipy import ndimage

import tomato_seg as ts
from scripts.benchmark_peaks import nuclei
from tomato_seg.napari_plugin import reader


@pytest.fixture
def stained(tmp_path):
    dapi = (1000 * nuclei((96, 128), noise=0.3)[0] + 2000).astype(np.uint16)
    metadata = {"axes": "CYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "Channel": {"Name": ["DAPI", "actin"]}}
    tifffile.imwrite(tmp_path / "well.ome.tif", np.stack([dapi, ndimage.gaussian_filter(dapi, 5)]), metadata=metadata)
    return str(tmp_path / "well.ome.tif")


def test_a_dropped_file_keeps_its_channels_and_its_pixel_size_down_to_the_saved_cells(app, stained, tmp_path):
    layers, picture = app.viewer.open(stained, plugin="tomato-seg"), ts.read_image(stained)
    assert [(layer.name, *layer.scale) for layer in layers] == [("DAPI", 0.5, 0.5), ("actin", 0.5, 0.5)]
    app.widget.options.fields["object_size"].setText("10um")
    app.segment(method="peaks")
    found = ts.segment(picture.data[..., 0], method="peaks", object_size=20)
    assert_array_equal(app.layer.data, found)
    assert app.layer.contour == 1
    app.save("Save labels", tmp_path / "nuclei")
    saved = ts.read_image(tmp_path / "nuclei.tif")
    assert_array_equal(saved.data, found)
    assert (saved.spacing, saved.unit) == ((0.5, 0.5), "µm")

    cells = app.widget.cells
    cells.grow.click()
    assert "choose a stain" in app.errors()[0]
    cells.distance.setText("4")
    for stain, expected in {"none": None, "actin": picture.data[..., 1]}.items():
        cells.stain.setCurrentText(stain)
        cells.grow.click()
        app.wait()
        app.save("Save labels", tmp_path / f"{stain}.ome.tif")
        assert_array_equal(ts.read_image(tmp_path / f"{stain}.ome.tif").data, ts.grow(found, expected, max_distance=4))
    app.viewer.layers.selection.active = app.viewer.layers[-2]  # The newer cells have hidden these.
    app.save("Save labels", tmp_path / "former.tif")
    assert_array_equal(ts.read_labels(tmp_path / "former.tif"), ts.grow(found, max_distance=4))


def test_sureness_is_offered_only_where_there_are_scores(app, stained):
    app.viewer.open(stained, plugin="tomato-seg")
    app.segment(method="peaks")
    every, score = app.layer.data.max(), round(np.median(app.layer.features["score"]), 3)
    app.set(min_score=score)
    assert_array_equal(app.layer.data, app.tree.cut(min_score=score))
    assert 0 < app.layer.data.max() < every
    app.segment(method="modes")
    assert not app.widget.sliders.min_score.isVisible()
    assert not app.widget.cells.isVisible()
    assert app.layer.contour == 0


def test_the_diagram_folds_away(app, blocks):
    app.segment(blocks)
    for is_open in (False, True):
        app.widget.diagram.click()
        assert app.widget.plot.isVisible() == is_open


def test_a_drawn_line_splits_one_segment_and_undo_takes_it_back(app, blocks):
    app.segment(blocks)
    cut = app.layer.data.copy()
    app.press("Split by line")
    app.drag([(33, 65), (45, 65), (57, 65)])
    expected = cut.copy()
    expected[35:55, 66:75] = cut.max() + 1
    assert_array_equal(app.layer.data, expected)
    app.layer.undo()
    app.drag([(33, 65), (45, 65), (57, 65)])  # This pans, since the button has come up again.
    assert_array_equal(app.layer.data, cut)


def test_a_cut_that_arrives_while_a_line_is_drawn_is_left_whole(app, blocks):
    app.segment(blocks)
    layer, cut = app.layer, app.layer.data.copy()

    def cut_again():
        assert_array_equal(layer.data, cut)
        app.set(count=2)

    app.press("Split by line")
    app.drag([(45, 30), (45, 45), (45, 50)], meanwhile=cut_again)
    assert "no two parts" in app.errors()[0]
    assert app.layer is layer
    assert_array_equal(layer.data, app.tree.cut(n_segments=2))


def test_a_map_keeps_its_gaps_and_its_position(app, blocks, tmp_path):
    place = {"crs": "EPSG:32631", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)}
    with rasterio.open(tmp_path / "map.tif", "w", "GTiff", 80, 60, 1, dtype="uint8", nodata=0, **place) as file:
        file.write(blocks, 1)
    app.viewer.open(str(tmp_path / "map.tif"), plugin="tomato-seg")
    app.segment()
    app.save("Save labels", tmp_path / "labels.tif")
    with rasterio.open(tmp_path / "labels.tif") as file:
        assert (file.crs, file.transform) == tuple(place.values())
        assert_array_equal(file.read(1) > 0, blocks > 0)


def test_a_large_file_stays_on_the_disk(stained, monkeypatch):
    monkeypatch.setattr(reader, "LARGE", 100)
    (dapi, *_), (actin, *_) = reader.read(stained)
    assert not isinstance(dapi, np.ndarray)
    assert_array_equal(np.stack([dapi.compute(), actin.compute()]), tifffile.imread(stained))
