"""One image from many files."""

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import tomato_seg as ts
from tomato_seg.files.decode import decode_picture
from tomato_seg.files.read import open_image

PLANES = np.random.default_rng(0).integers(1, 4096, (3, 2, 20, 30), np.uint16)


@pytest.fixture(params=["tif", "png", "npy"])
def files(request, tmp_path):
    paths = [[tmp_path / f"z{z}c{c}.{request.param}" for c in range(2)] for z in range(3)]
    for (z, c), path in np.ndenumerate(paths):
        np.save(path, PLANES[z, c]) if request.param == "npy" else Image.fromarray(PLANES[z, c]).save(path)
    return paths


def test_the_levels_of_a_list_are_the_first_axes(files, read):
    assert_array_equal(read(files, axes="ZCYX").data, np.moveaxis(PLANES, 1, -1), strict=True)
    assert_array_equal(read(files, axes="TC", channels=[1]).data, PLANES[:, 1])
    assert read(files, axes="tzyx").is_series
    assert read(files[0], axes="CYX").color_space == "raw"
    assert read(files[0][:1]).shape == read(files[0][:1], axes="CYX").data.shape == (20, 30)


def test_grey_files_are_a_volume_and_photographs_a_series(tmp_path, files, rgb, read):
    assert (read(files[0]).shape, read(files[0]).is_series) == ((2, 20, 30), False)
    exif = Image.Exif()
    exif[274] = 3
    Image.fromarray(rgb[::-1, ::-1]).save(tmp_path / "a.png", exif=exif)
    Image.fromarray(np.dstack([rgb, rgb[..., 0] // 128 * 255])).save(tmp_path / "b.png")
    for axes in (None, "TYX", "TYXC"):
        picture = read([tmp_path / "a.png", tmp_path / "b.png"], axes=axes)
        assert_array_equal(picture.data, [rgb, rgb])
        assert_array_equal(picture.mask, [rgb[..., 0] > 0, rgb[..., 0] > 127])
        assert (picture.is_series, picture.color_space) == (True, "rgb")


def test_stacks_keep_their_voxel_size_and_names(tmp_path):
    paths = [tmp_path / f"{name}.ome.tif" for name in ("DAPI", "GFP")]
    for path, stack in zip(paths, PLANES.swapaxes(0, 1), strict=True):
        notes = {"axes": "ZYX", "PhysicalSizeZ": 2, "PhysicalSizeX": 0.5, "Channel": {"Name": path.name[:-8]}}
        tifffile.imwrite(path, stack, photometric="minisblack", metadata=notes)
    with open_image(paths, along="C") as stored:
        picture = decode_picture(stored)
    assert_array_equal(picture.data, np.moveaxis(PLANES, 1, -1))
    assert (picture.spacing, picture.unit, picture.channel_names) == ((2, 0.5, 0.5), "µm", ("DAPI", "GFP"))
    with pytest.raises(ValueError, match="each file has the axes ZYX"):
        ts.read_image(paths, axes="Z")


def test_a_missing_misshapen_or_damaged_file_is_named(tmp_path, files):
    tifffile.imwrite(tmp_path / "narrow.tif", PLANES[0, 0, :, 1:])
    tifffile.imwrite(tmp_path / "float.tif", PLANES[0, 0] / 4096)
    (tmp_path / "cut").write_bytes(files[0][0].read_bytes()[:-100])
    for name, cause in {
        "narrow.tif": r" has the shape \(20, 29\)",
        "float.tif": " has the type",
        "cut": ".*truncated",
    }.items():
        with pytest.raises(ValueError, match=name + cause):
            ts.read_image([*files[0], tmp_path / name])
    with pytest.raises(FileNotFoundError, match="absent"):
        ts.read_image([*files[0], tmp_path / "absent"])
    with pytest.raises(ValueError, match=r"missing: the list with \S*z1c0"):
        ts.read_image([files[0], files[1][:1]], axes="ZCYX")
    for wrong, cause in ([], "empty"), (files, "axes must"), ([files[0][0], None], "file name"):
        with pytest.raises(ValueError, match=cause):
            ts.read_image(wrong)


def test_the_bands_of_a_scene_share_its_grid_and_bring_their_gaps(tmp_path, read):
    def band(name, values, east=0):
        place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, east, 0, -10, 0), "nodata": 0}
        with rasterio.open(tmp_path / name, "w", "GTiff", 30, 20, 1, dtype=values.dtype, **place) as file:
            file.write(values, 1)
        return tmp_path / name

    holes = PLANES[0, 1] > 999
    paths = [band("red", PLANES[0, 0]), band("height", PLANES[0, 1] * holes / 2)]
    picture = read(paths, axes="CYX")
    assert_array_equal(picture.data[..., 1], PLANES[0, 1] * holes / 2)
    assert_array_equal(picture.mask, holes)
    assert picture.georeference.crs == "EPSG:32633"
    assert read(paths, axes="CYX", channels=[0]).mask is None
    with pytest.raises(ValueError, match="far is on another grid"):
        ts.read_image([paths[0], band("far", PLANES[0, 0], 20)], axes="CYX")


def test_a_channel_that_was_exported_in_its_display_colour_is_one_channel(read):
    planes = np.random.default_rng(0).integers(0, 256, (3, 20, 30), np.uint8)
    tifffile.imwrite("blue.tif", planes[0, ..., None] * np.uint8([0, 0, 1]))
    tifffile.imwrite(
        "orange.tif", planes[1], photometric="palette", colormap=np.outer([257, 128, 0], range(256)).astype("u2")
    )
    tifffile.imwrite("grey.tif", planes[2])
    picture = read(["blue.tif", "orange.tif", "grey.tif"], axes="C")
    assert_array_equal(picture.data, np.moveaxis(planes, 0, -1), strict=True)
    assert picture.color_space == "raw"


def test_a_photograph_among_channels_is_not_taken_for_a_tinted_one(read, photo):
    Image.fromarray(photo).save("colour.png")
    Image.fromarray(photo[..., 0]).convert("RGB").save("infrared.png")
    picture = read(["colour.png", "infrared.png"], axes="C")
    assert_array_equal(picture.data, photo[..., [0, 1, 2, 0, 0, 0]])


def test_files_of_one_slice_give_the_step_between_the_slices(read):
    for name in ("z1.tif", "z2.tif"):
        tifffile.imwrite(name, PLANES[0, 0], imagej=True, resolution=(4, 4), metadata={"unit": "um", "spacing": 1.5})
    assert read(["z1.tif", "z2.tif"]).spacing == (1.5, 0.25, 0.25)
