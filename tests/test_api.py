import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import tomato_seg as ts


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
