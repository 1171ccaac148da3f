"""Images too large for memory, tile by tile on dask, with the same segments as in memory."""

from tomato_seg.runtime.extras import needs_extra

with needs_extra("tiled"):
    from tomato_seg.tiled.write import write_tiled

__all__ = ["write_tiled"]
