"""The calibration that MetaMorph and MetaXpress write: in XML, or in the tags of an STK file."""

from typing import Any

from tomato_seg.files.units import calibration


def describe(tiff: Any) -> dict[str, Any]:
    """Return fields of a header. These programs state a pixel size of 1 even where calibration is off."""
    if tiff.is_stk:
        notes = tiff.stk_metadata
        is_on, unit = notes.get("SpatialCalibration"), notes.get("CalibrationUnits")
        steps = {axis: (notes.get(f"{axis}Calibration"), unit) for axis in "YX"}
        return calibration(steps | {"Z": (notes.get("ZDistance", [0])[0], "µm")} if is_on else {})
    notes = tiff.metaseries_metadata.get("PlaneInfo", {})
    is_on, unit = notes.get("spatial-calibration-state"), notes.get("spatial-calibration-units")
    steps = {axis: (notes.get(f"spatial-calibration-{axis.lower()}"), unit) for axis in "YX"}
    return calibration(steps if is_on else {}) | {"channel_names": [notes.get("_IllumSetting_")]}
