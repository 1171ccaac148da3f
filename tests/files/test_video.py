import tracemalloc

import av
import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tomato_seg as ts
from tomato_seg.files.formats import is_image_file
from tomato_seg.files.video_output import software_of, video_writer


def clip(count=30, height=32, width=48):
    """A red corner on a ground that brightens."""
    frames = (
        np.full((count, height, width, 3), 30, np.uint8)
        + (np.arange(count, dtype=np.uint8) % 30 * 6)[:, None, None, None]
    )
    frames[:, :16, :16] = (220, 30, 30)
    return frames


def film(path, frames, codec="libx264", matrix=None, b_frames=2, **options):
    with av.open(str(path), "w", options=options) as file:
        stream = file.add_stream(codec, 25, {"g": "8", "bf": str(b_frames)})
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode())
    if matrix:  # The track's header has it 44 bytes after its name.
        content = bytearray(path.read_bytes())
        start = content.index(b"tkhd") + 44
        content[start : start + 20] = (np.array([*matrix[:2], 0, *matrix[2:]]) << 16).astype(">i4").tobytes()
        path.write_bytes(content)
    return path


def by_opencv(path):
    capture = cv2.VideoCapture(str(path))
    return np.array(
        [frame[..., ::-1] for _, frame in iter(lambda: (lambda got: got if got[0] else 0)(capture.read()), 0)], int
    )


@pytest.mark.parametrize("b_frames", [0, 2])
@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *(("a.mp4", "libx264"), ("a.mov", "mpeg4"), ("a.avi", "mpeg4"), ("a.avi", "libx264"), ("a.mkv", "libx264")),
        *(
            ("a.ts", "libx264"),
            ("a.m2ts", "libx264"),
            ("a.mpg", "mpeg2video"),
            ("a.wmv", "mpeg4"),
            ("a.flv", "libx264"),
        ),
    ],
)
def test_frames_are_those_that_opencv_decodes(tmp_path, read, name, codec, b_frames):
    picture = read(film(tmp_path / name, clip(), codec, b_frames=b_frames))
    frames = np.array([frame.data for frame in picture.frames()])
    assert_allclose(frames, by_opencv(tmp_path / name), atol=3)
    assert (picture.shape, picture.frame_interval, picture.color_space) == ((30, 32, 48), 0.04, "rgb")
    assert_array_equal([picture.data[number] for number in (29, 0, 7, 8, 9)], frames[[29, 0, 7, 8, 9]])
    assert_array_equal(next(ts.read_image(tmp_path / name, channels=[0]).frames()).data, frames[0, ..., 0])
    assert is_image_file(tmp_path / name)


@pytest.mark.parametrize("matrix", [(0, 1, -1, 0), (0, -1, 1, 0), (-1, 0, 0, -1)])
def test_a_phones_clip_comes_upright(tmp_path, matrix):
    picture = ts.read_image(film(tmp_path / "a.mp4", clip(3), matrix=matrix))
    assert_allclose([frame.data for frame in picture.frames()], by_opencv(tmp_path / "a.mp4"), atol=3)
    assert picture.data[0][4, 4, 0] < 100  # The red corner has moved.


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.avi", {}), ("a.mkv", {}), ("a.wmv", {})],
)
def test_a_clip_that_is_cut_short_is_refused(tmp_path, assert_cuts_are_refused, name, options):
    noise = np.random.default_rng(0).integers(0, 256, (30, 32, 48, 3), np.uint8)
    assert_cuts_are_refused(film(tmp_path / name, noise, "mpeg4", **options), (0.02, 0.5, 0.9))


def test_memory_does_not_grow_with_the_clip(tmp_path):
    frames = clip(300, 64, 96)
    film(tmp_path / "a.mp4", frames)
    ts.read_image(tmp_path / "a.mp4")
    tracemalloc.start()
    count = sum(frame.data.shape == (64, 96, 3) for frame in ts.read_image(tmp_path / "a.mp4").frames())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 300
    assert peak < frames.nbytes / 20


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.avi"])
@pytest.mark.parametrize(
    ("shape", "interval", "played"),
    [((32, 48), 1001 / 30_000, 1001 / 30_000), ((33, 47), 600, 0.1), ((32, 48), 1e-5, 0.1)],
)
def test_written_video_has_the_frames_colours_and_rate(tmp_path, name, shape, interval, played):
    frames = clip(12, *shape)
    with video_writer(tmp_path / "draft", name, interval, software="ours") as add:
        for frame in frames:
            add(frame)
    path = (tmp_path / "draft").rename(tmp_path / name)
    assert np.abs(by_opencv(path) - frames).mean() < 3
    assert ts.read_image(path).frame_interval == pytest.approx(played)
    assert software_of(path) == "ours"


def test_a_clip_without_loss_may_hold_labels(tmp_path):
    labels = np.arange(3 * 32 * 48, dtype=np.uint16).reshape(3, 32, 48)
    with av.open(str(tmp_path / "a.mkv"), "w") as file:
        stream = file.add_stream("ffv1", 25, height=32, width=48, pix_fmt="gray16le")
        for plane in labels:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(plane, "gray16le")))
        file.mux(stream.encode())
    assert_array_equal(ts.read_labels(tmp_path / "a.mkv"), labels)
    assert_array_equal(ts.read_mask(tmp_path / "a.mkv"), labels > 0)


def test_frames_that_are_too_long_for_video_are_refused(tmp_path):
    with pytest.raises(ValueError, match="16,384 pixels"):
        ts.write_picture(tmp_path / "a.mp4", np.zeros((1, 2, 16_386, 3), np.uint8))
    assert not list(tmp_path.iterdir())


def test_an_mkv_file_is_judged_by_its_stated_size(tmp_path, assert_cuts_are_refused):
    assert ts.read_image(film(tmp_path / "live.mkv", clip(), live="1")).shape[0] == 30
    path = film(tmp_path / "a.mkv", clip())
    path.write_bytes(path.read_bytes().replace(b"DURATION", b"SOMETHIN"))  # Not every writer has this tag.
    assert ts.read_image(path).shape[0] == 30
    assert_cuts_are_refused(path, (0.5, 0.97))
