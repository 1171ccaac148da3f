"""What `segment_tiled` takes, refuses and holds."""

import gc
import tempfile

import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal
from scipy import ndimage

import tomato_seg as ts
from tomato_seg.density import subsample
from tomato_seg.density.counts import Counts
from tomato_seg.density.lattice import Lattice
from tomato_seg.density.spread import Spread
from tomato_seg.files.windows import Windows
from tomato_seg.run import tiled
from tomato_seg.runtime.threads import Team
from tomato_seg.tiled.boxes import Box, Tiling


def test_a_dask_array_with_any_chunks_gives_lazy_labels_with_a_chunk_per_tile(photo):
    mask = photo[..., 0] > 40
    planar = da.from_array(photo.transpose(2, 0, 1), (1, 37, 90))
    lazy = ts.segment_tiled(planar, tile_size=100, channel_axis=0, mask=da.from_array(mask, 55))
    assert isinstance(lazy, da.Array)
    assert lazy.chunksize == (100, 100)
    assert_array_equal(lazy, ts.segment(photo, mask=mask))


def test_zarr_and_masked_dask_arrays(photo, tmp_path):
    stored = zarr.create_array(tmp_path / "a.zarr", data=photo.astype(np.uint16) * 16, chunks=(50, 50, 3))
    assert_array_equal(ts.segment_tiled(stored, tile_size=80), ts.segment(stored[:]))
    masked = np.ma.masked_less(photo[..., 0], 50)
    assert_array_equal(ts.segment_tiled(da.from_array(masked, 45, asarray=False), tile_size=80), ts.segment(masked))


