"""The frames of one DICOM file: where each lies, and its values. No element that names the patient is read."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
import pydicom
from pydicom import pixels, uid
from pydicom.encaps import generate_frames

from tomato_seg.files.messages import UnreadableImageError, decoding
from tomato_seg.files.samples import rescaled

_PROJECTIONS = ("CR", "DX", "MG", "IO", "PX", "RF", "XA", "US", "XC", "ES", "GM", "OP")  # Their files are no slices.
_DECODERS = {  # pydicom would ask for more packages for these.
    **dict.fromkeys((uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit), imagecodecs.jpeg_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, imagecodecs.jpeg2k_decode),
}


class Frame(NamedTuple):
    """One plane. Lengths are in millimetres, and places along the patient's left, posterior and superior."""

    path: Path
    number: int  # Within its file.
    series: tuple[Any, ...]  # The same for all frames of one image.
    series_number: str
    order: tuple[int, ...]  # In time, among the frames at one place.
    shape: tuple[int, ...]
    dtype: np.dtype
    bits: int
    rescale: tuple[float, float]  # Slope and intercept.
    padding: int | None  # The stored value outside the scanned field.
    position: tuple[float, ...]  # Of the first pixel; empty if it is not known.
    directions: tuple[float, ...]  # Along a row, then down a column.
    pixel_size: tuple[float, ...]  # Height and width.
    slice_step: float | None
    milliseconds: float | None


def frames_of(path: Path) -> list[Frame]:
    """Return the frames of a file; none if it is a report or another file without pixels."""
    status = path.stat()
    return _frames(path.absolute(), status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=8192)  # Finding a file's series looks at its whole folder, and opening it looks again.
def _frames(path: Path, *_version: int) -> list[Frame]:
    with decoding(path.name):
        file = pydicom.dcmread(path, stop_before_pixels=True, force=True)
        if "Rows" not in file:
            kind = file.file_meta.get("MediaStorageSOPClassUID") or file.get("SOPClassUID")
            if "Image" in getattr(kind, "name", "Image"):
                raise EOFError("it does not give the size of its image")
            return []
        count = int(file.get("NumberOfFrames") or 1)
        if count > 1 and "TotalPixelMatrixRows" in file:
            raise NotImplementedError("a DICOM slide in tiles; convert it to OME-TIFF")
        if count > path.stat().st_size:
            raise EOFError(f"it is too short for {count:,} frames")
        if "PerFrameFunctionalGroupsSequence" in file or "GridFrameOffsetVector" in file:
            return [_frame(path, file, number, count) for number in range(count)]
        first = _frame(path, file, 0, count)
        return [first._replace(number=number, order=(*first.order[:-1], number)) for number in range(count)]


