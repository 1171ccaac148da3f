import csv
import os
import threading

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio import Affine

import tomato_seg as ts
from tomato_seg.files.atomic import Drafts, atomic_path
from tomato_seg.files.georeference import Georeference
from tomato_seg.files.marks import is_result_file


@pytest.mark.parametrize(("name", "largest"), [("a.png", 65_535), ("a.TIF", 2**31 - 1), ("a.npy", 2**40)])
def test_labels_come_back_exactly(tmp_path, name, largest):
    labels = np.array([[0, 1, 255], [256, 300, largest]])
    ts.write_labels(tmp_path / name, labels)
    assert_array_equal(np.load(tmp_path / name) if name == "a.npy" else Image.open(tmp_path / name), labels)
    assert_array_equal(ts.read_image(tmp_path / name).data, labels)


@pytest.mark.parametrize(
    ("name", "labels"),
    [("a.jpg", [[1]]), ("a.png", [[65_536]]), ("a.png", [[[1]], [[2]]]), ("a.tif", [[2**31]]), ("a.tif", [[-1]])],
)
def test_a_format_that_cannot_hold_the_labels_writes_nothing(tmp_path, name, labels):
    with pytest.raises(ValueError, match=r"must|cannot hold"):
        ts.write_labels(tmp_path / "new" / name, np.array(labels))
    assert not list(tmp_path.iterdir())


def test_labels_are_replaced_only_on_request(tmp_path):
    ts.write_labels(tmp_path / "a.npy", np.array([[1]]))
    with pytest.raises(FileExistsError, match="overwrite"):
        ts.write_labels(tmp_path / "a.npy", np.array([[2]]))
    assert np.load(tmp_path / "a.npy") == 1
    ts.write_labels(tmp_path / "a.npy", np.array([[2]]), overwrite=True)
    assert np.load(tmp_path / "a.npy") == 2


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
@pytest.mark.parametrize(
    ("shape", "spacing"),
    [((5, 3), (0.2, 0.1)), ((3, 5, 4), (0.2, 0.1)), ((4, 5, 3), (1.5, 0.2, 0.1)), ((2, 3, 5, 6), (1.5, 0.2, 0.1))],
)
def test_tiff_results_keep_axes_and_voxel_size(tmp_path, name, shape, spacing):
    labels, is_series = np.arange(np.prod(shape)).reshape(shape), len(shape) > len(spacing)
    like = ts.Picture(labels, spacing=spacing, unit="µm", is_series=is_series, frame_interval=2.5 * is_series or None)
    rgb = np.stack([labels, labels // 2, labels // 3], axis=-1).astype(np.uint8)
    for write, array in ((ts.write_labels, labels), (ts.write_picture, rgb)):
        write(tmp_path / name, array, like=like, overwrite=True)
        back = ts.read_image(tmp_path / name)
        assert_array_equal(back.data, array)
        assert back.spacing == pytest.approx(spacing)
        assert (back.unit, back.is_series, back.frame_interval) == ("µm", is_series, like.frame_interval)


def test_a_stack_is_described_as_imagej_expects(tmp_path):
    labels = np.ones((4, 5, 6), np.int32)
    ts.write_labels(tmp_path / "a.tif", labels, like=ts.Picture(labels, spacing=(2, 0.5, 0.25), unit="µm"))
    with Image.open(tmp_path / "a.tif") as saved:
        assert {"slices=4", "spacing=2", r"unit=\u00B5m"} <= set(saved.tag_v2[270].split())
        assert (saved.n_frames, saved.tag_v2[282], saved.tag_v2[283]) == (4, 4, 2)
    assert tifffile.imread(tmp_path / "a.tif").shape == labels.shape


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "webp", "bmp"])
def test_pictures_open_in_pillow(tmp_path, suffix):
    rgb, path = np.full((8, 9, 3), (200, 100, 20), np.uint8), tmp_path / f"a.{suffix}"
    ts.write_picture(path, rgb)
    with Image.open(path) as saved:
        assert_allclose(saved, rgb.astype(int), atol=2 if suffix == "jpg" else 0)
    assert is_result_file(path)


