"""`method="modes"`: the paper's pipeline."""

from tomato_seg.methods.modes.build import build_modes

__all__ = ["build_modes"]
