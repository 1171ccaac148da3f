"""Windows of a file against the whole of it, and OME-Zarr input."""

import pickle

import dask.array as da
import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image, TiffImagePlugin

import tomato_seg as ts
from tomato_seg.files import masks
from tomato_seg.files.windows import Windows

RNG = np.random.default_rng(0)
RGB = RNG.integers(0, 256, (70, 90, 3), np.uint8)
STACK = RNG.integers(0, 4096, (2, 5, 2, 40, 50), np.uint16)


def assert_windows_match(path, **options):
    whole, lazy = ts.read_image(path, **options), ts.read_lazily(path, **options)
    assert isinstance(lazy.data, Windows)
    assert (lazy.data.shape, lazy.data.dtype) == (whole.data.shape, whole.data.dtype)
    assert (lazy.spacing, lazy.color_space, lazy.channel_axis) == (whole.spacing, whole.color_space, whole.channel_axis)
    data, rng = pickle.loads(pickle.dumps(lazy.data)), np.random.default_rng(1)
    for _ in range(8):
        slices = tuple(slice(*np.sort(rng.choice(size + 1, 2, replace=False))) for size in whole.shape)
        window = data[slices]
        assert_array_equal(np.ma.getdata(window), whole.data[slices])
        missing = np.ma.getmaskarray(window)[..., 0] if whole.channel_axis == -1 else np.ma.getmaskarray(window)
        assert_array_equal(missing, False if whole.mask is None else ~whole.mask[slices])
    return whole


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (RGB, {}),
        (RGB, {"tile": (16, 32), "compression": "zlib", "predictor": True, "bigtiff": True}),
        (RGB, {"tile": (32, 32), "compression": "jpeg"}),
        (RGB, {"rowsperstrip": 8, "compression": "lzw"}),
        (RGB.transpose(2, 0, 1), {"tile": (16, 16), "planarconfig": "separate", "photometric": "rgb"}),
        (np.dstack([RGB, RGB[..., 0] // 128 * 255]), {"tile": (16, 16), "extrasamples": ["unassalpha"]}),
        (RGB[..., 0] > 99, {"rowsperstrip": 9}),
        (STACK, {"imagej": True, "byteorder": ">", "metadata": {"axes": "TZCYX", "spacing": 2.0}}),
        (STACK, {"ome": True, "tile": (16, 16), "compression": "zstd", "metadata": {"axes": "TZCYX"}}),
        (STACK[0, :, 0], {"tile": (2, 16, 16), "volumetric": True, "photometric": "minisblack"}),
        *[(RGB, {"tile": (16, 16), "extratags": [(274, "H", 1, turn, True)]}) for turn in range(2, 9)],
    ],
)
def test_windows_of_a_tiff_are_those_of_the_whole(tmp_path, array, options):
    tifffile.imwrite(tmp_path / "a.tif", array, **options)
    assert_windows_match(tmp_path / "a.tif")


def test_a_pyramidal_slide_is_read_at_full_size(tmp_path):
    with tifffile.TiffWriter(tmp_path / "slide.tif", bigtiff=True) as tiff:
        tiff.write(RGB, tile=(32, 32), subifds=1, compression="zlib")
        tiff.write(RGB[::2, ::2], tile=(32, 32), subfiletype=1, compression="zlib")
    assert_array_equal(assert_windows_match(tmp_path / "slide.tif", channels=[2, 0]).data, RGB[..., [2, 0]])


@pytest.mark.parametrize("kind", ["sparse", "internal mask", "mask file"])
def test_windows_of_a_geotiff_keep_its_gaps(tmp_path, kind):
    profile = {"width": 90, "height": 70, "count": 1, "dtype": "float32", "crs": "EPSG:32633", "tiled": True}
    profile |= {"blockxsize": 16, "blockysize": 16, "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)}
    profile |= {"nodata": -9999, "sparse_ok": True} if kind == "sparse" else {}
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=kind == "internal mask"),
        rasterio.open(tmp_path / "a.tif", "w", **profile) as file,
    ):
        file.write(RGB[:32, :48, 0].astype(np.float32), 1, window=((0, 32), (0, 48)))
        if kind != "sparse":
            file.write_mask(RGB[..., 1] > 50)
    assert not assert_windows_match(tmp_path / "a.tif").mask.all()


@pytest.mark.parametrize("order", ["C", "F"])
def test_windows_of_an_npy_file(tmp_path, order):
    np.save(tmp_path / "a.npy", np.asarray(RGB, order=order))
    assert_windows_match(tmp_path / "a.npy")


@pytest.mark.parametrize(
    "key", [5, np.s_[..., -1], np.s_[3::7, :80:9], np.s_[::200, ..., ::2], np.s_[np.int64(2), 3, 1], np.s_[9:2], ...]
)
def test_numbers_and_steps_index_a_file_as_they_do_an_array(monkeypatch, key):
    monkeypatch.setattr("tomato_seg.files.windows.SAMPLED_AT_ONCE", 500)
    array = np.ma.masked_less(RGB, 3)
    taken = Windows(array.shape, array.dtype, array.__getitem__)[key]
    assert np.shape(taken) == np.shape(array[key])
    assert_array_equal(np.ma.filled(taken, 0), np.ma.filled(array[key], 0))


def test_a_thumbnail_is_read_a_part_at_a_time(monkeypatch):
    monkeypatch.setattr("tomato_seg.files.windows.SAMPLED_AT_ONCE", 500)
    sizes = []
    Windows(RGB.shape, RGB.dtype, lambda slices: sizes.append(RGB[slices].size) or RGB[slices])[::4, ::4]
    assert max(sizes) <= 500


