import struct
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

import tomato_seg as ts


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.fixture
def saved(path):
    def save_and_read(array, **options):
        tifffile.imwrite(path, array, **options)
        return ts.read_image(path)

    return save_and_read


def noise(*shape, dtype=np.uint16):
    return np.random.default_rng(1).integers(1, 200, shape).astype(dtype)


@pytest.mark.parametrize(
    "options", [{}, {"tile": (16, 16)}, {"compression": "lzw"}, {"byteorder": ">", "bigtiff": True}]
)
def test_planar_and_interleaved_rgb_are_the_same_picture(saved, rgb, options):
    deep = rgb.astype(np.uint16) * 200
    assert_array_equal(saved(deep, photometric="rgb", **options).data, deep)
    planar = saved(np.moveaxis(deep, -1, 0), photometric="rgb", planarconfig="separate", **options)
    assert_array_equal(planar.data, deep)
    assert planar.color_space == "rgb"


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_turns_pixels_and_spacing(saved, rgb, orientation):
    picture = saved(rgb, extratags=[(274, "H", 1, orientation)], resolution=(10, 20), resolutionunit="centimeter")
    reference = Image.fromarray(rgb)
    reference.getexif()[274] = orientation
    assert_array_equal(picture.data, ImageOps.exif_transpose(reference))
    assert (picture.spacing, picture.unit) == ((0.1, 0.05) if orientation > 4 else (0.05, 0.1), "cm")


def test_a_placeholder_resolution_is_no_voxel_size(saved, rgb):
    assert saved(rgb, resolution=(72, 72), resolutionunit="inch").spacing is None


@pytest.mark.parametrize(("dtype", "white"), [(bool, 255), (np.uint8, 255), (np.uint16, 65535)])
def test_min_is_white_is_inverted(saved, dtype, white):
    assert saved(np.array([[0, white]]).astype(dtype), photometric="miniswhite").data.tolist() == [[white, 0]]


def test_packed_12_bit_colour_states_its_range(saved, rgb):
    picture = saved(rgb.astype(np.uint16), photometric="rgb", bitspersample=12)
    assert_array_equal(picture.data, rgb)
    assert picture.value_range == (0, 4095)


@pytest.mark.parametrize("mode", ["P", "CMYK", "YCbCr", "1", "LA"])
def test_colour_models_match_pillow(path, rgb, mode):
    image = Image.fromarray(rgb).convert(mode)
    image.save(path)
    expected = image.convert("L" if mode in ("1", "LA") else "RGB")
    assert_allclose(ts.read_image(path).data, np.asarray(expected, int), atol=1)


def test_lab_comes_back_as_the_rgb_it_was_made_from(path):
    rgb = np.array([[[200, 80, 60], [70, 150, 90], [90, 90, 190], [128, 128, 128]]], np.uint8)
    Image.fromarray(rgb).convert("LAB").save(path)
    assert_allclose(ts.read_image(path).data, rgb.astype(int), atol=3)


def test_jpeg_compression_is_not_converted_twice(saved):
    flat = np.full((16, 16, 3), (200, 50, 20), np.uint8)
    assert_allclose(saved(flat, compression="jpeg").data, flat.astype(int), atol=2)


def test_float_rgb_with_a_linear_profile_becomes_srgb(saved):
    primaries = [0.64, 0.33, 0.2126, 0.30, 0.60, 0.7152, 0.15, 0.06, 0.0722]
    linear = imagecodecs.cms_profile("rgb", whitepoint=[0.3127, 0.329, 1], primaries=primaries, gamma=1.0)
    picture = saved(np.full((2, 2, 3), (0.2, 0.5, 0.8), np.float32), photometric="rgb", iccprofile=linear)
    assert_allclose(picture.data[0, 0], 1.055 * np.array([0.2, 0.5, 0.8]) ** (1 / 2.4) - 0.055, atol=0.003)


def test_premultiplied_alpha_gives_the_straight_colours(saved):
    stored = np.array([[[200, 100, 50, 255], [40, 20, 10, 51], [0, 0, 0, 0]]], np.uint8)
    picture = saved(stored, photometric="rgb", extrasamples=["assocalpha"])
    assert picture.data[picture.mask].tolist() == [[200, 100, 50]] * 2