def _frame(path: Path, file: Any, number: int, count: int) -> Frame:
    own = file.PerFrameFunctionalGroupsSequence[number] if file.get("PerFrameFunctionalGroupsSequence") else None
    groups = [group for group in (own, *file.get("SharedFunctionalGroupsSequence", ())) if group is not None]

    def value(name: str, sequence: str = "") -> Any:
        """An enhanced file keeps an element in a sequence, for each frame or for all."""
        holders = [group[sequence][0] for group in groups if sequence and group.get(sequence)]
        return next((found for each in (*holders, file) if (found := each.get(name)) not in (None, "")), None)

    def numbers(name: str, sequence: str = "") -> tuple[float, ...]:
        found = value(name, sequence)
        return () if found is None else tuple(np.ravel(np.array(found, float)).tolist())

    position = numbers("ImagePositionPatient", "PlanePositionSequence")
    directions = numbers("ImageOrientationPatient", "PlaneOrientationSequence") or (1, 0, 0, 0, 1, 0)
    if position and (offsets := numbers("GridFrameOffsetVector")):  # A dose grid.
        position = tuple(position + (offsets[number] - offsets[0]) * np.cross(directions[:3], directions[3:]))
    is_palette = file.PhotometricInterpretation == "PALETTE COLOR"
    shape = (file.Rows, file.Columns, *[3] * (is_palette or file.SamplesPerPixel > 1))
    table = file if is_palette else (file.get("ModalityLUTSequence") or [None])[0]
    if table is None:
        dtype, bits = np.dtype(f"{'ui'[file.PixelRepresentation]}{max(file.BitsAllocated // 8, 1)}"), file.BitsStored
    else:
        dtype, bits = np.dtype(np.uint16), table.get("RedPaletteColorLookupTableDescriptor", [16])[-1]
    is_alone = count > 1 or (not position and file.get("Modality") in _PROJECTIONS)
    slope = numbers("RescaleSlope", "PixelValueTransformationSequence") or numbers("DoseGridScaling") or (1,)
    intercept = numbers("RescaleIntercept", "PixelValueTransformationSequence") or (0,)
    step = value("SpacingBetweenSlices", "PixelMeasuresSequence") or value("SliceThickness", "PixelMeasuresSequence")
    pixel_size = numbers("PixelSpacing", "PixelMeasuresSequence") or numbers("ImagerPixelSpacing")
    return Frame(
        path=path,
        number=number,
        series=(file.get("SeriesInstanceUID"), shape, *np.round(directions, 2).tolist(), path if is_alone else None),
        series_number=str(value("SeriesNumber") or ""),
        order=(int(value("TemporalPositionIdentifier") or 0), int(value("InstanceNumber") or 0), number),
        shape=shape,
        dtype=dtype,
        bits=bits,
        rescale=(slope[0] or 1, intercept[0]) if table is None and len(shape) == 2 else (1, 0),
        padding=padding if table is None and isinstance(padding := value("PixelPaddingValue"), int) else None,
        position=position,
        directions=directions,
        pixel_size=(pixel_size * 2)[:2],  # Some programs give a square pixel one size.
        slice_step=float(step) if step else None,
        milliseconds=next(iter(numbers("FrameTime")), None),
    )


def decode_frames(frames: list[Frame], dtype: np.dtype) -> Iterator[np.ndarray]:
    """Yield the rescaled values of each frame. A file is read once for a run of its frames."""
    for path, run in groupby(frames, lambda frame: frame.path):
        with decoding(path.name):
            own, file = list(run), pydicom.dcmread(path, force=True)
            planes = _samples(file, [frame.number for frame in own])
            for frame in own:
                yield rescaled(_looked_up(next(planes), file), *frame.rescale, dtype).reshape(frame.shape)


def _samples(file: Any, numbers: list[int]) -> Iterator[np.ndarray]:
    """Yield the stored values of these frames, with colours as RGB."""
    plain = uid.ImplicitVRLittleEndian if file.original_encoding[0] else uid.ExplicitVRLittleEndian
    syntax = file.file_meta.TransferSyntaxUID = file.file_meta.get("TransferSyntaxUID") or plain
    count = int(file.get("NumberOfFrames") or 1)
    if syntax in uid.MPEGTransferSyntaxes:
        raise UnreadableImageError("DICOM video is not supported; export it as MP4")
    if syntax not in _DECODERS:
        yield from pixels.iter_pixels(file, indices=None if numbers == list(range(count)) else numbers)
        return
    encoded = list(generate_frames(file.PixelData, number_of_frames=count))
    for number in numbers:
        values = _DECODERS[syntax](encoded[number])
        if file.PhotometricInterpretation == "YBR_FULL" and syntax not in uid.JPEGTransferSyntaxes:
            values = pixels.convert_color_space(values, "YBR_FULL", "RGB")
        if file.PixelRepresentation:  # The sign is in the highest bit that is stored.
            spare = 32 - file.BitsStored
            values = values.astype(np.int32) << spare >> spare
        yield values


def _looked_up(samples: np.ndarray, file: Any) -> np.ndarray:
    if file.PhotometricInterpretation == "PALETTE COLOR":
        return pixels.apply_color_lut(samples, file)[..., :3]
    return pixels.apply_modality_lut(samples, file) if file.get("ModalityLUTSequence") else samples
