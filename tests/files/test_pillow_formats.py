import io
import struct
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps
from PIL.PngImagePlugin import PngInfo

import tomato_seg as ts
from tomato_seg.files.read import open_image


def chunk(kind, content):
    return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)


def png(width, height, depth, color_type, rows, before=b"", after=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + before + pixels + after + chunk(b"IEND", b"")


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags


@pytest.mark.parametrize("kind", ["PNG", "BMP", "WEBP", "PPM", "JPEG2000", "TIFF"])
@pytest.mark.parametrize("name", ["PHOTO.JPG", "déjà vu.png", "no-extension"])
def test_content_decides_the_format_whatever_the_name(tmp_path, rgb, kind, name):
    Image.fromarray(rgb).save(tmp_path / name, kind, lossless=True)
    picture = ts.read_image(tmp_path / name)
    assert_array_equal(picture.data, rgb)
    assert (picture.color_space, picture.channel_axis, picture.mask, picture.spacing) == ("rgb", -1, None, None)


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF"])
def test_photographs_come_upright_with_their_transparency(tmp_path, rgb, kind, orientation):
    image = Image.fromarray(rgb if kind == "JPEG" else np.dstack([rgb, 255 * (rgb[..., 0] > 99).astype(np.uint8)]))
    image.save(tmp_path / "a", kind, exif=exif(orientation))
    with Image.open(tmp_path / "a") as saved:
        expected = np.asarray(ImageOps.exif_transpose(saved))
    picture = ts.read_image(tmp_path / "a")
    assert_array_equal(picture.data, expected[..., :3])
    if kind != "JPEG":
        assert_array_equal(picture.mask, expected[..., 3] > 0)


def test_png_orientation_counts_after_the_pixels_too(tmp_path):
    (tmp_path / "a").write_bytes(png(2, 1, 8, 0, [b"\1\2"], after=chunk(b"eXIf", exif(6).tobytes()[6:])))
    assert ts.read_image(tmp_path / "a").data.tolist() == [[1], [2]]


def test_damaged_exif_does_not_hide_the_photograph(tmp_path, rgb):
    Image.fromarray(rgb).save(tmp_path / "a.jpg", exif=b"Exif\0\0garbage!garbage!")
    assert ts.read_image(tmp_path / "a.jpg").data.shape == rgb.shape


def test_16_bit_colour_png_keeps_every_bit_and_its_transparent_colour(tmp_path):
    row, key = struct.pack(">6H", 1, 2, 65535, 1, 3, 65535), struct.pack(">3H", 1, 3, 65535)
    (tmp_path / "a").write_bytes(png(2, 1, 16, 2, [row], before=chunk(b"tRNS", key)))
    picture = ts.read_image(tmp_path / "a")
    assert picture.data.tolist() == [[[1, 2, 65535], [1, 3, 65535]]]
    assert picture.mask.tolist() == [[True, False]]


def test_4_bit_grey_png_is_scaled_and_keeps_its_transparent_level(tmp_path):
    (tmp_path / "a").write_bytes(png(2, 1, 4, 0, [b"\x1f"], before=chunk(b"tRNS", b"\0\x0f")))
    picture = ts.read_image(tmp_path / "a")
    assert (picture.data.tolist(), picture.mask.tolist()) == ([[17, 255]], [[True, False]])
    assert (picture.channel_axis, picture.color_space) == (None, "raw")


@pytest.mark.parametrize("kind", ["PNG", "GIF"])
def test_palettes_give_colours_and_a_mask(tmp_path, kind):
    image = Image.fromarray(np.array([[0, 1, 2]], np.uint8))
    image.putpalette([9, 8, 7, 200, 0, 0, 0, 0, 200])
    image.save(tmp_path / "a", kind, transparency=1)
    picture = ts.read_image(tmp_path / "a")
    assert picture.data[picture.mask].tolist() == [[9, 8, 7], [0, 0, 200]]


def test_a_phones_mpo_file_is_its_first_photograph(tmp_path, rgb):
    Image.fromarray(rgb).save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[Image.new("L", (5, 5))])
    picture = ts.read_image(tmp_path / "a.jpg")
    with Image.open(tmp_path / "a.jpg") as saved:
        assert saved.n_frames == 2
        assert_array_equal(picture.data, saved)
    assert not picture.is_series


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP"])
def test_animations_are_series_of_whole_frames(tmp_path, kind):
    frames = np.full((3, 8, 9, 3), 40, np.uint8)
    for index in range(3):
        frames[index:, index, :, index] = 250
    first, *others = map(Image.fromarray, frames)
    first.save(tmp_path / "a", kind, save_all=True, append_images=others, lossless=True)
    picture = ts.read_image(tmp_path / "a")
    assert picture.is_series
    assert_array_equal([frame.data for frame in picture.frames()], frames)


