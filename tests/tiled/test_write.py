import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal
from rasterio import Affine

import tomato_seg as ts
from tomato_seg.files.georeference import Georeference
from tomato_seg.files.zarr_input import ome_notes
from tomato_seg.tiled import write_zarr

LABELS = np.random.default_rng(0).integers(0, 10**6, (61, 75), np.int32).repeat(9, 0).repeat(9, 1)
LAZY = da.from_array(LABELS, (200, 130))


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setitem(write_zarr.ZARR_CHUNKS, False, {"Y": 128, "X": 128})


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_new_labels_are_a_pyramid_that_lies_on_the_input(tmp_path, ome_zarr):
    image = ome_zarr(tmp_path / "a.zarr", LABELS.astype(np.uint8), "yx", scale=[0.5, 0.5], origin=[100.0, -20.0])
    ts.write_tiled(tmp_path / "l.zarr", LAZY, like=ts.read_lazily(image))
    group = zarr.open_group(tmp_path / "l.zarr", mode="r")
    [multiscale] = group.attrs["multiscales"]
    assert "image-label" in group.attrs
    assert multiscale["axes"] == [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    assert len(multiscale["datasets"]) == 3
    for step, level in zip((1, 2, 4), multiscale["datasets"], strict=True):
        assert_array_equal(group[level["path"]], LABELS[::step, ::step])
        assert level["coordinateTransformations"] == [
            {"type": "scale", "scale": [step / 2, step / 2]},
            {"type": "translation", "translation": [100, -20]},
        ]


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_labels_join_an_image_and_its_other_labels_unharmed(tmp_path, ome_zarr, zarr_format):
    image = ome_zarr(tmp_path / "a.zarr", np.ones((1, 2, 1, *LABELS.shape), np.uint8), "tczyx", zarr_format)
    ts.write_tiled(image / "labels/by hand", LAZY // 2)
    before = contents(image)
    ts.write_tiled(image, LAZY)
    after = contents(image)
    assert {name for name in before if before[name] != after[name]} <= {"labels/.zattrs", "labels/zarr.json"}
    assert ome_notes(image / "labels")["labels"] == ["by hand", "segments"]

    zarr.consolidate_metadata(image)
    ts.write_tiled(image / "labels/third", LAZY)
    third = zarr.open_group(image, mode="r")["labels/third"]
    assert third.metadata.zarr_format == zarr_format
    assert_array_equal(third["1"], LABELS[None, None, ::2, ::2])
    ours, theirs = (ome_notes(path)["multiscales"][0] for path in (image / "labels/third", image))
    assert ours["axes"] == [axis for axis in theirs["axes"] if axis["name"] != "c"]
    assert ours["datasets"][1]["coordinateTransformations"] == [{"type": "scale", "scale": [1, 1, 2, 2]}]


def test_only_labels_are_ever_replaced_and_only_on_request(tmp_path, ome_zarr):
    ome_zarr(tmp_path / "other.zarr", np.ones((9, 9), np.uint8), "yx")
    zarr.create_array(tmp_path / "array.zarr", data=LABELS)
    (tmp_path / "folder.zarr").mkdir()
    (tmp_path / "folder.zarr/notes.txt").write_text("mine")
    ts.write_tiled(tmp_path / "l.zarr", LAZY)
    before = contents(tmp_path)
    for name, cause in {"other": "another shape", "array": "no OME-Zarr image", "folder": "not a label image"}.items():
        with pytest.raises((ValueError, FileExistsError), match=cause):
            ts.write_tiled(tmp_path / f"{name}.zarr", LAZY, overwrite=True)
    with pytest.raises(FileExistsError, match="overwrite"):
        ts.write_tiled(tmp_path / "l.zarr", LAZY + 1)
    with pytest.raises(ZeroDivisionError):
        ts.write_tiled(tmp_path / "l.zarr", LAZY + 1, overwrite=True, progress=lambda share: 1 / (share < 0.5))
    assert contents(tmp_path) == before
    ts.write_tiled(tmp_path / "l.zarr", LAZY + 1, overwrite=True)
    assert_array_equal(ts.read_image(tmp_path / "l.zarr").data, LABELS + 1)
    assert not list(tmp_path.glob(".*"))


def test_ids_beyond_32_bits_do_not_wrap(tmp_path):
    huge = LAZY.astype(np.int64) << 20
    ts.write_tiled(tmp_path / "l.tif", huge)
    ts.write_tiled(tmp_path / "l.zarr", huge)
    assert_array_equal(tifffile.imread(tmp_path / "l.tif"), LABELS.astype(np.int64) << 20)
    assert_array_equal(zarr.open_array(tmp_path / "l.zarr/0"), LABELS.astype(np.int64) << 20)


@pytest.mark.parametrize("name", ["l.tif", "l.zarr"])
def test_big_endian_labels_keep_their_values(tmp_path, name):
    ts.write_tiled(tmp_path / name, LAZY.astype(">i4"))
    assert_array_equal(ts.read_image(tmp_path / name).data, LABELS)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_plate_lists_the_new_labels_of_a_well(tmp_path, ome_zarr):
    zarr.open_group(tmp_path / "plate.zarr", mode="w").create_group("A/1")
    field = ome_zarr(tmp_path / "plate.zarr/A/1/0", LABELS.astype(np.uint8), "yx", 3)
    zarr.consolidate_metadata(tmp_path / "plate.zarr")
    ts.write_tiled(field, LAZY)
    assert_array_equal(zarr.open_consolidated(tmp_path / "plate.zarr")["A/1/0/labels/segments/0"], LABELS)


def test_labels_that_do_not_fit_their_map_or_have_no_known_shape_are_refused(tmp_path):
    scene = ts.Picture(LABELS, georeference=Georeference(Affine.scale(10, -10)))
    for labels, like, cause in [
        (LAZY[100:], scene, "wrong place"),
        (LAZY, LABELS, "must be a Picture"),
        (LAZY[LAZY[:, 0] > 0], None, "compute_chunk_sizes"),
    ]:
        with pytest.raises(ValueError, match=cause):
            ts.write_tiled(tmp_path / "l.tif", labels, like=like)
    assert not list(tmp_path.iterdir())


def test_labels_go_to_one_of_several_scenes_only_if_it_is_named(tmp_path, ome_zarr):
    zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2).attrs["bioformats2raw.layout"] = 3
    ome_zarr(tmp_path / "a.zarr/0", LABELS.astype(np.uint8), "yx")
    ome_zarr(tmp_path / "a.zarr/1", LABELS.astype(np.uint8), "yx")
    with pytest.raises(ValueError, match="several images"):
        ts.write_tiled(tmp_path / "a.zarr", LAZY)
    ts.write_tiled(tmp_path / "a.zarr/1", LAZY)
    assert list(tmp_path.rglob("segments")) == [tmp_path / "a.zarr/1/labels/segments"]