def test_a_fourth_band_is_alpha_only_if_the_tags_say_so(saved, path, rgb):
    four = np.dstack([rgb, np.where(rgb[..., 0] > 99, 255, 0).astype(np.uint8)])
    bands = saved(four, photometric="rgb", extrasamples=["unspecified"])
    assert (bands.data.shape[-1], bands.mask, bands.color_space) == (4, None, "raw")
    assert ts.read_image(path, channels=[0, 1, 2]).color_space == "rgb"
    assert_array_equal(saved(four, photometric="rgb", extrasamples=["unassalpha"]).mask, four[..., 3] > 0)
    picked = ts.read_image(path, channels=[3, 0])  # Near infrared, wrongly tagged.
    assert_array_equal(picked.data, four[..., [3, 0]])
    assert (picked.mask, picked.color_space) == (None, "raw")


def test_three_fluorescence_channels_are_not_rgb(saved):
    assert saved(noise(3, 20, 30), imagej=True, metadata={"axes": "CYX"}).color_space == "raw"


def test_imagej_hyperstack_has_its_axes_voxel_size_and_interval(saved):
    stack = noise(2, 5, 3, 20, 30)
    notes = {"axes": "TZCYX", "spacing": 2.0, "unit": "um", "finterval": 1.5, "tunit": "min"}
    picture = saved(stack, imagej=True, resolution=(4, 2), metadata=notes)
    assert_array_equal(picture.data, np.moveaxis(stack, 2, -1))
    assert (picture.spacing, picture.unit, picture.is_series, picture.frame_interval) == (
        (2, 0.5, 0.25),
        "µm",
        True,
        90,
    )


def test_imagej_leaves_out_a_step_of_one(saved):
    picture = saved(noise(5, 20, 30), imagej=True, resolution=(4, 4), metadata={"axes": "ZYX", "unit": "micron"})
    assert picture.spacing == (1, 0.25, 0.25)


def test_an_imagej_look_up_table_leaves_the_intensities(saved):
    grey, green = noise(20, 30, dtype=np.uint8), np.outer([0, 256, 0], np.arange(256)).astype(np.uint16)
    assert_array_equal(saved(grey, imagej=True, colormap=green).data, grey)


def test_ome_axes_in_any_order_and_lengths_in_one_unit(saved):
    stack = noise(2, 5, 3, 20, 30)
    sizes = {"PhysicalSizeX": 0.1, "PhysicalSizeY": 0.1, "PhysicalSizeZ": 400, "PhysicalSizeZUnit": "nm"}
    picture = saved(stack, ome=True, photometric="minisblack", metadata={"axes": "CZTYX", **sizes})
    assert_array_equal(picture.data, stack.transpose(2, 1, 3, 4, 0))
    assert picture.spacing == pytest.approx((0.4, 0.1, 0.1))


def test_a_slide_gives_its_microns_per_pixel(saved, rgb):
    picture = saved(
        rgb, tile=(16, 16), description="Aperio Image Library v12\n30x20|AppMag = 20|MPP = 0.499", metadata=None
    )
    assert (picture.spacing, picture.unit) == ((0.499, 0.499), "µm")


def test_scene_picks_among_the_images_of_a_file(path):
    with tifffile.TiffWriter(path, ome=True) as writer:
        for size in (1, 2):
            writer.write(noise(20, 30) * size, metadata={"PhysicalSizeX": size, "PhysicalSizeY": size})
    with pytest.warns(UserWarning, match="first of 2 images"):
        assert ts.read_image(path).spacing == (1, 1)
    second = ts.read_image(path, scene=1)
    assert_array_equal(second.data, noise(20, 30) * 2)
    assert second.spacing == (2, 2)
    with pytest.raises(ValueError, match="scene must be from 0 to 1"):
        ts.read_image(path, scene=2)


@pytest.mark.filterwarnings("error")
def test_a_thumbnail_is_not_the_image(path, rgb):
    with tifffile.TiffWriter(path) as writer:
        writer.write(rgb[:3, :7], subfiletype=1, metadata=None)
        writer.write(rgb, metadata=None)
    assert_array_equal(ts.read_image(path).data, rgb)


@pytest.mark.parametrize("metadata", [None, {}])
def test_grey_pages_are_a_volume_and_colour_pages_a_series(path, metadata):
    for stack, is_series in ((noise(5, 20, 30), False), (noise(5, 20, 30, 3), True)):
        with tifffile.TiffWriter(path) as writer:
            for page in stack:
                writer.write(page, metadata=metadata)
        picture = ts.read_image(path)
        assert_array_equal(picture.data, stack)
        assert picture.is_series == is_series


