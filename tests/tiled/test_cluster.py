"""On a real cluster of two worker processes."""

import os
import signal
from threading import Event

import dask.array as da
import numpy as np
import pytest
import tifffile
from distributed import Client, LocalCluster, SchedulerPlugin
from numpy.testing import assert_array_equal

import tomato_seg as ts
from tomato_seg.cli.command import run
from tomato_seg.tiled.graph import task
from tomato_seg.tiled.runner import Runner


class Killer(SchedulerPlugin):
    """Kills one worker at a time. Counting workers would not do: the scheduler may still count the dead one."""

    def __init__(self):
        self.killed, self._is_replaced = [], Event()
        self._is_replaced.set()

    def add_worker(self, **_):
        self._is_replaced.set()

    def wait_for_replacement(self):
        assert self._is_replaced.wait(timeout=600)

    def kill_the_busiest(self, client):
        self.wait_for_replacement()
        holdings = client.has_what()
        busiest = max(holdings, key=lambda worker: len(holdings[worker]))
        assert holdings[busiest]
        process = client.run(os.getpid, workers=[busiest])[busiest]
        self._is_replaced.clear()
        os.kill(process, signal.SIGKILL)
        self.killed.append(process)


@pytest.fixture(scope="module")
def cluster(photo):
    # Compile here. Two workers that did so at once, or were killed at it, could leave numba's cache in disorder.
    ts.segment_tiled(photo, tile_size=60, small="merge").compute()
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, memory_limit=0, **local) as running:
        yield running


@pytest.fixture
def killer(cluster):
    plugin = Killer()
    cluster.scheduler.add_plugin(plugin, name="killer")
    yield plugin
    plugin.wait_for_replacement()  # Neither the next test nor the cluster's end may meet a worker that is starting.
    cluster.scheduler.remove_plugin("killer")


def test_an_active_client_does_the_work_and_a_killed_worker_changes_nothing(cluster, killer, photo):
    expected = ts.segment(photo, small="merge")
    with Client(cluster) as client:

        def progress(share):
            if share > 0.6 and not killer.killed:
                killer.kill_the_busiest(client)

        lazy = ts.segment_tiled(da.from_array(photo, (50, 64, 2)), tile_size=60, small="merge", progress=progress)
        killer.kill_the_busiest(client)  # Now it holds finished tiles, which have to be made again.
        assert_array_equal(lazy.compute(), expected)
    assert len(set(killer.killed)) == 2


def test_objects_of_a_size_and_their_outlines_are_as_in_memory(cluster, photo, tmp_path):
    image, options = np.tile(photo, (1, 3, 1)), {"method": "regions", "object_size": 12}
    ts.write_outlines(tmp_path / "a.geojson", expected := ts.segment(image, **options), tolerance=1)
    with Client(cluster):
        lazy = ts.segment_tiled(da.from_array(image, (50, 200, 3)), tile_size=300, **options)
        assert_array_equal(lazy.compute(), expected)
        ts.write_outlines(tmp_path / "b.geojson", lazy, tolerance=1)
    assert (tmp_path / "a.geojson").read_bytes() == (tmp_path / "b.geojson").read_bytes()


def test_a_worker_that_dies_as_its_results_are_fetched_changes_nothing(cluster, killer):
    with Client(cluster) as client:

        def progress(share):
            if share == 1 and not killer.killed:  # Every result is ready, and none has been fetched.
                killer.kill_the_busiest(client)

        squares = Runner(progress=progress).gather([task(pow, base, 2) for base in range(8)])
    assert squares == [0, 1, 4, 9, 16, 25, 36, 49]
    assert killer.killed


def test_an_error_in_a_worker_reaches_the_caller(cluster, photo):
    with Client(cluster), pytest.raises(ValueError, match="density must be finite"):
        ts.segment_tiled(photo, tile_size=100, density=np.full(photo.shape[:2], np.nan))


@pytest.mark.parametrize("name", ["l.zarr", "l.tif"])
def test_the_command_runs_on_a_scheduler(cluster, photo, tmp_path, monkeypatch, name):
    def tasks_done():
        return cluster.scheduler.n_tasks

    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("a.tif", photo, tile=(32, 32), compression="zlib")
    before = tasks_done()
    assert run(["a.tif", "--scheduler", cluster.scheduler_address, "--tile-size", "96", "--labels", name]) == 0
    assert tasks_done() > before
    assert_array_equal(ts.read_image(name).data, ts.segment(photo))
