"""Image segmentation and clustering by topological persistence (ToMATo)."""

import lazy_loader

__version__ = "0.3.0"

# The stub beside this file lists the names. They load on first use, so the import loads no numba, matplotlib or Qt.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("ToMATo", "compare", "write_tiled")]  # Those need an extra.