def test_cmyk_jpeg_is_rgb_and_not_rgba(tmp_path):
    Image.new("CMYK", (8, 8), (255, 0, 0, 51)).save(tmp_path / "a.jpg", quality=100)
    picture = ts.read_image(tmp_path / "a.jpg")
    assert_allclose(picture.data[0, 0], [0, 204, 204], atol=1)
    assert picture.mask is None


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_wide_gamut_profiles_are_converted_to_srgb(tmp_path, rgb, kind):
    profile = imagecodecs.cms_profile("adobergb")
    Image.fromarray(rgb).save(tmp_path / "a", kind, icc_profile=profile)
    with Image.open(tmp_path / "a") as saved:
        expected = ImageCms.profileToProfile(saved, io.BytesIO(profile), ImageCms.createProfile("sRGB"))
        assert np.abs(np.asarray(expected, int) - saved).max() > 20
    assert_allclose(ts.read_image(tmp_path / "a").data, np.asarray(expected, int), atol=1)


def test_an_srgb_profile_changes_no_value(tmp_path, rgb):
    Image.fromarray(rgb).save(tmp_path / "a.png", icc_profile=imagecodecs.cms_profile("srgb"))
    assert_array_equal(ts.read_image(tmp_path / "a.png").data, rgb)


@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535)])
def test_a_linear_grey_profile_gives_srgb_grey(tmp_path, dtype, white):
    stored = (np.array([[0, 51, 102, 255]]) * (white // 255)).astype(dtype)
    Image.fromarray(stored).save(tmp_path / "a.png", icc_profile=imagecodecs.cms_profile("gray", gamma=1.0))
    expected = np.maximum(1.055 * (stored / white) ** (1 / 2.4) - 0.055, 0)
    assert_allclose(ts.read_image(tmp_path / "a.png").data / white, expected, atol=0.005)


def test_a_damaged_profile_is_ignored_with_a_warning(tmp_path, rgb):
    Image.fromarray(rgb).save(tmp_path / "a.png", icc_profile=imagecodecs.cms_profile("adobergb")[:140])
    with pytest.warns(UserWarning, match="ICC profile"):
        assert_array_equal(ts.read_image(tmp_path / "a.png").data, rgb)


def test_deep_jpeg_2000_keeps_its_values(tmp_path, rgb):
    band = rgb[..., 0].astype(np.uint16) * 100
    (tmp_path / "a.jp2").write_bytes(imagecodecs.jpeg2k_encode(band, bitspersample=15, reversible=True))
    assert_array_equal(ts.read_image(tmp_path / "a.jp2").data, band)


@pytest.mark.filterwarnings("error")
def test_200_megapixels_are_no_reason_to_refuse(tmp_path):
    (tmp_path / "a").write_bytes(png(16_320, 12_240, 8, 2, []))
    with open_image(tmp_path / "a") as stored:
        assert stored.header.shape == (12_240, 16_320, 3)


def test_an_image_beyond_the_memory_is_refused_from_its_header(tmp_path):
    (tmp_path / "a").write_bytes(png(900_000, 900_000, 8, 2, []))
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB"):
        ts.read_image(tmp_path / "a")


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}, {"keep_rgb": True}])
def test_a_jpeg_has_the_values_that_pillow_gives(tmp_path, rgb, options):
    Image.fromarray(rgb).save(tmp_path / "a.jpg", **options)
    assert_allclose(ts.read_image(tmp_path / "a.jpg").data, np.asarray(Image.open(tmp_path / "a.jpg"), int), atol=1)


