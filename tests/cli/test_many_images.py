import gc
import json
import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import tomato_seg as ts
from tomato_seg.cli.memory import MemoryBudget
from tomato_seg.files.header import Header
from tomato_seg.files.memory import bytes_to_segment


def copy_to(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy("a.png", name)


def test_each_image_of_a_folder_gets_its_own_labels(command, photo):
    Path("in").mkdir()
    images = [np.roll(photo, 3 * index, axis=1) for index in range(8)]
    for index, image in enumerate(images):
        Image.fromarray(image).save(f"in/{index}.png")
    outcome = command("in -o out --labels ids --label-format npy --workers 3")
    assert (outcome.status, len(outcome.out), len(outcome.created)) == (0, 8, 16)
    for index, image in enumerate(images):
        assert_array_equal(np.load(f"ids/{index}.labels.npy"), ts.segment(image))


def test_a_folder_means_its_images_and_nothing_else(command):
    copy_to("in/Größe 1.JPG", "in/bare", "in/._hidden.png", "in/deeper/b.png", "in/b.tif.ovr", "in/mask.png")
    Path("in/notes.txt").write_text("words")
    outcome = command("in ./in/bare --mask in/mask.png")
    assert (outcome.status, outcome.created) == (0, {"Größe 1.segments.png", "bare.segments.png"})
    assert outcome.errors == ["passed over 2 files: not images (2)"]


def test_odd_entries_cost_a_line_each_and_stop_nothing(command):
    copy_to("in/a.png", "in/folder.png/b.png", "in/z.png")
    Path("in/loop.png").symlink_to("loop.png")
    Path("in/gone.tif").symlink_to("nowhere")
    Path("in/up").symlink_to("..")
    os.mkfifo("in/pipe.jpg")
    os.mkfifo("in/pipe")
    Path("in/bad.zarr").mkdir()
    Path("in/bad.zarr/zarr.json").write_text("[1]")
    status, out, errors, _ = command("in -o out --mask a.png")
    assert (status, len(out), errors[0], errors[-1]) == (
        1,
        2,
        "passed over 1 file: not images (1)",
        "4 of 6 images failed",
    )
    assert sorted(line.split(": ")[1] for line in errors[1:-1]) == [
        "in/bad.zarr",
        "in/gone.tif",
        "in/loop.png",
        "in/pipe.jpg",
    ]


def test_subfolders_are_entered_on_request_and_each_once(command):
    copy_to("in/a.png", "in/x/a.png", "in/x/y/b.png", "in/.hidden/c.png")
    Path("in/x/again").symlink_to("..")
    for created in ({"in/out/a.segments.png", "in/out/x_a.segments.png", "in/out/b.segments.png"}, set()):
        outcome = command("in --recursive -o in/out")
        assert (outcome.status, len(outcome.out), outcome.created) == (0, 3, created)


def test_a_bad_file_is_reported_and_the_rest_finish(command):
    copy_to("in/a.png", "in/c.png")
    Path("in/b.png").write_text("words")
    status, out, errors, created = command("in gone.png --json")
    assert (status, created, errors[-1]) == (1, {"a.segments.png", "c.segments.png"}, "2 of 4 images failed")
    failed = {record["input"]: "error" in record for record in map(json.loads, out)}
    assert failed == {"in/a.png": False, "in/b.png": True, "in/c.png": False, "gone.png": True}


def test_namesakes_keep_their_results_apart_even_across_runs(command):
    copy_to("a.jpg")
    assert command("a.jpg").created == {"a.jpg.segments.png"}
    assert command("a.png").created == {"a.png.segments.png"}


def test_a_result_is_no_namesake_of_its_source(command):
    command("a.png --labels a.tif")
    assert command("a.png").created == set()
    assert command("a.tif").created == {"a.tif.segments.png"}


def test_namesakes_in_any_number_of_folders_keep_their_results_apart(command):
    names = ["x/b.png", "y/b.png", "x_b.png", "x/C.png", "x/c.png", "y/d.jpg", "y/d.png", "y/d.jpg.png"]
    copy_to(*names)
    created = command(f"{' '.join(names)} -o out").created
    assert len({name.casefold() for name in created}) == len(names)
    assert "out/y_b.segments.png" in created


def test_a_second_run_does_not_segment_the_results_of_the_first(command):
    command("a.png -o chosen-name.png --labels chosen.tif")
    flags = "--labels . --label-format npy --overlay . --mean-color . --diagram . --table . --overwrite"
    assert len(command(f". {flags}").created) == 6
    for inputs in (".", "a.png a.segments.png a.overlay.png"):
        status, out, (note,), created = command(f"{inputs} {flags}")
        assert (status, len(out), created) == (0, 1, set())
        assert "of earlier runs" in note
    assert command("a.mean-color.png").created == {"a.mean-color.segments.png"}


def test_an_image_that_only_sounds_like_a_result_is_segmented(command):
    copy_to("in/road.overlay.png")
    assert command("in").created == {"road.overlay.segments.png"}


def test_existing_labels_stop_only_their_own_image(command):
    copy_to("in/a.png", "in/b.png", "out/a.labels.tif")
    outcome = command("in -o out --labels out")
    assert (outcome.status, outcome.created) == (1, {"out/b.segments.png", "out/b.labels.tif"})
    assert Path("out/a.labels.tif").read_bytes() == Path("a.png").read_bytes()


@pytest.mark.parametrize(("line", "cause"), [("a.png b.png -o out.png", "names a folder"), ("empty", "no images in")])
def test_a_run_that_cannot_work_is_refused_at_once(command, line, cause):
    Path("empty").mkdir()
    status, _, (error,), _ = command(line)
    assert status == 2
    assert cause in error


def test_a_finished_image_is_freed_without_the_garbage_collector(command):
    def count_pictures():
        return sum(type(item) is ts.Picture for item in gc.get_objects())

    line = "a.png --diagram . --table . --overlay . --labels . --overwrite"
    command(line)  # Imports may leave cycles.
    gc.collect()
    before = count_pictures()
    gc.disable()
    try:
        assert command(line).status == 0
        assert count_pictures() == before
    finally:
        gc.enable()


def test_two_images_that_fit_only_alone_take_turns():
    header, budget, started = Header((10_000, 10_000), np.dtype("u1"), "YX"), MemoryBudget(), threading.Event()
    budget.total = bytes_to_segment(header) * 3 // 2

    def second():
        with budget.reserve(header):
            started.set()

    thread = threading.Thread(target=second)
    with budget.reserve(header) as is_alone:
        thread.start()
        assert is_alone
        assert not started.wait(0.05)
    thread.join()
    assert started.is_set()


@pytest.mark.parametrize(("flags", "images"), [("", 2), ("--pattern {well}.{c}.png", 1)])
def test_an_image_may_be_called_cells(command, photo, flags, images):
    Path("in").mkdir()
    for name in ("cells", "nuclei"):
        Image.fromarray(photo[..., 0]).save(f"in/A1.{name}.png")
    outcome = command(f"in {flags}")
    assert (len(outcome.out), outcome.errors) == (images, [])
