import subprocess
import sys

import pytest

PROGRAM = """
import os, proclimits
os.sched_getaffinity = lambda _: set(range({}))
proclimits.get_cpu_limit = lambda: {}
from tomato_seg.runtime.cores import usable_cores
print(usable_cores())
"""


@pytest.mark.parametrize(
    ("cores", "quota", "usable"), [(64, 2.0, 2), (64, 2.5, 3), (64, 0.25, 1), (64, None, 64), (4, 8.0, 4)]
)
def test_the_tighter_of_affinity_and_quota_holds(cores, quota, usable):
    assert int(subprocess.check_output([sys.executable, "-c", PROGRAM.format(cores, quota)])) == usable