def test_a_table_is_plain_csv(tmp_path):
    ts.write_table(tmp_path / "a.csv", {"label": np.array([1, 2, 3]), "x": np.array([4_000_000.125, np.nan, np.inf])})
    rows = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))
    assert rows == [["label", "x"], ["1", "4000000.125"], ["2", ""], ["3", "inf"]]


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, error):
    (tmp_path / "a").write_text("old")

    def write():
        with atomic_path(tmp_path / "a") as draft:
            draft.write_text("half")
            raise error

    with pytest.raises(type(error)):
        write()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_replacing_keeps_a_link_and_the_permissions(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    with atomic_path(tmp_path / "link") as draft:
        draft.write_text("new")
    assert (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("shape", [(1, 1), (700, 401), (2, 140_000)])
def test_results_of_many_strips_open_in_pillow(tmp_path, suffix, shape):
    noise = np.random.default_rng(0).integers(0, 65_536, (*shape[::-1], 3)).swapaxes(0, 1)  # Not contiguous.
    for write, array in ((ts.write_labels, noise[..., 0]), (ts.write_picture, noise.astype(np.uint8))):
        write(tmp_path / f"a.{suffix}", array, overwrite=True)
        with Image.open(tmp_path / f"a.{suffix}") as saved:
            saved.verify()  # The checksums.
        assert_array_equal(Image.open(tmp_path / f"a.{suffix}"), array)


def test_a_result_of_another_size_does_not_take_a_maps_place(tmp_path):
    scene = ts.Picture(np.ones((4, 6, 2)), channel_axis=-1, georeference=Georeference(Affine.scale(10, -10)))
    with pytest.raises(ValueError, match="wrong place"):
        ts.write_labels(tmp_path / "a.tif", np.ones((2, 3), int), like=scene)
    with pytest.raises(ValueError, match="like must be a Picture"):
        ts.write_picture(tmp_path / "a.tif", np.ones((4, 6, 3), np.uint8), like=scene.data)
    assert not list(tmp_path.iterdir())


def test_a_table_takes_lists_as_columns(tmp_path):
    ts.write_table(tmp_path / "a.csv", {"label": [1, 2], "kind": ["wheat, dry", "rye"]})
    assert (tmp_path / "a.csv").read_text() == 'label,kind\n1,"wheat, dry"\n2,rye\n'


def test_a_table_is_not_written_under_the_name_of_another_format(tmp_path):
    with pytest.raises(ValueError, match=r"must end in \.csv"):
        ts.write_table(tmp_path / "t.parquet", {"label": [1]})
    assert not list(tmp_path.iterdir())


def test_text_in_a_table_stays_text(tmp_path):
    texts = ["=A1", "+cmd", "-x", "@x", " =1", "\t1", "a;=1", 'say "hi"\n', "-12", "a=b"]
    ts.write_table(tmp_path / "a.csv", {"=head": texts, "objects": np.array(texts, object)})
    with (tmp_path / "a.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=head", "objects"]
    assert rows == [[f"'{text}"] * 2 for text in texts[:6]] + [[text] * 2 for text in texts[6:]]
    assert '"a;=1"' in (tmp_path / "a.csv").read_text()


@pytest.mark.parametrize("failing", range(5))
@pytest.mark.parametrize("error", [KeyboardInterrupt(), PermissionError(13, "It is open in another program")])
def test_drafts_take_their_places_together_or_not_at_all(tmp_path, monkeypatch, failing, error):
    old = {"a.tif": "old a", "a.tif.ovr": "old overviews", "c": "old c"}
    for name, text in old.items():
        (tmp_path / name).write_text(text)
    calls, rename = iter(range(99)), type(tmp_path).replace

    def replace(source, target):
        if next(calls) == failing:
            raise error
        rename(source, target)

    def write():
        with Drafts() as drafts:
            for name in ("a.tif", "b", "c"):
                drafts.add(tmp_path / name, lambda: None).write_text("new")

    monkeypatch.setattr(type(tmp_path), "replace", replace)
    with pytest.raises(type(error)):
        write()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == old
    write()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(("a.tif", "b", "c"), "new")


@pytest.mark.skipif(os.name != "posix", reason="needs locks on folders")
def test_a_second_run_waits_until_the_first_has_placed_all_its_files(tmp_path):
    def run(text, check):
        with Drafts() as drafts:
            drafts.add(tmp_path / "a", check).write_text(text)
            drafts.add(tmp_path / "b", lambda: None).write_text(text)

    seen = []
    second = threading.Thread(target=run, args=("second", lambda: seen.append((tmp_path / "b").read_text())))
    run("first", lambda: (second.start(), second.join(0.1)))
    second.join()
    assert (seen, [path.read_text() for path in tmp_path.iterdir()]) == (["first"], ["second"] * 2)


def test_replaced_labels_leave_no_stale_sidecar_and_others_keep_theirs(tmp_path):
    ts.write_labels(tmp_path / "a.tif", np.ones((2, 2), int))
    others = {"a.jpg", "a.jgw", "a.wld", "a.jpg.aux.xml"}
    for name in others | {"a.tif.ovr", "a.tif.aux.xml", "a.tif.msk", "a.tfw"}:
        (tmp_path / name).touch()
    ts.write_labels(tmp_path / "a.tif", np.ones((3, 3), int), overwrite=True)
    ts.write_picture(tmp_path / "a.jpg", np.ones((3, 3, 3), np.uint8))
    assert {path.name for path in tmp_path.iterdir()} == others | {"a.tif"}


def test_masked_labels_are_written_as_0(tmp_path):
    ts.write_labels(tmp_path / "a.npy", np.ma.masked_equal([[1, 9]], 9))
    assert np.load(tmp_path / "a.npy").tolist() == [[1, 0]]


def test_colours_and_ids_beyond_63_bits_are_not_taken_for_labels(tmp_path, rgb):
    for write, name in (ts.write_labels, "a.tif"), (ts.write_outlines, "a.zip"):
        with pytest.raises(ValueError, match=r"colours.*read_labels"):
            write(tmp_path / name, rgb)
    with pytest.raises(ValueError, match="below 2"):
        ts.write_outlines(tmp_path / "a.zip", np.array([[0, 2**63]], np.uint64))
    assert not list(tmp_path.iterdir())
