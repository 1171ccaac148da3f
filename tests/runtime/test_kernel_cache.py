import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

FILES = {
    "deep.py": """
from typing import NamedTuple
import numpy as np
from tomato_seg.runtime.jit import helper
NUMBER, ATTRIBUTE, TABLE = 10, 100, np.array([1000])
class Pair(NamedTuple):
    first: int
    second: int
@helper
def deep():
    return 1
""",
    "middle.py": """
import deep as module
from deep import NUMBER, TABLE, deep
from tomato_seg.runtime.jit import helper
@helper
def middle():
    return deep() + NUMBER + module.ATTRIBUTE + TABLE[0]
""",
    "program.py": """
from deep import Pair
from middle import middle
from tomato_seg.runtime.jit import kernel
@kernel
def total(pair):
    return middle() + pair.first
# Between import and call.
print(total(Pair(first=10000, second=0)), "loaded" if total.stats.cache_hits else "compiled")
""",
}


def run(folder, **variables):
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "NUMBA_CACHE_DIR": ""} | variables
    return subprocess.check_output([sys.executable, "-B", "program.py"], cwd=folder, env=env, text=True).strip()


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    assert run(folder) == "11111 compiled"
    return folder


@pytest.fixture
def install(original, tmp_path):
    """A copy with another path and other file times."""
    return shutil.copytree(original, tmp_path / "copy", copy_function=shutil.copyfile)


def test_a_copied_install_compiles_nothing(install):
    assert run(install) == "11111 loaded"


@pytest.mark.parametrize(
    ("old", "new", "total"),
    [
        ("return 1", "return 2", 11112),
        ("= 10,", "= 20,", 11121),
        (" 100,", " 200,", 11211),
        ("[1000]", "[2000]", 12111),
        ("first: int\n    second: int", "second: int\n    first: int", 11111),
    ],
)
def test_a_change_two_files_away_compiles_again(install, old, new, total):
    edit(install / "deep.py", old, new)
    assert run(install) == f"{total} compiled"


def test_a_process_that_began_before_an_update_leaves_no_stale_code(install):
    shutil.rmtree(install / "__pycache__")
    (install / "new.py").write_text(FILES["deep.py"].replace("return 1", "return 2"))
    edit(install / "program.py", "# Between import and call.", "import shutil; shutil.copy('new.py', 'deep.py')")
    assert run(install) == "11111 compiled"
    assert run(install) == "11112 compiled"


def test_a_damaged_file_is_replaced(install):
    (path,) = (install / "__pycache__").iterdir()
    path.write_bytes(path.read_bytes()[:1000])
    assert run(install) == "11111 compiled"
    assert run(install) == "11111 loaded"


def test_an_install_that_cannot_be_written_uses_the_home_folder(install, tmp_path):
    shutil.rmtree(install / "__pycache__")
    (install / "__pycache__").touch()  # Unlike permissions, this stops root too.
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    assert run(install, **home) == "11111 compiled"
    assert run(install, **home) == "11111 loaded"


def test_a_kernel_runs_where_nothing_can_be_written(install):
    assert run(install, NUMBA_CACHE_DIR=str(install / "program.py")) == "11111 compiled"


CALLER = """
import os, sys
import numpy as np
from tomato_seg.runtime.jit import kernel
@kernel
def ordered(values):
    if not len(values):
        raise ValueError("no values")
    return np.sort(values) + np.zeros(1, np.int64), [len(values)]
@kernel
def largest(values):
    return ordered(values)[0][-1]
values = np.array([3, 1, 2])
print(*ordered(values), end=" ")
try:
    ordered(values[:0])
except ValueError as error:
    print(error, end=" ")
if os.environ["CALLER"]:
    print(largest(values), end=" ")
print("with" if "numba.np.arrayobj" in sys.modules else "without", "the compiler")
"""


def test_a_loaded_kernel_needs_no_compiler_and_can_become_part_of_a_new_one(tmp_path):
    (tmp_path / "program.py").write_text(CALLER)
    assert run(tmp_path, CALLER="") == "[1 2 3] [3] no values with the compiler"
    assert run(tmp_path, CALLER="1") == "[1 2 3] [3] no values 3 with the compiler"
    edit(
        tmp_path / "program.py", "values = np.array([3, 1, 2])", "values = np.array([3, 1, 2]); assert largest(values)"
    )
    assert run(tmp_path, CALLER="1") == "[1 2 3] [3] no values 3 without the compiler"
