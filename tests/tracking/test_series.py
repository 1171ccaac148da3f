"""`track=True`, from images to files."""

import csv
import itertools

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from skimage import data

import tomato_seg as ts
from tomato_seg.cli.command import run

METHODS = ["modes", "regions", "peaks"]
STILL = {11: ((20, 20), 8), 12: ((100, 30), 8), 13: ((25, 130), 9), 14: ((95, 135), 8)}


def lit(truth):
    """Return a fluorescence image of the cells in each frame."""
    glow = ndimage.gaussian_filter(np.float32(truth > 0), (0, 1, 1))
    return np.uint16(200 + 800 * glow + np.random.default_rng(0).normal(0, 10, truth.shape))


def ids_at(labels, frames, name):
    return [int(own[cells[name][0]]) for own, cells in zip(labels, frames, strict=True) if name in cells]


@pytest.fixture(scope="module")
def dividing(draw):
    """Cell 1 divides into 2 and 3 at time 3, and cell 11 is missed at time 2."""
    frames = [STILL | {1: ((60, 70 + 2 * t), 11)} for t in range(3)]
    frames += [STILL | {2: ((49 - t, 76), 8), 3: ((71 + t, 76), 8)} for t in range(3)]
    del frames[2][11]
    return frames, lit(draw(frames, (120, 160))[1])


def pan(photo, count, step=(1, 3), shape=(120, 160)):
    return np.stack([photo[t * step[0] :, t * step[1] :][: shape[0], : shape[1]] for t in range(count)])


@pytest.mark.parametrize("method", METHODS)
def test_discs_that_pass_each_other_keep_their_ids(draw, method):
    frames = [STILL | {1: ((48 + 5 * t, 55), 9), 2: ((75 - 5 * t, 100), 9)} for t in range(6)]
    labels = ts.segment(lit(draw(frames, (120, 160))[1]), axes="TYX", method=method, track=True)
    ids = [set(ids_at(labels, frames, name)) for name in frames[0]]
    assert [len(own) for own in ids] == [1] * 6
    assert len(set.union(*ids) - {0}) == 6


@pytest.mark.parametrize("method", METHODS)
def test_what_enters_gets_an_id_of_its_own(draw, method):
    frames = [STILL | {1: ((60, -20 + 8 * t), 12)} for t in range(10)]
    labels = ts.segment(lit(draw(frames, (120, 160))[1]), axes="TYX", method=method, track=True)
    assert labels[-1, 60, 52] == labels[-2, 60, 44] > labels[0].max()


@pytest.mark.parametrize("method", METHODS)
def test_a_volume_keeps_its_ids(draw, method):
    frames = [{1: ((8 + t, 14, 12 + 2 * t), 7), 2: ((14 - t, 34, 34), 7)} for t in range(4)]
    labels = ts.segment(np.uint8(draw(frames, (24, 48, 48))[1] > 0) * 200, axes="TZYX", method=method, track=True)
    assert ids_at(labels, frames, 1) == [labels[0, 8, 14, 12]] * 4 != ids_at(labels, frames, 2)
    assert len(set(ids_at(labels, frames, 2))) == 1


@pytest.mark.parametrize("times", [[3], [3, 4]])
def test_a_brief_merge_and_a_brief_split_are_undone(draw, times):
    apart = STILL | {1: ((60, 40), 9), 2: ((60, 61), 9), 3: ((60, 110), (9, 14))}
    wrong = STILL | {1: ((60, 50), (9, 20)), 3: ((60, 103), 8), 4: ((60, 117), 8)}
    masks = draw([wrong if t in times else apart for t in range(8)], (120, 160))[1] > 0
    alone, labels = (ts.segment(masks, axes="TYX", method="peaks", track=track) for track in (False, True))
    places = np.s_[:, 60, [40, 61, 103, 117]]
    assert [np.diff(row)[::2].astype(bool).tolist() for row in alone[places][2:4]] == [[True, False], [False, True]]
    assert (labels[places] == alone[0, 60, [40, 61, 103, 117]]).all()
    assert np.array_equal(labels > 0, alone > 0)


def test_regions_follow_a_pan_and_start_anew_after_a_cut():
    clip = np.concatenate([pan(data.astronaut()[::2, ::2], 8), pan(data.coffee()[::2, ::2], 3)])
    labels = ts.segment(clip, axes="TYXC", method="regions", track=True)
    assert np.mean(labels[:7, 1:, 3:] == labels[1:8, :-1, :-3]) > 0.95
    assert labels[8].min() > labels[:8].max() > 2
    assert np.array_equal(labels[0], ts.segment(clip[0], method="regions"))


