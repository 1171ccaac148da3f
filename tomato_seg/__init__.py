"""Image segmentation and clustering by topological persistence (ToMATo)."""

from importlib.util import find_spec

import lazy_loader

__version__ = "0.3.1"

# The stub beside this file lists the names. They load on first use, so the import loads no numba, matplotlib or Qt.
__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
_NEEDS = {
    "ToMATo": ["sklearn"],
    "write_outlines": ["orjson", "shapely"],
    "write_tiled": ["dask", "distributed", "zarr"],
}


def __dir__() -> list[str]:
    """Leave out a name whose extra is missing, since `help` and `import *` load all that are listed."""
    return [name for name in _names if all(map(find_spec, _NEEDS.get(name, ())))]


__all__ = [name for name in __dir__() if name not in ("ToMATo", "compare", "write_tiled")]  # Those are slow to load.