@pytest.mark.parametrize("channel_axis", [0, 2])
def test_margins_do_not_decode_the_chunks_around_a_tile_again(photo, channel_axis):
    image = np.moveaxis(np.ma.masked_less(photo, 5), 2, channel_axis)
    chunks, decoded = np.insert([32, 32], channel_axis, 3), []

    def read(slices):
        decoded.append(np.prod([-(-at.stop // n) - at.start // n for at, n in zip(slices, chunks, strict=True)]))
        return image[slices]

    stored = Windows(image.shape, image.dtype, read, tuple(chunks.tolist()))
    labels = ts.segment_tiled(stored, tile_size=32, channel_axis=channel_axis)
    assert_array_equal(labels, ts.segment(image, channel_axis=channel_axis))
    assert sum(decoded) <= 4 * labels.npartitions  # Three passes, of which the first looks one column further.


@pytest.mark.parametrize("is_alpha", [False, True])
def test_a_fourth_channel_is_judged_on_the_whole_image(photo, is_alpha):
    fourth = photo[..., 0].copy()
    fourth[:, : 180 if is_alpha else 100] = 255
    image = np.dstack([photo, fourth])
    assert ts.build_hierarchy(image).color_space == ("rgb" if is_alpha else "raw")
    assert_array_equal(ts.segment_tiled(image, tile_size=50), ts.segment(image))


def test_hot_pixels_that_widen_the_lattice_do_so_on_tiles_too(photo):
    image = photo.astype(np.float32)
    image[5, 5], image[99, 150], image[60, 9] = (3e4, 0, 0), (0, 3e4, 0), (0, 0, 3e4)
    assert_array_equal(ts.segment_tiled(image, tile_size=70, color_space="raw"), ts.segment(image, color_space="raw"))


def bands(shape, count, noise):
    rng = np.random.default_rng(0)
    classes = ndimage.gaussian_filter(rng.normal(size=(9, *shape)), (0, 6, 6)).argmax(axis=0)
    return (rng.random((9, count))[classes] + rng.normal(0, noise, (*shape, count))).astype(np.float32)


def test_many_bands_are_identical_on_the_lattice_and_with_neighbour_search(photo):
    mixed = photo @ np.random.default_rng(0).random((3, 7))
    for image, density in ((mixed, "lattice"), (bands((120, 150), 12, 0.02), "anchors")):
        assert ts.build_hierarchy(image).parameters["density"] == density
        assert_array_equal(ts.segment_tiled(image, tile_size=70), ts.segment(image))


def test_a_sampled_density_is_the_same_on_any_tiles_and_nearly_that_of_all_pixels(monkeypatch):
    image = bands((200, 240), 12, 0.02)
    whole = ts.segment(image)
    monkeypatch.setattr(subsample, "SAMPLE_VALUES", image.size // 4)
    sampled = ts.segment(image)
    for tile_size in (70, (200, 111)):
        assert_array_equal(ts.segment_tiled(image, tile_size=tile_size), sampled)
    overlaps = np.zeros((whole.max() + 1, sampled.max() + 1), int)
    np.add.at(overlaps, (whole, sampled), 1)
    assert min(overlaps.max(axis=axis).sum() for axis in (0, 1)) > 0.98 * whole.size


def test_a_spiral_through_many_tiles_and_a_line_through_their_corners_stay_whole():
    y, x = np.mgrid[-48:48, -48:48]
    spiral = np.sin(np.hypot(y, x) / 2 - np.arctan2(y, x)) > 0
    arms = ndimage.label(spiral, np.ones((3, 3)))[0]
    longest = arms == np.bincount(arms[spiral]).argmax()
    labels = ts.segment_tiled(spiral, tile_size=8, sigma=0, window=3).compute()
    assert longest.sum() > spiral.sum() / 2
    assert_array_equal(labels == labels[longest][0], longest)
    labels = ts.segment_tiled(np.eye(32), tile_size=4, sigma=0, window=3, min_size=1).compute()
    assert_array_equal(labels == labels[0, 0], np.eye(32))


def test_tiles_of_one_pixel(photo):
    image = photo[60:67, 80:88]
    options = {"min_size": 3, "tau": 0.1, "small": "merge", "connected": True}
    assert_array_equal(ts.segment_tiled(image, tile_size=1, **options), ts.segment(image, **options))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_segments": 5}, "n_segments"),
        ({"tau": "gap"}, "gap"),
        ({"tau": -1}, "tau"),
        ({"density": "exact"}, "exact"),
        ({"tile_size": 0}, "tile_size"),
        ({"tile_size": (1, 2, 3)}, "tile_size"),
        ({"mask": np.ones((3, 3), bool)}, "mask"),
        ({"spacing": (1, 2, 3)}, "spacing"),
        ({"small": "keep"}, "small"),
        ({"method": "peaks", "bandwidth": 3}, "bandwidth"),
        ({"method": "regions", "small": "discard"}, "discard"),
        ({"colour": 1}, "colour"),
    ],
)
def test_wrong_options_are_refused_by_name_before_any_pixel_is_read(options, cause):
    unreadable = da.zeros((50, 50, 3), np.uint8).map_blocks(lambda block: 1 / 0, meta=np.empty((0, 0, 0), np.uint8))
    with pytest.raises((ValueError, TypeError), match=cause):
        ts.segment_tiled(unreadable, **options)


def test_progress_rises_to_one(photo):
    shares = []
    ts.segment_tiled(photo, tile_size=70, small="merge", progress=shares.append)
    assert shares == sorted(shares)
    assert len(set(shares)) > 20
    assert shares[-1] == pytest.approx(1)


def test_work_on_disk_lasts_as_long_as_the_labels(photo, tmp_path, monkeypatch):
    monkeypatch.setattr(tiled, "SPILLED_FROM", 0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    part = ts.segment_tiled(photo, tile_size=70)[20:]
    gc.collect()
    assert list(tmp_path.glob("*/*"))
    # A thread of dask's pool might hold on to its last task for a moment.
    assert_array_equal(part.compute(scheduler="sync"), ts.segment(photo)[20:])
    del part
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_counts_and_positions_pass_32_bits():
    centered = Lattice.along(Spread(1, np.zeros(1), np.ones(1), np.ones((1, 1)), 0.0, 0.0), 1.0)
    one = Counts.of(np.zeros((1, 1), np.float32), centered, Team(1)).add()
    many = one._replace(counts=one.counts * np.int32(2**30))
    assert many.add(many, many, many, many).counts.sum() == 5 * 2**30
    corner = Box((299_000, 399_000), (300_000, 400_000), (300_000, 400_000))
    assert corner.positions(np.array([[999, 999]], np.int32)).tolist() == [300_000 * 400_000 - 1]


@pytest.mark.parametrize(
    ("shape", "channels", "chunks", "size"),
    [
        ((50_000, 50_000), 3, (512, 512), (2048, 2048)),
        ((50_000, 50_000), 3, (1, 50_000), (256, 16_384)),
        ((50_000, 50_000), 200, None, (256, 512)),
        ((900, 900, 900), 1, None, (128, 128, 256)),
        ((10, 300), 1, None, (10, 300)),
    ],
)
def test_default_tiles_follow_the_stored_chunks_within_one_budget(shape, channels, chunks, size):
    assert Tiling.choose(shape, channels, None, chunks).size == size


def test_a_masked_dask_array_has_its_gaps_in_memory_too():
    lazy = da.from_array(np.ma.masked_equal(np.tile(np.arange(40) > 9, (40, 1)), False), 20, asarray=False)
    for labels in (ts.segment(lazy), ts.segment_tiled(lazy).compute()):
        assert (labels == (np.arange(40) > 9)).all()
