"""What the library does to the process that imports it."""

import copy
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from dask.sizeof import sizeof
from scipy import sparse

import tomato_seg as ts
from tomato_seg.files.header import Header
from tomato_seg.files.memory import bytes_to_segment
from tomato_seg.image import sweep
from tomato_seg.methods import METHODS
from tomato_seg.tiled.parts import PendingTile
from tomato_seg.tiled.spill import SpillStore


@pytest.mark.parametrize("method", [*METHODS, "graph"])
def test_no_array_of_a_hierarchy_can_be_written(photo, method):
    built = (
        ts.cluster_graph([[1], [2], []], [3, 1, 2]) if method == "graph" else ts.build_hierarchy(photo, method=method)
    )
    for tree in (built, pickle.loads(pickle.dumps(built)), copy.deepcopy(built)):
        members = [getattr(tree, name) for name in dir(tree) if not name.startswith("_")]
        arrays = [member for member in (*members, *tree.merges) if isinstance(member, np.ndarray)]
        assert len(arrays) >= 9
        for array in arrays:
            assert not array.flags.writeable
            with pytest.raises(ValueError, match="WRITEABLE"):
                array.flags.writeable = True
        assert np.array_equal(tree.cut(), built.cut())


@pytest.mark.parametrize(
    ("form", "part", "value"),
    [
        *[
            (form, part, value)
            for form in ("csr", "csc", "bsr")
            for part in ("indices", "indptr")
            for value in (-9, 10**8)
        ],
        ("coo", "row", 10**8),
        ("coo", "col", -9),
        ("lil", "rows", [10**8]),
        ("lil", "rows", [0] * 1000),
    ],
)
@pytest.mark.parametrize("place", [0, 1])
def test_a_damaged_sparse_matrix_is_refused(form, part, value, place):
    matrix = sparse.csr_array(np.eye(3)[[1, 2, 0]] * 2).asformat(form)
    getattr(matrix, part)[place] = value
    for use in (lambda: ts.cluster_graph(matrix, [1, 2, 3]), lambda: ts.ToMATo().fit(matrix)):
        with pytest.raises(ValueError, match="damaged sparse matrix"):
            use()


def test_a_window_that_cannot_fit_is_refused_and_counted(monkeypatch):
    volume = np.zeros((30, 50, 50), np.uint8)
    need = bytes_to_segment(Header(volume.shape, volume.dtype, "ZYX"), window=31)
    assert 31**3 / 8 < need / volume.size < 3 * 31**3 / 8
    monkeypatch.setattr(sweep, "available_bytes", lambda: need // 2)
    with pytest.raises(MemoryError, match="lower window"):
        ts.segment(volume, window=31, channel_axis=None)


def test_dask_sees_the_size_of_a_waiting_tile():
    store, image = SpillStore(on_disk=False), np.random.default_rng(0).integers(0, 256, 10**5, np.uint8)
    assert image.nbytes < sizeof(PendingTile(store.put(()), store.put(image))) < 1.1 * image.nbytes


def test_concurrent_calls_leave_the_warning_filters_alone(photo):
    tree, model = ts.build_hierarchy(photo), ts.ToMATo().fit(photo[:20, :20].reshape(-1, 3))
    calls = [lambda: ts.hierarchy_confidence(tree, n_runs=3), model.confidence]
    for call in calls:  # Compiling imports libraries that add filters of their own.
        call()
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        for running in [pool.submit(call) for call in calls * 6]:
            while not running.done():
                assert warnings.filters == before
            running.result()
    assert warnings.filters == before


IMPORT_ALL = """
import importlib, logging, pkgutil, sys, warnings

def watch(function):
    def watched(*args, **kwargs):
        caller = sys._getframe(1).f_globals["__name__"]
        assert not caller.startswith("tomato_seg"), caller
        return function(*args, **kwargs)
    return watched

for owner, name in [(warnings, "filterwarnings"), (warnings, "simplefilter"), (logging.Filterer, "addFilter")]:
    setattr(owner, name, watch(getattr(owner, name)))
import tomato_seg
for module in pkgutil.walk_packages(tomato_seg.__path__, "tomato_seg."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
"""


def test_importing_adds_no_filter_to_warnings_or_logs():
    subprocess.run([sys.executable, "-c", IMPORT_ALL], check=True)