def test_an_array_saved_with_its_bands_last_keeps_them_there(saved):
    picture = saved(noise(20, 30, 13))
    assert (picture.data.shape, picture.channel_axis) == ((20, 30, 13), -1)


def test_unnamed_axes_are_asked_for_and_then_obeyed(saved, path):
    stack = noise(5, 2, 20, 30)
    with pytest.raises(ValueError, match=r"\(5, 2, 20, 30\).*channel_axis"):
        saved(stack)
    assert_array_equal(ts.read_image(path, channel_axis=1).data, np.moveaxis(stack, 1, -1))
    assert ts.read_image(path, axes="TZYX").is_series


def test_slices_that_were_saved_as_rgba_can_be_read_as_a_volume(saved, path):
    saved(noise(4, 20, 30), photometric="rgb", planarconfig="separate")
    picture = ts.read_image(path, channel_axis=None)
    assert_array_equal(picture.data, noise(4, 20, 30))
    assert picture.channel_axis is None


@pytest.mark.parametrize("share", [0.02, 0.3, 0.6, 0.9])
@pytest.mark.parametrize("dialect", [{"imagej": True}, {"ome": True}, {}, {"metadata": None}])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_stack_that_is_cut_short_is_refused_rather_than_read_in_part(path, dialect, compression, share):
    tifffile.imwrite(path, noise(6, 40, 50), compression=compression, **dialect)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match="truncated"):
        ts.read_image(path)


def test_axes_that_are_cut_off_the_end_are_not_guessed(path):
    tifffile.imwrite(path, noise(2, 20, 30), ome=True, metadata={"axes": "CYX"})
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ValueError, match="ImageDescription tag is cut off"):
        ts.read_image(path)


def test_complex_samples_are_refused(saved):
    with pytest.raises(ValueError, match="not real numbers"):
        saved(np.ones((4, 4), np.complex64))


def test_opencvs_untagged_fourth_sample_is_alpha(path, rgb):
    alpha = np.where(rgb[..., 0] > 100, 255, 0).astype(np.uint8)
    cv2.imwrite(str(path), np.dstack([rgb[..., ::-1], alpha]))
    picture = ts.read_image(path)
    assert picture.color_space == "rgb"
    assert_array_equal(picture.data, rgb)
    assert_array_equal(picture.mask, alpha > 0)


@pytest.mark.parametrize("shape", [(1, 20, 30), (20, 30, 1), (1, 5, 1, 20, 30), (1, 20, 30, 3), (1, 1, 20, 30, 6)])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_axes_of_length_one_do_not_count(saved, path, shape, compression):
    array = np.arange(np.prod(shape), dtype=np.uint16).reshape(shape)
    clean, picture = saved(array.squeeze()), saved(array, compression=compression)
    assert picture.shape == clean.shape
    assert_array_equal(picture.data, clean.data, strict=True)
    assert_array_equal(ts.read_lazily(path).data[:], clean.data, strict=True)


def test_axes_that_the_user_names_are_those_of_the_stored_shape(path):
    tifffile.imwrite(path, np.ones((1, 20, 30), np.uint8))
    assert ts.read_image(path, axes="ZYX").shape == (1, 20, 30)
    assert ts.read_image(path, channel_axis=0).shape == (20, 30)


@pytest.mark.parametrize("dialect", [{}, {"imagej": True}, {"ome": True}, {"metadata": None}])
def test_colour_pages_are_a_series_whichever_way_they_were_saved(saved, dialect):
    picture = saved(noise(5, 20, 30, 3, dtype=np.uint8), **dialect)
    assert (picture.shape, picture.is_series, picture.color_space) == ((5, 20, 30), True, "rgb")


@pytest.mark.parametrize("side", [200, 10**6])
@pytest.mark.parametrize("layout", [{"tile": (16, 16)}, {"rowsperstrip": 8}, {}])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_header_that_claims_more_than_the_file_holds_is_refused(path, rgb, side, layout, compression):
    tifffile.imwrite(path, rgb, compression=compression, metadata=None, **layout)
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for tag in ("ImageWidth", "ImageLength", *["RowsPerStrip"] * (not layout)):
            tiff.pages[0].tags[tag].overwrite(side, dtype=4)
    with pytest.raises(ValueError, match="truncated or damaged"):
        ts.read_lazily(path).data[:200, :200]