@pytest.mark.parametrize("options", [{"n_segments": 320}, {"n_segments": 100, "compactness": 0.5}])
def test_superpixels_keep_their_ids_and_their_count(options):
    clip = pan(data.astronaut(), 12, shape=(240, 320))
    clip = np.uint8((clip + np.random.default_rng(0).normal(0, 2, clip.shape)).clip(0, 255))
    options = options | {"method": "regions", "track": True}
    labels = ts.segment(clip, axes="TYXC", **options)
    assert np.mean(labels[:-1, 1:, 3:] == labels[1:, :-1, :-3]) > 0.85
    assert len(np.unique(labels[-1])) == pytest.approx(options["n_segments"], rel=0.15)
    assert np.array_equal([frame.labels for frame in ts.segment_stream(clip[:4], **options)], labels[:4])


@pytest.mark.parametrize("method", METHODS)
def test_gaps_and_empty_frames_get_no_id(dividing, method):
    images = np.float32(dividing[1])
    images[1], images[3, :, :50] = np.nan, np.nan
    labels = ts.segment(images, axes="TYX", method=method, track=True)
    assert not labels[np.isnan(images)].any()
    assert labels[[0, 2, 3, 4], 25, 130].all()


@pytest.mark.parametrize("method", METHODS)
def test_a_camera_that_reuses_its_buffer_gives_the_labels_of_the_whole_clip(dividing, method):
    images, buffer, taken = dividing[1], np.empty_like(dividing[1][0]), []

    def camera():
        for buffer[...] in itertools.cycle(images):
            taken.append(True)
            yield buffer

    results = list(itertools.islice(ts.segment_stream(camera(), method=method, track=True), 4))
    assert len(taken) == (6 if method == "peaks" else 4)
    assert np.array_equal([one.image for one in results], images[:4])
    labels = ts.segment(images, axes="TYX", method=method, track=True)
    assert np.array_equal([one.labels for one in results], labels[:4])
    if method == "peaks":
        assert results[3].parents == dict.fromkeys(labels[3, [49, 71], 76].tolist(), labels[0, 60, 70])


def test_wrong_uses_are_refused(tmp_path, capsys):
    with pytest.raises(ValueError, match="TYX"):
        ts.segment(np.eye(20), track=True)
    with pytest.raises(ValueError, match="read_image"):
        ts.segment_stream("clip.mp4")
    for image in (np.eye(20), data.astronaut()):
        with pytest.raises(ValueError, match="one image"):
            ts.segment_stream(image)
    for method in METHODS:
        with pytest.raises(ValueError, match="one shape"):
            list(ts.segment_stream([np.eye(20), np.eye(21)], method=method, track=True))
    tifffile.imwrite(
        image := tmp_path / "a.tif", np.zeros((2, 20, 20), np.uint8), imagej=True, metadata={"axes": "TYX"}
    )
    for flags, message in {
        ("--ctc", tmp_path / "new"): "needs --track",
        ("--track", "--tile-size", 10): "tiles",
        ("--track", "--ctc", tmp_path, "--overwrite"): "folder of their own",
        ("--axes", "ZYX", "--overlay", tmp_path / "a.mp4"): "series of planes",
    }.items():
        assert run([str(image), "--no-picture", *map(str, flags)]) != 0
        assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [image]


@pytest.mark.parametrize("from_labels", [False, True])
def test_the_command_writes_the_lineage(dividing, tmp_path, monkeypatch, from_labels):
    frames, images = dividing
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("cells.tif", images, imagej=True, metadata={"axes": "TYX"})
    ts.write_labels("flat.npy", ts.segment(images, axes="TYX", method="peaks"))
    source = "--from-labels flat.npy" if from_labels else "--method peaks"
    assert run(f"cells.tif {source} --track --labels ids.tif --table ids.csv --ctc RES".split()) == 0
    assert run(f"cells.tif {source} --track --table ids.csv".split()) == 0  # The table is known as ours.
    assert run(f"cells.tif {source} --track --ctc RES".split()) == 1

    labels, colors = tifffile.imread("ids.tif"), tifffile.imread("cells.segments.tif")
    (mother,), (first,), (second,), (_,) = (set(ids_at(labels, frames, name)) for name in (1, 2, 3, 11))
    with (tmp_path / "ids.csv").open() as file:
        parents = {int(row["track"]): int(row["parent"]) for row in csv.DictReader(file)}
    assert parents == dict.fromkeys(range(1, 8), 0) | {first: mother, second: mother}
    assert all(len(np.unique(colors[labels == id], axis=0)) == 1 for id in parents)

    masks = np.stack([tifffile.imread(f"RES/mask00{t}.tif") for t in range(6)])
    rows = {row[0]: row[1:] for row in np.loadtxt("RES/res_track.txt", int).tolist()}
    assert masks.dtype == np.uint16
    for label, (start, end, _) in rows.items():
        assert np.flatnonzero((masks == label).any(axis=(1, 2))).tolist() == list(range(start, end + 1))
    assert rows[masks[3, 49, 76]] == rows[masks[3, 71, 76]] == [3, 5, masks[0, 60, 70]]
    assert rows[masks[5, 20, 20]] == [3, 5, masks[0, 20, 20]]


