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
MOST_AREAS = 255  # Some releases of pycocotools count them in a byte.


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
    if not len(features.shapes):
        return
    outlines = [[_with_slits(rings).ravel() for rings in parts] for parts in in_pixels(features.shapes)]
    for own, area, box, row in zip(outlines, *_measures(outlines, canvas), features.rows(), strict=True):
        yield {"category_id": 1, "iscrowd": 0, "area": area, "bbox": box, "segmentation": own, "attributes": row}


def _measures(outlines: list[list[np.ndarray]], canvas: Canvas) -> tuple[list[int], list[list[int]]]:
    """Return the areas and boxes of segments, whose parts do not overlap. To merge those would take quadratic time."""
    parts = mask.frPyObjects([part for own in outlines for part in own], *canvas.shape)
    areas = np.concatenate([mask.area(parts[at : at + MOST_AREAS]) for at in range(0, len(parts), MOST_AREAS)])
    corners, sizes = np.hsplit(mask.toBbox(parts).astype(np.int64), 2)
    corners_of_filled = np.where(areas[:, None] > 0, corners, max(canvas.shape))
    firsts = np.cumsum([0, *map(len, outlines[:-1])])
    stops = np.maximum.reduceat(corners + sizes, firsts)
    starts = np.minimum(np.minimum.reduceat(corners_of_filled, firsts), stops)
    return np.add.reduceat(areas.astype(np.int64), firsts).tolist(), np.hstack([starts, stops - starts]).tolist()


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
