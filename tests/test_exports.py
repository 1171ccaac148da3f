import doctest
import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tomato_seg as ts
from tomato_seg.image.confidence import RUNS
from tomato_seg.image.options import AXES, CUT, LAYOUT, MARKERS, PROGRESS, TRACK, WORKERS
from tomato_seg.methods import BUILD, METHOD

BUILDING = (METHOD, *BUILD, AXES, *LAYOUT, WORKERS, PROGRESS)
SIGNATURES = {
    ts.segment: (*BUILDING, *CUT, MARKERS, TRACK),
    ts.segment_stream: (*BUILDING[:-1], *CUT, TRACK),
    ts.build_hierarchy: BUILDING,
    ts.confidence: (*BUILDING, *CUT, *RUNS),
    ts.segment_tiled: (*BUILDING, *CUT),
    ts.hierarchy_confidence: (*CUT, *RUNS, PROGRESS),
    ts.ImageHierarchy.cut: (*CUT, MARKERS),
    ts.ImageHierarchy.partition: (*CUT, MARKERS),
}


@pytest.mark.parametrize("name", dir(ts))
def test_every_public_name_loads_and_its_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert getattr(ts, name).__doc__
    for example in doctest.DocTestFinder(recurse=False).find(getattr(ts, name), name, globs={}):
        assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.parametrize("function", SIGNATURES, ids=lambda function: function.__name__)
def test_signatures_follow_the_declarations(function):
    _, *parameters = inspect.signature(function).parameters.values()
    defaults = {one.name: one.default for one in parameters if one.name != "tile_size"}
    assert defaults == {option.name: option.default for option in SIGNATURES[function]}
    annotations = {one.name: repr(one.annotation) for one in parameters}
    for option in SIGNATURES[function]:
        assert f"\n{option.name} : " in function.__doc__
        assert all(repr(word) in annotations[option.name] for word in option.words)


def test_a_mistyped_option_names_the_function_and_the_nearest_option():
    with pytest.raises(TypeError, match=r"segment\(\) .* 'nsegments'; did you mean 'n_segments'"):
        ts.segment(np.eye(9), nsegments=3)
    with pytest.raises(TypeError, match=r"cut\(\) .* 'minsize'; did you mean 'min_size'"):
        ts.build_hierarchy(np.eye(9)).cut(minsize=3)


def test_reading_needs_no_numba():
    code = "import sys, tomato_seg as ts; ts.read_image, ts.write_labels; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(ts.__file__).parents[1]).returncode == 0


def test_help_and_the_import_of_all_names_need_no_extra():
    code = (
        "import pydoc, sys; sys.modules.update(dict.fromkeys(['sklearn', 'shapely', 'dask'])); "
        "from tomato_seg import *; sys.exit('read_image' not in pydoc.render_doc('tomato_seg'))"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(ts.__file__).parents[1]).returncode == 0
