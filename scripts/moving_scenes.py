"""Video with known segments and motion: an object from one BSDS500 photograph moves over another in a pan."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import bsds
import cv2
import numpy as np


class Frame(NamedTuple):
    image: np.ndarray
    truth: np.ndarray  # a person's drawing of the ground, with the object as 0
    origins: np.ndarray  # the flat index of each pixel in the frame before; -1 if it was hidden there


def objects(photos: list[tuple[np.ndarray, list[np.ndarray]]]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield photographs with the largest segment of their coarsest drawing that lies inside and holds 3 to 50%."""
    for photo, drawings in photos:
        drawing = min(drawings, key=np.max)
        rim = np.concatenate([drawing[0], drawing[-1], drawing[:, 0], drawing[:, -1]])
        shares = np.bincount(drawing.ravel()) / drawing.size
        shares[(np.bincount(rim, minlength=len(shares)) > 0.05 * len(rim)) | (shares > 0.5)] = 0
        if shares.max() >= 0.03:
            yield photo, drawing == shares.argmax()


def scenes(folder: Path, split: str, count: int, length: int, shape=(320, 480), seed=0) -> Iterator[Iterator[Frame]]:
    photos, rng = bsds.load(folder, split), np.random.default_rng(seed)
    found, wide = list(objects(photos)), [own for own in photos if own[0].shape[0] < own[0].shape[1]]
    for index in rng.permutation(len(found))[:count]:
        ground, drawings = wide[rng.integers(len(wide))]
        yield scene(*found[index], ground, drawings[0], length, shape, rng.spawn(1)[0])


def scene(photo, mask, ground, drawing, length, shape, rng) -> Iterator[Frame]:
    """The object crosses half of the view on a wavy path, turns by up to 20 degrees and grows or shrinks."""
    view, unit = np.array(shape[::-1]), shape[1] / 480
    size = min((rng.uniform(0.05, 0.15) * view.prod() / mask.sum()) ** 0.5, 1.3 * unit)
    middle, pan = np.argwhere(mask).mean(axis=0)[::-1], rng.uniform(-1, 1, 2) * [80, 40] * unit
    path, turn, growth = view * [rng.choice([-0.5, 0.5]), rng.uniform(-0.2, 0.2)], *rng.uniform(-1, 1, 2)
    places, before = np.indices(shape, np.float32)[::-1].transpose(1, 2, 0), None

    def placed(center, at, scale, angle):
        matrix = cv2.getRotationMatrix2D(center.astype(float).tolist(), angle, scale)
        matrix[:, 2] += at - center
        return np.vstack([matrix, [0, 0, 1]])

    def warped(values, matrix, how=cv2.INTER_LINEAR, border=cv2.BORDER_REFLECT):
        return cv2.warpAffine(values, matrix[:2], shape[::-1], flags=how, borderMode=border)

    for time in np.arange(length) / 40 - 0.5:
        at = view / 2 + time * path + [0, 15 * unit * np.sin(8 * time)]
        front = placed(middle, at, size * 1.2 ** (growth * time), 20 * turn * time)
        back = placed(np.array([240, 160]), view / 2 + time * pan, 1.2 * unit * 1.05**time, 0)
        cover = warped(np.float32(mask), front, border=cv2.BORDER_CONSTANT)[..., None]
        image = cover * warped(photo, front) + (1 - cover) * warped(ground, back)
        image = np.uint8((image + 2.5 * rng.standard_normal(image.shape, np.float32)).clip(0, 255).round())
        inside, origins = cover[..., 0] > 0.5, np.full(shape, -1)
        if before:
            moved = [cv2.transform(places, (old @ np.linalg.inv(new))[:2]) for old, new in zip(before, (front, back))]  # noqa: B905
            x, y = np.rint(np.where(inside[..., None], *moved)).astype(int).transpose(2, 0, 1)
            origins = np.ravel_multi_index((y, x), shape, "clip")
            origins[(x < 0) | (x >= shape[1]) | (y < 0) | (y >= shape[0]) | (before[2].take(origins) != inside)] = -1
        yield Frame(image, np.where(inside, 0, warped(drawing, back, cv2.INTER_NEAREST)), origins)
        before = front, back, inside


def kept(labels: np.ndarray, frames: list[Frame]) -> float:
    """Return the share of the pixels, followed along their true motion, that keep their id from a frame to the next."""
    steps = zip(labels[:-1], labels[1:], frames[1:], strict=True)
    return np.mean([np.mean((old.take(frame.origins) == new)[frame.origins >= 0]) for old, new, frame in steps])


def object_iou(labels: np.ndarray, frames: list[Frame], time: int) -> float:
    """Return how well the ids that lay mostly on the object in the first frame cover it at this time."""
    ids = np.flatnonzero(
        2 * np.bincount(labels[0].ravel(), frames[0].truth.ravel() == 0) > np.bincount(labels[0].ravel())
    )
    ours, true = np.isin(labels[time], ids), frames[time].truth == 0
    return (ours & true).sum() / (ours | true).sum()


def covering(labels: np.ndarray, frames: list[Frame]) -> float:
    tables = [bsds.overlaps(own, frame.truth) for own, frame in zip(labels, frames, strict=True)]
    return bsds.measures(tables)[:, 0].mean()