@pytest.mark.parametrize("key", [70, np.s_[::-1], [1, 2], None, np.s_[0, 0, 0, 0], RGB[:, 0, 0] > 9])
def test_other_indices_are_refused(key):
    with pytest.raises(IndexError):
        Windows(RGB.shape, RGB.dtype, RGB.__getitem__)[key]


def test_dask_can_pick_a_band_of_a_file(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RGB, tile=(16, 16))
    assert_array_equal(da.from_array(ts.read_lazily(tmp_path / "a.tif").data, 32)[::2, :, 1], RGB[::2, :, 1])


def test_each_page_is_decoded_with_its_own_jpeg_tables(tmp_path):
    pages = [Image.fromarray(RGB[..., band]) for band in range(2)]
    with TiffImagePlugin.AppendingTiffWriter(tmp_path / "a.tif", new=True) as file:
        for page, quality in zip(pages, (30, 95), strict=True):
            page.save(file, "tiff", compression="jpeg", quality=quality)
            file.newFrame()
    assert np.abs(assert_windows_match(tmp_path / "a.tif").data[1] - RGB[..., 1].astype(int)).mean() < 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("side", [3, 70])
def test_a_fourth_band_that_is_tagged_as_alpha_is_doubted_if_it_looks_like_data(tmp_path, planar, side):
    def write(fourth):
        bands = np.dstack([RGB, fourth])[:side]
        layout = {"planarconfig": "separate" if planar else "contig", "photometric": "rgb", "tile": (16, 16)}
        tifffile.imwrite(tmp_path / "a.tif", bands.transpose(2, 0, 1) if planar else bands, **layout)
        return tmp_path / "a.tif"

    ts.read_lazily(write(RGB[..., 0] // 128 * 255))
    infrared = write(RGB[..., 0] * (np.arange(90) > 30))  # Its corner has no data.
    with pytest.warns(UserWarning, match="looks like data"):
        ts.read_lazily(infrared)
    assert ts.read_lazily(infrared, channels=range(4)).data.shape[-1] == 4


def test_other_formats_are_read_whole(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    assert_array_equal(ts.read_lazily(tmp_path / "a.png").data, RGB)


def test_a_damaged_tile_is_blamed_on_the_file(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RGB, tile=(16, 16), compression="zlib")
    content = (tmp_path / "a.tif").read_bytes()
    (tmp_path / "a.tif").write_bytes(content[:-300] + bytes(300))
    with pytest.raises(ValueError, match="truncated or damaged"):
        ts.read_lazily(tmp_path / "a.tif").data[60:, 70:]


def test_a_large_mask_stays_in_its_file(tmp_path, monkeypatch):
    monkeypatch.setattr(masks, "TRIFLE", 0)
    tifffile.imwrite(tmp_path / "mask.tif", RGB[..., 0] > 99, tile=(16, 16))
    mask = masks.read_mask_lazily(tmp_path / "mask.tif")
    assert isinstance(mask, Windows)
    assert_array_equal(mask, RGB[..., 0] > 99)
    assert_array_equal(mask.repeated((3, 70, 90))[1:, 5:9], [RGB[5:9, :, 0] > 99] * 2)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_ome_zarr_gives_its_axes_and_voxel_size(tmp_path, ome_zarr, zarr_format):
    path = ome_zarr(tmp_path / "a.zarr", STACK[:1].swapaxes(1, 2), "tczyx", zarr_format, scale=[1, 1, 2, 0.5, 0.5])
    picture = assert_windows_match(path)
    assert_array_equal(picture.data, np.moveaxis(STACK[0], 1, -1))
    assert (picture.spacing, picture.unit, picture.is_series) == ((2, 0.5, 0.5), "µm", False)


@pytest.mark.parametrize(
    ("tints", "color_space"), [(None, "rgb"), ("FF0000 00ff00 0000FF", "rgb"), ("0000FF 00FF00 FF00FF", "raw")]
)
def test_three_channels_of_ome_zarr_are_colours_unless_tinted_as_stains(tmp_path, ome_zarr, tints, color_space):
    notes = {"omero": {"channels": [{"color": tint} for tint in tints.split()]}} if tints else {}
    path = ome_zarr(tmp_path / "a.zarr", RGB.transpose(2, 0, 1), "cyx", **notes)
    assert assert_windows_match(path).color_space == color_space


def test_scene_picks_a_series_of_bioformats2raw(tmp_path, ome_zarr):
    zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2).attrs["bioformats2raw.layout"] = 3
    for scene in range(2):
        ome_zarr(tmp_path / "a.zarr" / str(scene), RGB[..., scene], "yx")
    assert_array_equal(ts.read_image(tmp_path / "a.zarr", scene=1).data, RGB[..., 1])


def test_a_bare_zarr_array_is_read_and_a_bare_group_is_explained(tmp_path):
    zarr.open_group(tmp_path / "a.zarr", mode="w").create_array("pixels", data=RGB, chunks=(20, 20, 3))
    assert_array_equal(assert_windows_match(tmp_path / "a.zarr/pixels").data, RGB)
    with pytest.raises(ValueError, match="name an image or array inside it"):
        ts.read_image(tmp_path / "a.zarr")


def test_a_lazy_picture_keeps_its_gaps_when_it_is_segmented_in_memory(tmp_path, photo):
    values = photo[..., 1].astype(np.int16)
    values[20:60, 30:90] = -9999
    tifffile.imwrite(path := tmp_path / "dem.tif", values, tile=(32, 32), extratags=[(42113, "s", 0, "-9999")])
    labels = ts.segment(ts.read_lazily(path))
    assert not labels[20:60, 30:90].any()
    assert np.array_equal(labels, ts.segment(ts.read_image(path)))
