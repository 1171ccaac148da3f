"""The files that GIS programs keep beside an image. GDAL reads them; here they are only found."""

import os
from pathlib import Path

from tomato_seg.files.messages import decoding


def find_sidecars(path: Path) -> dict[str, Path]:
    """Return the sidecars of an image by kind: "aux", "mask", "world", "rpc" and "mapinfo"."""
    name, suffix = str(path), path.suffix.lower()
    stem = name[: len(name) - len(suffix)]
    endings = {
        "aux": (name, [".aux.xml"]),
        "mask": (name, [".msk"]),
        "world": (stem, [f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld"] if suffix else []),
        "rpc": (stem, [".rpb", "_rpc.txt"] if suffix in (".tif", ".tiff", ".jp2") else []),
        "mapinfo": (stem, [".tab"]),
    }
    return {
        kind: Path(start + spelled)
        for kind, (start, own) in endings.items()
        for ending in own
        for spelled in (ending, ending.upper())
        if os.access(start + spelled, os.F_OK)
    }


def states_coordinate_system(path: Path) -> bool:
    """Return whether an `.aux.xml` file has a coordinate system, or raise an error that names it if it is malformed."""
    from xml.etree import ElementTree

    with decoding(f"its sidecar {path.name}"):
        root = ElementTree.fromstring(path.read_text("utf-8-sig", errors="replace").strip())  # GDAL takes any encoding.
        if root.findtext("GeoTransform", ",,,,,").count(",") != 5:
            raise ValueError("its GeoTransform does not have six numbers")
    return bool(root.findtext("SRS", "").strip())