def test_python_measures_and_writes_tracks(dividing, tmp_path):
    series = ts.Picture(dividing[1], channel_axis=None, is_series=True)
    tracks = ts.track(ts.segment(series, method="peaks"))
    table = ts.region_table(tracks.labels, series, lineage=tracks.lineage)
    assert table["parent"][table["frame"] == 5].tolist() == [0] * 4 + [tracks.labels[0, 60, 70]] * 2
    ts.write_ctc(tmp_path / "RES", tracks)
    with pytest.raises(FileExistsError):
        ts.write_ctc(tmp_path / "RES", tracks)
    ts.write_ctc(tmp_path / "RES", tracks, overwrite=True)
    assert len(np.loadtxt(tmp_path / "RES/res_track.txt")) == 8


def test_a_folder_of_clips_gives_clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    like = ts.Picture(np.empty(0), frame_interval=0.04)
    ts.write_picture("in.mp4", pan(data.astronaut()[::2, ::2], 5), like=like)
    (tmp_path / "in.mp4").write_bytes((tmp_path / "in.mp4").read_bytes().replace(b"tomato_seg", b"a camera  "))
    for _ in range(2):  # Our own results are no input, and may be replaced.
        assert run([".", "--method", "regions", "--track", "--overlay", "lines.avi"]) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.mp4", "in.segments.mp4", "lines.avi"]
    clip, lines = ts.read_image("in.mp4"), ts.read_image("lines.avi")
    assert lines.frame_interval == 0.04
    expected = ts.overlay(ts.segment(clip, method="regions", track=True), clip)
    assert (
        np.abs(np.asarray(lines.data, int) - expected).mean() < np.abs(np.asarray(lines.data, int) - clip.data).mean()
    )
    assert run(["in.segments.mp4", "-o", "in.mp4"]) == 1


@pytest.mark.parametrize("name", ["ids.tif", "ids.npy", "ids.nii.gz", "ids.zarr"])
def test_a_long_series_that_stays_on_disk_gives_the_same_files(dividing, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tomato_seg.cli.memory.TRIFLE", 0)
    monkeypatch.setattr("tomato_seg.outputs.raster.HELD_BYTES", 0)
    images = np.stack([dividing[1], dividing[1] // 2], axis=1)
    tifffile.imwrite("cells.tif", images, imagej=True, metadata={"axes": "TCYX"})
    assert (
        run(f"cells.tif --channels 0 --method peaks --track --labels {name} --overlay o.tif --table t.csv".split()) == 0
    )
    series = ts.read_image("cells.tif", channels=[0])
    labels = ts.segment(series, method="peaks", track=True)
    assert np.array_equal(np.squeeze(ts.read_image(name).data), labels)
    assert np.array_equal(tifffile.imread("o.tif"), ts.overlay(labels, series))


def test_an_object_keeps_its_ids_over_a_ground_like_itself():
    y, x = np.indices((120, 200))
    inside = np.stack([np.hypot(y - 60, x - 35 - 5 * t) < 25 for t in range(25)])
    fur = np.stack([np.roll(data.chelsea()[60:180, 150:350], 5 * t, axis=1) for t in range(25)])
    ground = np.where((x < 65)[..., None], np.uint8([40, 90, 200]), data.chelsea()[170:290, 230:430])
    clip = np.where(inside[..., None], fur, ground)
    labels = ts.segment(clip, axes="TYXC", method="regions", track=True)
    ids = [id for id in np.unique(labels[0]) if inside[0][labels[0] == id].mean() > 0.5]
    last = np.isin(labels[-1], ids)
    assert (last & inside[-1]).sum() > 0.8 * (last | inside[-1]).sum()


@pytest.mark.parametrize("method", ["modes", "regions"])
def test_no_tracked_segment_is_under_the_minimum_size(method):
    labels = ts.segment(pan(data.astronaut(), 8, (4, 12)), axes="TYXC", method=method, min_size=300, track=True)
    assert min(np.unique(frame[frame > 0], return_counts=True)[1].min() for frame in labels) >= 300
