import subprocess
import sys
import tomllib
from pathlib import Path

from npe2 import PluginManifest

from tomato_seg.napari_plugin.sample import COFFEE

ROOT = Path(__file__).parents[2]


def test_the_entry_point_names_a_valid_manifest():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    package, name = project["entry-points"]["napari.manifest"]["tomato-seg"].split(":")
    assert PluginManifest.from_file(ROOT.joinpath(*package.split("."), name)).name == project["name"]


def test_finding_the_plugin_loads_nothing_heavy():
    check = "import sys, tomato_seg.napari_plugin; sys.exit(bool({'numba', 'qtpy', 'napari'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", check], cwd=ROOT, check=True)


def test_the_sample_is_the_credited_photograph():
    assert COFFEE.read_bytes() == (ROOT / "images" / "coffee.jpg").read_bytes()
