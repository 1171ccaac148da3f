"""Loaded before pytest-qt, which would end the whole run on a machine that lacks Qt's system libraries."""

from importlib import import_module


def pytest_addoption(pluginmanager):
    try:
        import_module("qtpy.QtWidgets")
    except ImportError:
        pluginmanager.set_blocked("pytest-qt")
