"""`method="regions"`: fine ToMATo clusters, grouped into objects by colour, texture and edges."""

from tomato_seg.methods.regions.build import build_regions

__all__ = ["build_regions"]
