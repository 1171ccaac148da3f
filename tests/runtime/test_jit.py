import os
import subprocess
import sys
from pathlib import Path

HELPER = "from tomato_seg.runtime.jit import helper\n@helper\ndef step(x):\n    return x + {}\n"
PROGRAM = """
from tomato_seg.runtime.jit import kernel
from steps import step
@kernel
def twice(x):
    return step(step(x))
print(twice(0), len(twice.stats.cache_hits))
"""


def test_kernels_are_cached_until_a_helper_in_another_file_changes(tmp_path):
    def run():
        env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        return subprocess.check_output([sys.executable, "-B", tmp_path / "program.py"], env=env, text=True).split()

    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "steps.py").write_text(HELPER.format(1))
    assert run() == ["2", "0"]
    assert run() == ["2", "1"]
    (tmp_path / "steps.py").write_text(HELPER.format(10))
    assert run() == ["20", "0"]
