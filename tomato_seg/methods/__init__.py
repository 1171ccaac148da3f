"""The methods. Each is one package, whose `__init__` declares it without loading numba."""

from tomato_seg.methods.modes import MODES
from tomato_seg.methods.peaks import PEAKS
from tomato_seg.methods.regions import REGIONS
from tomato_seg.runtime.options import choice

METHODS = {method.name: method for method in (MODES, REGIONS, PEAKS)}

METHOD = choice(
    "method", METHODS, " ".join(f'"{method.name}": {method.summary}.' for method in METHODS.values()), default="modes"
)
BUILD = tuple({option.name: option for method in METHODS.values() for option in method.options}.values())
