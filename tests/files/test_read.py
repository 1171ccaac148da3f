import graphlib
import re
import subprocess
import sys
from pathlib import Path

import grimp
import numpy as np
import proclimits
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import tomato_seg as ts
from tomato_seg.files.masks import read_labels

MASK = np.arange(600).reshape(20, 30) % 30 < 11


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"BMW parts list, as plain text", "not an image")],
)
def test_a_file_that_is_no_image_names_the_cause(tmp_path, content, cause):
    (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        ts.read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize("share", [0.03, 0.5, 0.9])
@pytest.mark.parametrize("suffix", ["jpg", "png", "gif", "webp", "bmp", "tif", "jp2", "avif", "ppm", "npy"])
def test_a_truncated_file_is_refused(tmp_path, rgb, suffix, share):
    path = tmp_path / f"a.{suffix}"
    np.save(path, rgb) if suffix == "npy" else Image.fromarray(rgb).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match="truncated or damaged"):
        ts.read_image(path)


def test_a_missing_file_is_the_usual_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        ts.read_image(tmp_path / "a.png")


def test_a_pickled_array_is_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.empty((2, 2), object))
    with pytest.raises(ValueError, match="not an image"):
        ts.read_image(tmp_path / "a.npy")


def test_a_bare_array_leaves_colour_and_ambiguous_axes_open(tmp_path, rgb):
    np.save(tmp_path / "last.npy", np.asfortranarray(rgb))
    np.save(tmp_path / "first.npy", np.moveaxis(rgb, -1, 0))
    assert ts.read_image(tmp_path / "first.npy").channel_axis == "auto"
    for picture in (ts.read_image(tmp_path / "last.npy"), ts.read_image(tmp_path / "first.npy", channel_axis=0)):
        assert_array_equal(picture.data, rgb)
        assert (picture.channel_axis, picture.color_space) == (-1, "auto")


def test_channels_are_picked_in_order_and_one_is_grey(tmp_path, rgb):
    Image.fromarray(rgb).save(tmp_path / "a.png")
    assert_array_equal(ts.read_image(tmp_path / "a.png", channels=[2, 0]).data, rgb[..., [2, 0]])
    green = ts.read_image(tmp_path / "a.png", channels=np.array([1]))
    assert_array_equal(green.data, rgb[..., 1])
    assert (green.channel_axis, green.color_space) == (None, "raw")


@pytest.mark.parametrize(
    "options", [{"channels": [3]}, {"channels": []}, {"axes": "YX"}, {"axes": "YYC"}, {"channel_axis": 3}, {"scene": 1}]
)
def test_an_option_that_does_not_fit_the_file_is_named(tmp_path, rgb, options):
    Image.fromarray(rgb).save(tmp_path / "a.png")
    with pytest.raises(ValueError, match=next(iter(options))):
        ts.read_image(tmp_path / "a.png", **options)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("bits.png", lambda path: Image.fromarray(MASK).save(path)),
        ("bits.tif", lambda path: Image.fromarray(MASK).save(path)),
        ("ones.png", lambda path: Image.fromarray(MASK.astype(np.uint8)).save(path)),
        ("rippled.jpg", lambda path: Image.fromarray(MASK).convert("RGB").save(path)),
        ("red.png", lambda path: Image.fromarray((MASK[..., None] * [255, 0, 0]).astype(np.uint8)).save(path)),
        ("layer.png", lambda path: Image.fromarray((MASK[..., None] * [0, 0, 0, 255]).astype(np.uint8)).save(path)),
        ("bool.tif", lambda path: tifffile.imwrite(path, MASK)),
        ("nan.tif", lambda path: tifffile.imwrite(path, np.where(MASK, 1, np.nan))),
        ("bool.npy", lambda path: np.save(path, MASK)),
    ],
)
def test_a_mask_means_the_same_however_it_was_saved(tmp_path, name, save):
    save(tmp_path / name)
    assert_array_equal(ts.read_mask(tmp_path / name), MASK)


@pytest.mark.filterwarnings("ignore:.*are stored as RGB:DeprecationWarning")
@pytest.mark.parametrize("imagej", [False, True])
@pytest.mark.parametrize("stack", [(3,), (4,), (5,), (2, 5)])
def test_a_mask_saved_as_a_stack_stays_a_stack(tmp_path, stack, imagej):
    mask = np.random.default_rng(0).random((*stack, 20, 30)) < 0.5
    tifffile.imwrite(tmp_path / "a.tif", mask.astype(np.uint8), imagej=imagej)
    assert_array_equal(ts.read_mask(tmp_path / "a.tif"), mask, strict=True)


@pytest.mark.parametrize("is_series", [False, True])
def test_one_plane_masks_every_slice(is_series):
    shape = (2,) * is_series + (3, *MASK.shape)
    picture = ts.Picture(np.ones(shape), channel_axis=None, is_series=is_series)
    assert_array_equal(ts.segment(picture, mask=MASK), np.broadcast_to(MASK, shape))


