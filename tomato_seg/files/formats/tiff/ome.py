"""OME-XML: which images a file has a part in, their other files, their voxel size and their channels."""

import math
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import tifffile

from tomato_seg.files.messages import UnreadableImageError, decoding
from tomato_seg.files.units import calibration


class MalformedError(UnreadableImageError):
    """A file's own OME-XML is not well-formed."""


class Image(NamedTuple):
    """One image of an OME-XML document."""

    root: ElementTree.Element
    element: ElementTree.Element
    files: dict[Path, str | None]  # Each file that holds some of its planes, with that file's UUID.
    is_whole_document: bool  # Whether the opened file's own XML describes just this image.

    @property
    def name(self) -> str:
        return self.element.get("Name", "")

    def alone(self) -> tuple[Path, str | None]:
        """Return a file of this image and, unless its own XML will do, a document of this image alone.

        tifffile would otherwise open the files of all images, and number them without those that it fails on.
        """
        if missing := [file.name for file in self.files if not file.is_file()]:
            raise UnreadableImageError(f"some of its planes are in {missing[0]}, which is not beside it")
        pixels = self.element.findall("{*}Pixels")[0]
        planes = math.prod(int(pixels.get(f"Size{axis}", 1)) for axis in "ZCT")
        if planes > sum(file.stat().st_size for file in self.files) // 8:  # tifffile would list them all first.
            raise EOFError(f"it is too short for {planes:,} planes")
        file, uuid = next(iter(self.files.items()))
        if self.is_whole_document and len(self.files) == 1:
            return file, None
        root = ElementTree.Element(self.root.tag, {"UUID": uuid} if uuid else {})
        root.extend([self.element, *self.root.findall("{*}StructuredAnnotations")])
        return file, ElementTree.tostring(root, "unicode")


def is_companion(path: Path) -> bool:
    """Return whether a file is bare XML, not TIFF."""
    with path.open("rb") as file:
        return file.read(2) not in (b"II", b"MM")


def images_of(path: Path, tiff: Any) -> list[Image]:
    """Return the images that have planes in an open TIFF file; or all those of a companion, if `tiff` is None."""
    if tiff is not None and not tiff.is_ome:
        return []
    try:
        root = ElementTree.fromstring(path.read_bytes() if tiff is None else tiff.ome_metadata)
    except ElementTree.ParseError as error:
        raise MalformedError(f"its OME-XML is truncated or damaged ({error})") from error
    home, own_uuid = path, root.get("UUID")
    if (pointer := root.find("{*}BinaryOnly")) is not None:
        home = path.parent / pointer.attrib["MetadataFile"]
        root = _read_document(home)

    def file_of(uuid: ElementTree.Element | None) -> tuple[Path, str | None]:
        if uuid is None:
            return home, root.get("UUID")
        is_own = uuid.text == own_uuid or "FileName" not in uuid.attrib  # The UUID survives a renaming.
        return path if is_own else path.parent / uuid.attrib["FileName"], uuid.text

    elements, images = root.findall("{*}Image"), []
    for element in elements:
        files = dict(file_of(data.find("{*}UUID")) for data in element.iterfind("{*}Pixels/{*}TiffData"))
        if files:
            images.append(Image(root, element, files, len(elements) == 1 and tiff is not None and home == path))
    if tiff is None and not images:
        raise UnreadableImageError("it is OME-XML that names no TIFF file")
    return [image for image in images if path in image.files] or images


def _read_document(path: Path) -> ElementTree.Element:
    if not path.is_file():
        raise UnreadableImageError(f"its axes and voxel size are in {path.name}, which is not beside it")
    with decoding(f"its companion {path.name}"):
        if is_companion(path):
            return ElementTree.fromstring(path.read_bytes())
        with tifffile.TiffFile(path) as tiff:
            return ElementTree.fromstring(tiff.ome_metadata)


def describe(xml: str) -> dict[str, Any]:
    """Return the fields of a header, from a document of one image."""
    pixels = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")[0]
    steps = {axis: (pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm")) for axis in "ZYX"}
    steps["T"] = pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")
    return calibration(steps) | {"channel_names": [each.get("Name") for each in pixels.iterfind("{*}Channel")]}
