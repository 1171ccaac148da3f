"""The scorers: networks of one hidden layer, which turn the cues of a border into the odds that people would draw it.

A scorer is a table with a column for each hidden unit. It has a row of weights for each cue, then a row of biases, a
row of votes, and a row that starts with the bias of the output.
"""

from functools import cache
from pathlib import Path

import numpy as np

from tomato_seg.runtime.jit import helper
from tomato_seg.runtime.lanes import LANES, lane_sum, load, where

WEIGHTS = Path(__file__).with_name("weights.npz")  # Written by scripts/fit_regions.py.


@cache
def fitted(name: str, file: Path = WEIGHTS) -> np.ndarray:
    """Return one of the fitted arrays."""
    with np.load(file) as arrays:
        return arrays[name].astype(np.float32)


@helper
def log_odds(cues: np.ndarray, row: int, count: int, scorer: np.ndarray) -> np.float32:
    """Return the log odds for the first `count` cues of a row."""
    units = load(scorer, count * LANES)
    for cue in range(count):
        units += load(scorer, cue * LANES) * cues[row, cue]
    return scorer[count + 2, 0] + lane_sum(load(scorer, (count + 1) * LANES) * where(units > 0, units, 0))
