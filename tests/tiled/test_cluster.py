"""On a real cluster of two worker processes."""

import os
import signal

import dask.array as da
import numpy as np
import pytest
import tifffile
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import tomato_seg as ts
from tomato_seg.cli.command import run
from tomato_seg.tiled.graph import task
from tomato_seg.tiled.runner import Runner


@pytest.fixture(scope="module")
def cluster():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **local) as running:
        yield running


def kill_the_busiest_worker(client):
    client.wait_for_workers(2)
    holdings = client.has_what()
    busiest = max(holdings, key=lambda worker: len(holdings[worker]))
    assert holdings[busiest]
    process = client.run(os.getpid, workers=[busiest])[busiest]
    os.kill(process, signal.SIGKILL)
    return process


def test_an_active_client_does_the_work_and_a_killed_worker_changes_nothing(cluster, photo):
    expected = ts.segment(photo, small="merge")
    with Client(cluster) as client:
        killed = []

        def progress(share):
            if share > 0.6 and not killed:
                killed.append(kill_the_busiest_worker(client))

        lazy = ts.segment_tiled(da.from_array(photo, (50, 64, 2)), tile_size=60, small="merge", progress=progress)
        killed.append(kill_the_busiest_worker(client))  # Now it holds finished tiles, which have to be made again.
        assert_array_equal(lazy.compute(), expected)
    assert len(set(killed)) == 2


def test_a_worker_that_dies_as_its_results_are_fetched_changes_nothing(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        killed = []

        def progress(share):
            if share == 1 and not killed:  # Every result is ready, and none has been fetched.
                killed.append(kill_the_busiest_worker(client))

        squares = Runner(progress=progress).gather([task(pow, base, 2) for base in range(8)])
    assert squares == [0, 1, 4, 9, 16, 25, 36, 49]
    assert killed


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
