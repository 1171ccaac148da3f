import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import tomato_seg as ts
from tomato_seg.methods import METHODS


@pytest.mark.parametrize(
    "options",
    [
        {"method": "magic"},
        {"bandwidth": 0},
        {"bandwidth": np.nan},
        {"color_threshold": -1},
        {"window": 4},
        {"window": 1001},
        {"sigma": -1},
        {"sigma": 1e9},
        {"density": "kde"},
        {"density": np.zeros(3)},
        {"color_space": "hsv"},
        {"channel_axis": 3},
        {"mask": np.ones((2, 2))},
        {"spacing": (1, 0)},
        {"value_range": (1, 1)},
        {"workers": 0},
        {"tau": -1},
        {"tau": 1, "n_segments": 2},
        {"n_segments": 2.5},
        {"min_size": -1},
        {"min_height": np.nan},
        {"small": "keep"},
        {"connected": "no"},
        {"object_size": 10},
    ],
    ids=str,
)
def test_a_bad_option_is_named(photo, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ts.segment(photo, **options)


def test_importing_loads_no_heavy_library():
    code = "import sys, tomato_seg; sys.exit(bool({'numba', 'matplotlib', 'qtpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_calls_from_many_threads_agree_and_leave_no_thread_behind(any_photo):
    expected, threads = ts.segment(any_photo), threading.active_count()
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(labels, expected) for labels in pool.map(ts.segment, [any_photo] * 8))
    assert threading.active_count() <= threads


@pytest.mark.parametrize("start", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
@pytest.mark.parametrize("density", ["lattice", "ann"])
def test_worker_processes_agree_with_their_parent(photo, start, density):
    segment = partial(ts.segment, density=density, workers=2)
    image = np.tile(photo, (2, 2, 1))
    expected = segment(image)
    with multiprocessing.get_context(start).Pool(1) as pool:
        assert np.array_equal(pool.apply_async(segment, [image]).get(timeout=120), expected)


def test_progress_rises_and_can_cancel(photo):
    seen = []
    ts.build_hierarchy(photo, progress=seen.append)
    assert seen == sorted(seen)
    assert 0 <= seen[0] < seen[-1] <= 1
    with pytest.raises(ZeroDivisionError):
        ts.build_hierarchy(photo, progress=lambda done: 1 / (done < 0.2))


@pytest.mark.parametrize("options", [{"progress": 3}, {"n_segments": 10**30}])
def test_an_absurd_option_is_refused_by_name(photo, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ts.segment(photo, connected=True, **options)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("call", [ts.segment, ts.segment_tiled])
def test_progress_runs_once_from_0_to_1_over_a_series(photo, method, call):
    seen = []
    call(ts.Picture(np.stack([photo] * 3), channel_axis=-1, is_series=True), method=method, progress=seen.append)
    assert seen == sorted(seen)
    assert seen[0] < 0.1
    assert seen[-1] == 1
    assert np.diff(seen).max() <= 1 / 3


@pytest.mark.parametrize("method", METHODS)
def test_the_parameters_hold_the_layout(photo, method):
    volume = np.stack([photo[:60, :70, 0], photo[2:62, :70, 0], photo[4:64, :70, 0]])
    tree = ts.build_hierarchy(volume, method=method, channel_axis=None, spacing=(3, 1, 1), value_range=(40, 160))
    assert np.array_equal(ts.segment(volume, **tree.parameters), tree.cut())
    assert (tree.spacing, tree.value_range) == ((3, 1, 1), (40, 160))


@pytest.mark.parametrize("call", [ts.segment, ts.segment_tiled, ts.confidence])
def test_a_warning_points_at_the_caller(photo, call):
    with pytest.warns(UserWarning, match="every cluster was discarded") as caught:
        call(photo, min_size=10**7)
    assert [warning.filename for warning in caught] == [__file__]