def test_a_single_number_picks_a_band(tmp_path, rgb):
    Image.fromarray(rgb).save(tmp_path / "a.png")
    assert_array_equal(ts.read_image(tmp_path / "a.png", channels=1).data, rgb[..., 1])


@pytest.mark.parametrize("used", [200_000_000, 300_000_000])
def test_a_containers_limit_counts(tmp_path, monkeypatch, used):
    budget = proclimits.MemoryBudget(limit=300_000_000, used=used, available=300_000_000 - used)
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: budget)
    Image.new("1", (8000, 8000)).save(tmp_path / "a.png")
    with pytest.raises(MemoryError, match=r"needs about 0.2 GB of memory, and 0.[01] GB is available"):
        ts.read_image(tmp_path / "a.png")


def test_a_mask_with_a_time_axis_serves_each_time_point():
    masks = np.stack([MASK, ~MASK])
    series = ts.Picture(np.ones(masks.shape), channel_axis=None, is_series=True)
    assert_array_equal(ts.segment(series, mask=masks), masks)
    assert_array_equal(ts.confidence(series, mask=masks, n_runs=1) > 0, masks)
    assert_array_equal(ts.segment_tiled(series, mask=masks).compute(), masks)
    with pytest.raises(ValueError, match="2 time points, and the mask 1"):
        ts.segment(series, mask=masks[:1])


@pytest.mark.parametrize("suffix", ["png", "gif", "bmp", "tif"])
def test_a_palette_file_gives_its_indices_as_labels_and_as_a_mask(tmp_path, suffix):
    labels = (MASK * np.arange(20)[:, None]).astype(np.uint8)
    image = Image.fromarray(labels)
    image.putpalette([255, 255, 255, 0, 0, 0, *range(30, 84)])
    image.save(tmp_path / f"a.{suffix}")
    assert_array_equal(read_labels(tmp_path / f"a.{suffix}"), labels)
    assert_array_equal(ts.read_mask(tmp_path / f"a.{suffix}"), labels > 0)


def test_labels_may_be_floats_but_not_fractions_colours_or_jpeg(tmp_path, rgb):
    tifffile.imwrite(tmp_path / "whole.tif", MASK * np.float32(70_000))
    assert_array_equal(read_labels(tmp_path / "whole.tif"), MASK * np.int32(70_000), strict=True)
    for name, values, cause in ("a.tif", MASK / 2, "whole"), ("a.png", rgb, "colours"), ("a.jpg", rgb[..., 0], "lossy"):
        Image.fromarray(values).save(tmp_path / name)
        with pytest.raises(ValueError, match=cause):
            read_labels(tmp_path / name)


@pytest.mark.parametrize(
    ("start", "name", "library"),
    [
        (bytes(128) + b"DICM", "DICOM", "pydicom"),
        (b"\0\0\0\x18ftypheic", "HEIC", "pillow_heif"),
        (b"RIFF0000AVI ", "AVI", "av"),
    ],
)
def test_a_missing_extra_names_the_format_and_the_command(tmp_path, monkeypatch, start, name, library):
    for module in [each for each in sys.modules if re.match(r"tomato_seg.files.formats.(dicom|heic|video)", each)]:
        monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, library, None)
    (tmp_path / "a").write_bytes(start)
    with pytest.raises(ModuleNotFoundError, match=rf'{name}.*pip install "\.\[formats\]"'):
        ts.read_image(tmp_path / "a")


def test_a_warning_points_at_the_caller(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(MASK)
        file.write(MASK.T)
    with pytest.warns(UserWarning, match="first of 2") as seen:
        ts.read_lazily(tmp_path / "a.tif")
    assert seen[0].filename == __file__


def test_photographs_need_no_gdal_and_leave_no_filters(tmp_path, rgb):
    for name in ("a.jpg", "a.png", "a.tif"):
        Image.fromarray(rgb).save(tmp_path / name)
    code = (
        "import logging, sys, tomato_seg as ts; [ts.read_image(name) for name in sys.argv[1:]]; "
        "assert 'rasterio' not in sys.modules; "
        "assert not any(logging.getLogger(name).filters for name in ('tifffile', 'imagecodecs'))"
    )
    subprocess.run([sys.executable, "-c", code, *tmp_path.iterdir()], cwd=Path(ts.__file__).parents[1], check=True)


def test_no_module_of_files_imports_itself_in_a_circle():
    graph = grimp.build_graph("tomato_seg", cache_dir=None)
    modules = graph.find_descendants("tomato_seg.files")
    graphlib.TopologicalSorter(
        {each: graph.find_modules_directly_imported_by(each) & modules for each in modules}
    ).prepare()
