"""Scenes, and those that come from labelled images."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image
from scipy import ndimage

from scripts.fit_peaks.chance import f32
from scripts.fit_peaks.shapes import territories

PATCH = 48  # The side of a nucleus in the atlas.


class Scene(NamedTuple):
    image: np.ndarray  # (height, width, 1 or 3), with black at 0
    labels: np.ndarray
    size: float  # the width of a typical object
    contrast: float  # of a typical object against the ground: below 0 if it is darker
    kind: str


def as_scene(image: np.ndarray, labels: np.ndarray, kind: str, contrast: float | None = None) -> Scene:
    """Return a scene, with its size and contrast measured."""
    image, areas = np.atleast_3d(image), np.bincount(labels.ravel())[1:]
    size = float(np.median(np.sqrt(areas[areas > 0] * 4 / np.pi))) if areas.any() else 20.0
    if contrast is None:
        brightness, is_object = image[::2, ::2].mean(axis=-1), labels[::2, ::2] > 0
        contrast = np.median(brightness[is_object]) - np.median(brightness[~is_object]) if is_object.any() else 0.3
    return Scene(image.astype(np.float16), labels.astype(np.uint16), size, float(contrast), kind)


def load(folder: Path) -> list[Scene]:
    """Return each KIND_NAME.png with its KIND_NAME.labels.png."""
    scenes = []
    for path in sorted(folder.glob("*.labels.png")):
        image = np.asarray(Image.open(str(path).replace(".labels", ""))) / f32(255)
        scenes.append(as_scene(image, np.asarray(Image.open(path)), path.name.split("_")[0]))
    return scenes


def stain_amount(scene: Scene) -> np.ndarray:
    """Return how much stain each pixel of a labelled image holds: 0 on the ground, and 1 in a typical nucleus."""
    amount = scene.image.astype(f32)[..., :2].mean(axis=-1)
    amount = amount if scene.contrast > 0 else -np.log(amount + f32(0.04))
    ground, typical = np.percentile(amount[scene.labels == 0], 30), np.median(amount[scene.labels > 0])
    return np.maximum(amount - f32(ground), 0) / f32(max(typical - ground, 0.01))


def chromatin_atlas(scenes: list[Scene]) -> np.ndarray:
    """Return (count, PATCH, PATCH) insides of large real nuclei, each with a mean of 1 and spread over its square."""
    patches = []
    for scene in scenes:
        amount = stain_amount(scene)
        boxes = [(number, box) for number, box in enumerate(ndimage.find_objects(scene.labels), 1) if box]
        for number, box in boxes[: 60 if scene.kind == "stained" else 10]:
            inside = ndimage.binary_erosion(scene.labels[box] == number, iterations=2)
            if inside.sum() > 200 and inside.mean() > 0.45 and amount[box][inside].mean() > 0.4:
                nearest = territories((np.arange(1, inside.size + 1).reshape(inside.shape) * inside).astype(int))[0]
                patch = amount[box].ravel()[nearest - 1] / amount[box][inside].mean()
                patches.append(cv2.resize(patch, (PATCH, PATCH)))
    return np.array(patches)
