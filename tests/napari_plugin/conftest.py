import os
import subprocess
import sys
import threading
from functools import cache
from importlib.resources import files

import numpy as np
import pytest

MANIFEST = files("tomato_seg.napari_plugin") / "napari.yaml"
OPEN_A_WINDOW = (
    "from qtpy import QtGui; app = QtGui.QGuiApplication([]); raise SystemExit(not QtGui.QOpenGLContext().create())"
)


@cache
def can_open_a_window():
    """Ask in another process: without a display or its libraries, Qt aborts the one that it is in."""
    return subprocess.run([sys.executable, "-c", OPEN_A_WINDOW], capture_output=True).returncode == 0


@pytest.fixture(scope="session")
def display():
    if not can_open_a_window():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("Qt cannot open a window with OpenGL; .ci/run lists the packages for one")


@pytest.fixture
def plugin(npe2pm):
    from npe2 import PluginManifest

    npe2pm.register(PluginManifest.from_file(str(MANIFEST)))


@pytest.fixture
def app(display, plugin, request, monkeypatch):
    """A real window with the widget, opened as the Plugins menu does it."""
    from napari.utils.notifications import notification_manager

    from tests.napari_plugin.driver import Driver

    monkeypatch.setattr("tomato_seg.napari_plugin.workbench.SETTLE_MS", 10)
    viewer = request.getfixturevalue("make_napari_viewer")(show=True)
    notification_manager.records.clear()
    driver = Driver(viewer, request.getfixturevalue("qtbot"))
    yield driver
    driver.join_threads()
    unread = driver.errors()
    vars(driver).clear()  # napari checks that nothing holds on to the window.
    assert unread == []


class Gate:
    """Holds up a function on its thread until the test lets it through."""

    def __init__(self, function):
        self.function, self.__name__ = function, function.__name__
        self.calls, self.opened = [], threading.Event()

    def __call__(self, *arguments, **options):
        self.calls.append(arguments)
        self.opened.wait()
        return self.function(*arguments, **options)


@pytest.fixture
def hold(app, monkeypatch):
    """A function that puts a `Gate` before a function of a module."""
    gates = []

    def hold(module, name):
        gates.append(Gate(getattr(module, name)))
        monkeypatch.setattr(module, name, gates[-1])
        return gates[-1]

    yield hold
    for gate in gates:
        gate.opened.set()


@pytest.fixture
def blocks():
    """A grey image of four flat blocks on a dark ground, each of another size."""
    image = np.zeros((60, 80), np.uint8)
    image[5:25, 5:25], image[5:25, 40:70], image[35:55, 5:20], image[35:55, 40:75] = 250, 190, 130, 70
    return image
