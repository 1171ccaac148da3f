"""What the samples of a TIFF image mean, by its tags."""

from typing import Any

import numpy as np
import tifffile

from tomato_seg.files.formats.tiff.series import JPEG_COMPRESSIONS
from tomato_seg.files.messages import UnreadableImageError
from tomato_seg.files.samples import Encoding

# By photometric interpretation: the colour model, and how many samples it takes.
_MODELS = {
    0: ("negative", 1),
    1: ("bands", 1),
    2: ("rgb", 3),
    3: ("palette", 1),
    5: ("cmyk", 4),
    6: ("ycbcr", 3),
    8: ("lab", 3),
    9: ("icclab", 3),
}
_ASSOCIATED_ALPHA, _UNASSOCIATED_ALPHA = 1, 2
_APERIO_YCBCR, _APERIO_RGB = 33003, 33005  # Compressions.


def encoding_of(series: Any) -> Encoding:
    """Return the colour model, alpha and depth of a tifffile series."""
    page, tiff = series.keyframe, series.parent
    if page.dtype is None:
        raise UnreadableImageError("its samples are of an unknown type, not real numbers")
    model, colors = _color_model(series)
    extras = dict(enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples)))
    alpha = next((sample for sample, kind in extras.items() if kind in (_ASSOCIATED_ALPHA, _UNASSOCIATED_ALPHA)), None)
    if (model, page.samplesperpixel, extras) == ("rgb", 4, {}):
        alpha = 3  # So OpenCV writes RGBA, and viewers read it.
    if ("C" in series.axes and not has_pages_as_channels(series)) or "S" not in series.axes:
        model, alpha = model if colors == 1 else "bands", None  # Several channels of several samples are just bands.

    is_packed = series.dtype.kind == "u" and isinstance(page.bitspersample, int)
    return Encoding(
        model=model,
        bits=page.bitspersample if is_packed and page.bitspersample < 8 * series.dtype.itemsize else None,
        alpha=alpha,
        premultiplied=alpha is not None and extras.get(alpha) == _ASSOCIATED_ALPHA,
        palette=_palette(page.colormap) if model == "palette" else None,
        profile=page.iccprofile,
        lossy=page.compression in JPEG_COMPRESSIONS,
        from_array=tiff.is_shaped or tiff.is_imagej or tiff.is_ome,
    )


def _color_model(series: Any) -> tuple[str, int]:
    """Return the model of the decoded samples, and how many of them it takes."""
    page = series.keyframe
    photometric = page.tags.valueof("PhotometricInterpretation", 1)
    if photometric not in _MODELS:
        kind = getattr(photometric, "name", photometric)
        raise UnreadableImageError(f"TIFF colours of kind {kind} are not supported; export it as RGB or grey")
    model, colors = _MODELS[photometric]
    is_microscopy = series.parent.is_imagej or series.kind in ("ome", "lsm")  # Its tables only tint the intensities.
    is_tinted = is_microscopy and model in ("palette", "negative")
    if page.samplesperpixel < colors or is_tinted or (model == "palette" and page.colormap is None):
        return "bands", 1
    if page.compression == _APERIO_YCBCR and page.is_svs and colors == 3:
        return "rgb" if _is_subsampled(page) else "ycbcr", 3  # The decoder converts only subsampled colours.
    is_converted = model == "ycbcr" and page.compression in (*JPEG_COMPRESSIONS, _APERIO_YCBCR, _APERIO_RGB)
    return "rgb" if is_converted else model, colors


def _is_subsampled(page: Any) -> bool:
    """Return whether the second component of a page's JPEG 2000 tiles has fewer columns than the first."""
    file = page.parent.filehandle
    file.seek(max(page.dataoffsets) + 46)  # Its XRsiz, in the SIZ segment that starts each codestream.
    return file.read(1) != b"\1"


def _palette(colormap: np.ndarray) -> np.ndarray:
    """Return 8-bit rows. The standard asks for 16-bit entries, but some programs write 8."""
    return np.ascontiguousarray((colormap >> 8 if colormap.max() > 255 else colormap).T, np.uint8)


def has_pages_as_channels(series: Any) -> bool:
    """Unless it is given axes, tifffile calls the colour pages of an ImageJ or OME file channels."""
    page = series.keyframe
    is_rgb = page.photometric == tifffile.PHOTOMETRIC.RGB and series.axes == "CYXS"
    return is_rgb and page.software.startswith("tifffile")