def test_the_end_of_a_thumbnail_does_not_pass_for_the_end_of_a_cut_off_jpeg(tmp_path, rgb):
    Image.fromarray(rgb).save(tmp_path / "a.jpg", comment=b"\xff\xd8 \xff\xd9")
    (tmp_path / "a.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:-100])
    with pytest.raises(ValueError, match="truncated"):
        ts.read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize(("kind", "white"), [(6, 65_535), (6, 1023), (5, 4095)])
def test_deep_pnm_keeps_its_values(tmp_path, rgb, kind, white):
    values = (rgb if kind == 6 else rgb[..., 0]).astype(np.uint16) * (white // 255)
    (tmp_path / "a").write_bytes(f"P{kind}\n30 20\n{white}\n".encode() + values.astype(">u2").tobytes())
    picture = ts.read_image(tmp_path / "a")
    assert_array_equal(picture.data, values, strict=True)
    assert picture.value_range == ((0, 1023) if white == 1023 else None)


@pytest.mark.parametrize("mode", ["LA", "RGBA"])
def test_jpeg_2000_tells_its_alpha(tmp_path, rgb, mode):
    image = Image.fromarray(np.dstack([rgb, 255 * (rgb[..., 0] > 99).astype(np.uint8)])).convert(mode)
    image.save(tmp_path / "a.jp2")
    picture = ts.read_image(tmp_path / "a.jp2")
    assert_array_equal(picture.data, np.asarray(image)[..., :-1].squeeze())
    assert_array_equal(picture.mask, rgb[..., 0] > 99)


@pytest.mark.parametrize("orientation", [1, 6])
def test_heic_comes_upright(tmp_path, assert_cuts_are_refused, orientation):
    image = Image.new("RGB", (96, 64), (40, 90, 200))
    image.paste((220, 30, 30), (0, 0, 32, 32))
    image.getexif()[274] = orientation
    pillow_heif.from_bytes("RGB", image.size, image.tobytes()).save(
        tmp_path / "a", exif=exif(orientation).tobytes(), quality=-1, chroma=444
    )
    assert_allclose(ts.read_image(tmp_path / "a").data, np.asarray(ImageOps.exif_transpose(image), int), atol=3)
    assert_cuts_are_refused(tmp_path / "a")


def test_a_jpeg_that_claims_far_more_pixels_than_it_holds_is_refused(tmp_path, rgb):
    Image.fromarray(rgb).save(tmp_path / "a.jpg")
    content = (tmp_path / "a.jpg").read_bytes().replace(struct.pack(">HH", 20, 30), struct.pack(">HH", 4000, 4000), 1)
    (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(ValueError, match="too short"):
        ts.read_image(tmp_path / "a.jpg")


def test_a_palette_png_may_have_several_degrees_of_opacity(tmp_path):
    """As pngquant writes them."""
    image = Image.fromarray(np.array([[0, 1, 2]], np.uint8))
    image.putpalette(range(9))
    image.save(tmp_path / "a.png", transparency=bytes([0, 128]))
    picture = ts.read_image(tmp_path / "a.png")
    assert (picture.data.ravel().tolist(), picture.mask.tolist()) == (list(range(9)), [[False, True, True]])
    assert ts.read_labels(tmp_path / "a.png").tolist() == [[0, 1, 2]]


def test_a_long_note_in_a_png_is_passed_over_and_xmp_still_turns_it(tmp_path, rgb):
    notes = PngInfo()
    notes.add_text("Raw profile type 8bim", "ab" * 10**6, zip=True)
    notes.add_itxt("XML:com.adobe.xmp", "<tiff:Orientation>6</tiff:Orientation>")
    Image.fromarray(rgb).save(tmp_path / "a.png", pnginfo=notes)
    assert np.array_equal(ts.read_image(tmp_path / "a.png").data, np.rot90(rgb, -1))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.webp", {}),
        ("a.webp", {"xmp": b"<a/>"}),
        ("a.avif", {}),
        ("a.jp2", {"irreversible": True, "quality_layers": [4]}),
    ],
)
def test_the_ripples_of_lossy_compression_are_not_part_of_a_mask(tmp_path, name, options):
    disc = np.hypot(*(np.indices((64, 64)) - 30)) < 20
    Image.fromarray(disc * np.uint8(255)).save(tmp_path / name, **options)
    assert np.array_equal(ts.read_mask(tmp_path / name), disc)
    with pytest.raises(ValueError, match="lossy"):
        ts.read_labels(tmp_path / name)


@pytest.mark.parametrize(("name", "options"), [("a.webp", {"lossless": True, "xmp": b"<a/>"}), ("a.jp2", {})])
def test_the_same_formats_without_loss_hold_labels(tmp_path, rgb, name, options):
    Image.fromarray(rgb[..., 0]).save(tmp_path / name, **options)
    assert np.array_equal(ts.read_labels(tmp_path / name), rgb[..., 0])
