"""Image segmentation and clustering by topological persistence (ToMATo)."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Names load on first use, so that importing the package loads neither numba, matplotlib nor Qt.
_EXPORTS = {
    "segment": "api",
    "build_hierarchy": "api",
    "confidence": "api",
    "cluster_graph": "core.graph",
    "hierarchy_confidence": "image.confidence",
    "false_color": "render.false_color",
    "overlay": "results",
    "mean_color": "results",
    "region_table": "results",
    "touching_segments": "image.measure",
    "plot_hierarchy": "render.plots",
    "Picture": "files.picture",
    "read_image": "files.read",
    "read_lazily": "files.lazy",
    "read_mask": "files.masks",
    "write_labels": "files.write",
    "write_picture": "files.write",
    "write_table": "files.write",
}
__all__ = list(_EXPORTS)
# These need an extra, which a star import should not ask for.
_EXPORTS |= {"ToMATo": "points", "segment_tiled": "tiled", "write_tiled": "tiled"}


def __getattr__(name: str) -> Any:
    if name == "compare":
        return import_module(f"{__name__}.compare")
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "compare", "__version__"]
