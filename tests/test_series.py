"""What is estimated from a series."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import tomato_seg as ts
from tomato_seg.run.memory import segment_frames
from tomato_seg.run.settings import Settings
from tomato_seg.runtime.progress import Progress


def used(frames, name, **options):
    series = ts.Picture(np.stack(frames), is_series=True)
    return [frame.parameters[name] for frame in segment_frames(series, Settings.of(options), Progress())]


def cells(radius=8):
    y, x = np.indices((150, 180))
    return ndimage.gaussian_filter(np.float32(np.hypot((y + x // 45 * 3) % 50 - 28, x % 45 - 22) < radius), 1)


def noisy(frames):
    return np.stack(frames) + np.random.default_rng(0).normal(100, 5, np.shape(frames))


def test_one_time_point_does_not_change_the_bandwidth():
    photo = data.camera()[::4, ::4].astype(np.float32)
    frames = [photo, photo, photo * 2, photo]
    assert ts.build_hierarchy(frames[2]).bandwidth == pytest.approx(2 * ts.build_hierarchy(photo).bandwidth)
    assert used(frames, "bandwidth") == pytest.approx([ts.build_hierarchy(photo).bandwidth] * 4)
    series = ts.Picture(np.stack(frames), is_series=True)
    assert np.array_equal(ts.segment_tiled(series, tile_size=70).compute(), ts.segment(series))


def test_one_time_point_does_not_change_the_size():
    frames = noisy([500 * cells(radius) for radius in (8, 8, 8, 12, 8)])
    assert ts.build_hierarchy(frames[3], method="peaks").object_size > 21
    assert max(used(frames, "object_size", method="peaks")) < 19


def test_a_fading_scene_keeps_its_white():
    photo = data.astronaut()[::4, ::4].astype(np.uint16)
    frames = np.stack([photo * 15, photo * 4])
    for method in ("modes", "regions"):
        fixed = ts.segment(frames, axes="TYXC", method=method, value_range=(0, 4095))
        assert np.array_equal(ts.segment(frames, axes="TYXC", method=method), fixed)
        assert not np.array_equal(ts.segment(frames[1], method=method), fixed[1])


def test_unrelated_images_share_nothing():
    frames = [data.camera()[::4, ::4], data.coins()[:256:2, :256:2] // 4, data.moon()[::4, ::4]]
    assert used(frames, "bandwidth") == [ts.build_hierarchy(frame).bandwidth for frame in frames]


@pytest.mark.parametrize("method", ["modes", "regions", "peaks"])
@pytest.mark.parametrize("track", [False, True])
def test_bleaching_loses_no_object(method, track):
    labels = ts.segment(noisy([2000 * 0.75**t * cells() for t in range(10)]), axes="TYX", method=method, track=track)
    pieces, count = ndimage.label(cells() > 0.9)
    y, x = np.int32(ndimage.center_of_mass(pieces > 0, pieces, range(1, count + 1))).T
    assert all(len(set(frame[y, x]) - {0, frame[0, 0]}) == count for frame in labels)
    assert not track or (labels[:, y, x] == labels[0, y, x]).all()
