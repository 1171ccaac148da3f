"""COCO, for annotation tools. One file holds any number of images."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask

from tomato_seg.outlines.features import Add, Canvas, Features, in_pixels, json_list

Annotations = Iterable[dict[str, Any]]


@contextmanager
def writer(draft: Path, canvas: Canvas) -> Iterator[Add]:
    """Yield a function that appends the features of a single image."""
    with collection(draft, [canvas]) as extend:
        yield lambda features: extend(0, annotations(features, canvas))


@contextmanager
def collection(draft: Path, canvases: Iterable[Canvas]) -> Iterator[Any]:
    """Yield a function that takes the place of an image among `canvases`, and annotations to append for it."""
    images = [
        {"id": number, "file_name": canvas.name, "height": canvas.shape[0], "width": canvas.shape[1]}
        for number, canvas in enumerate(canvases, 1)
    ]
    categories = [{"id": 1, "name": "segment", "supercategory": ""}]
    head = {"info": {}, "licenses": [], "categories": categories, "images": images}
    ids = count(1)
    with draft.open("wb") as file:
        file.write(f'{json.dumps(head)[:-1]}, "annotations":'.encode())  # In ASCII, as pycocotools names no encoding.
        with json_list(file) as extend:
            yield lambda place, own: extend({"id": next(ids), "image_id": place + 1} | one for one in own)
        file.write(b"}\n")


def annotations(features: Features, canvas: Canvas) -> Annotations:
    """Yield an annotation for each segment. Its area and box are those of the pixels that pycocotools fills."""
    for parts, row in zip(in_pixels(features.shapes), features.rows(), strict=True):
        outlines = [_with_slits(rings).ravel() for rings in parts]
        measures = _measures(mask.frPyObjects(outlines, *canvas.shape))
        yield {"category_id": 1, "iscrowd": 0, **measures, "segmentation": outlines, "attributes": row}


def _measures(parts: list[Any]) -> dict[str, Any]:
    """Return the area and the box of parts that do not overlap. To merge them first would take quadratic time."""
    areas = [int(mask.area(part)) for part in parts]
    boxes = [mask.toBbox(part).astype(int).tolist() for part, area in zip(parts, areas, strict=True) if area]
    left, top = (min((box[axis] for box in boxes), default=0) for axis in (0, 1))
    right, bottom = (max((box[axis] + box[axis + 2] for box in boxes), default=0) for axis in (0, 1))
    return {"area": sum(areas), "bbox": [left, top, right - left, bottom - top]}


def _with_slits(rings: list[np.ndarray]) -> np.ndarray:
    """Return one open ring that goes into each hole and back on the same line.

    COCO's polygons have no holes, and not every tool reads its other form, the run lengths.
    """
    shell, holes = rings[0][:-1], rings[1:]
    if not holes:
        return shell
    from scipy.spatial import KDTree

    nearest = KDTree(shell).query([hole[0] for hole in holes])[1]
    detours = [np.concatenate([shell[at : at + 1], hole]) for at, hole in zip(nearest, holes, strict=True)]
    return np.insert(shell, nearest.repeat(list(map(len, detours))), np.concatenate(detours), axis=0)
