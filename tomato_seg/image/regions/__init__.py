"""`method="regions"`: fine ToMATo clusters, grouped into objects by colour, texture and edges."""

from tomato_seg.image.regions.build import OPTIONS, build_regions

__all__ = ["OPTIONS", "build_regions"]