@pytest.mark.parametrize(("dtype", "lab"), [("int16", (17_445, 20_503, 17_204)), ("float32", (53.24, 80.09, 67.2))])
def test_lab_as_libvips_writes_it(saved, dtype, lab):
    red = saved(np.full((2, 2, 3), lab, dtype), photometric="cielab", metadata=None).data[0, 0]
    assert_allclose(red / 65_535, (0.98, 0, 0.03), atol=0.04)


def test_a_slide_in_luma_and_chroma_at_full_resolution_becomes_rgb(saved):
    stored = np.asarray(Image.new("RGB", (32, 32), (200, 120, 160)).convert("YCbCr"))
    tile = imagecodecs.jpeg2k_encode(stored, codecformat="j2k", reversible=True, mct=False)
    layout = {"shape": stored.shape, "dtype": "u1", "tile": (32, 32), "compression": 33003, "photometric": "rgb"}
    picture = saved(iter([tile]), description="Aperio Image Library v10\n32x32", metadata=None, **layout)
    assert_allclose(picture.data[0, 0], (200, 120, 160), atol=2)


def test_three_bands_of_jpeg_from_tifffile_keep_their_values(saved):
    flat = np.full((16, 16, 3), (200, 50, 20), np.uint8)
    picture = saved(flat, compression="jpeg", photometric="minisblack", planarconfig="contig")
    assert_allclose(picture.data, flat.astype(int), atol=2)


@pytest.mark.parametrize(
    ("per_unit", "unit", "size"),
    [(20_000, "centimeter", (0.5, "µm")), (50_800, "inch", (0.5, "µm")), (200, "inch", (0.005, "inch"))],
)
def test_the_pixel_of_a_microscope_is_in_micrometres(per_unit, unit, size):
    tifffile.imwrite("a.tif", np.zeros((20, 30), np.uint16), resolution=(per_unit, per_unit), resolutionunit=unit)
    picture = ts.read_image("a.tif")
    assert (picture.spacing[0], picture.unit) == size


@pytest.mark.parametrize(("state", "spacing"), [("on", (0.7, 0.65)), ("off", None)])
def test_metamorph_gives_the_pixel_size_and_the_channel(state, spacing):
    notes = {"state": ("bool", state), "x": ("float", 0.65), "y": ("float", 0.7), "units": ("string", "um")}
    notes = {f"spatial-calibration-{name}": value for name, value in notes.items()} | {
        "_IllumSetting_": ("string", "DAPI")
    }
    xml = "".join(f'<prop id="{name}" type="{kind}" value="{value}"/>' for name, (kind, value) in notes.items())
    xml = f"<MetaData><PlaneInfo>{xml}</PlaneInfo></MetaData>"
    tifffile.imwrite("a.tif", np.zeros((20, 30), np.uint16), description=xml, software="MetaSeries", metadata=None)
    picture = ts.read_image("a.tif")
    assert (picture.spacing, picture.unit, picture.channel_names) == (spacing, spacing and "µm", ("DAPI",))


def test_an_stk_file_gives_its_voxel_size():
    """Written by hand: one directory, and tags that point at the calibration and at a step for each plane."""
    volume = np.arange(2 * 4 * 5, dtype="<u2").reshape(2, 4, 5)
    notes = struct.pack("<2I I4s", 13, 20, 3, b"um") + struct.pack("<8I", 3, 1, 4, 168, 5, 168, 6, 176)
    notes += struct.pack("<6I", 3, 2, 2455000, 0, 2455000, 0) * 2
    tags = [(256, 4, 1, 5), (257, 4, 1, 4), (258, 3, 1, 16), (262, 3, 1, 1), (273, 4, 1, 8), (279, 4, 1, 40)]
    tags += [(33628, 4, 4, 184), (33629, 5, 2, 216)]
    directory = struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *tag) for tag in tags) + bytes(4)
    Path("a.stk").write_bytes(b"II*\0" + struct.pack("<I", 264) + volume.tobytes().ljust(160) + notes + directory)
    picture = ts.read_image("a.stk")
    assert_array_equal(picture.data, volume)
    assert (picture.spacing, picture.unit) == ((1.5, 0.65, 0.65), "µm")
