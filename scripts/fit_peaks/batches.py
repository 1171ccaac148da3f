"""The scenes to learn from, and batches of changed crops with their targets."""

from collections import Counter
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from scripts.fit_peaks import camera
from scripts.fit_peaks.chance import Chance, blur, f32
from scripts.fit_peaks.labelled import Scene, chromatin_atlas
from scripts.fit_peaks.nuclei import fluorescence
from scripts.fit_peaks.shapes import depth
from scripts.fit_peaks.things import empty, things
from scripts.fit_peaks.tissue import tissue
from tomato_seg.methods.peaks.contrast import REACH, network_input

Kinds = Sequence[Callable[[Chance, np.ndarray], Scene]]
Crops = Sequence[tuple[int, int, int]]

REAL_SHARE = 0.46
HARD_SHARE = 0.3  # Of the generated scenes, in a stage that has hard kinds.
DRAWN_ON = 0.13  # The share of crops with a fill or a scale bar.
LABELLED = {"fluo": 1.0, "stained": 1.5, "brightfield": 1.3}  # How much more often each kind of image is drawn.
# The side of the crops, their number, and the width of their largest typical object.
SMALL = ((96, 18, 42), (96, 18, 42), (128, 10, 64), (128, 10, 64), (160, 7, 100), (224, 4, 160))
# In a small crop the coarse levels always see its frame, and then miss objects in the middle of a large image.
LARGE = ((320, 2, 42), (128, 10, 64), (448, 1, 42), (320, 2, 64), (224, 4, 160), (384, 1, 100))


def generate(labelled: list[Scene], count: int, seed: int, hard: Kinds) -> list[Scene]:
    atlas = chromatin_atlas(labelled)
    stained, dense = (
        [scene for scene in labelled if scene.kind == kind and scene.labels.max() > 20 and scene.size < 40]
        for kind in ("stained", "fluo")
    )

    def scene(rng: Chance) -> Scene:
        if hard and rng.happens(HARD_SHARE):
            return rng.pick(*hard)(rng, atlas)
        size, kind = rng.pick(rng.between(5, 150), rng.between(6, 60), rng.between(10, 40)), rng.random()
        if kind < 0.36:
            return fluorescence(rng, size, atlas)
        if kind < 0.72:
            source = rng.pick(*rng.pick(stained, stained, dense)) if rng.happens(0.25) else None
            return tissue(rng, max(size, 9) if rng.happens(0.25) else rng.between(13, 36), atlas, source)
        return things(rng, size) if kind < 0.91 else empty(rng)

    return [scene(Chance(seed, 0, number)) for number in range(count)]


class Batches:
    """Batches that depend only on the seed and the step, so that a run can be resumed."""

    def __init__(self, labelled: list[Scene], count: int, seed: int, hard: Kinds, crops: Crops) -> None:
        self.crops = crops
        generated, self.drawn_on = generate(labelled, count, seed, hard), DRAWN_ON + bool(hard) * HARD_SHARE / 3
        # Images of one kind and shape come from one experiment; the rare experiments are drawn more often.
        experiments = Counter((scene.kind, scene.labels.shape) for scene in labelled)
        chances = np.array([LABELLED[one.kind] * experiments[one.kind, one.labels.shape] ** -0.35 for one in labelled])
        chances = np.append(REAL_SHARE * chances / chances.sum(), [(1 - REAL_SHARE) / len(generated)] * len(generated))
        self.scenes, self.cumulative, self.seed = labelled + generated, np.cumsum(chances), seed

    def __getitem__(self, step: int) -> list[np.ndarray]:
        """Return inputs, polarities, and targets: the foreground, the height and the weight of each pixel."""
        rng, (side, count, widest) = Chance(self.seed, 1, step), self.crops[step % len(self.crops)]
        samples = []
        while len(samples) < count:
            scene = self.scenes[np.searchsorted(self.cumulative[:-1], rng.random())]
            zoom = choose_zoom(rng, scene, widest)
            if 4.8 < zoom * scene.size < widest * 1.25:
                image, labels, is_known = crop(rng, scene, side, zoom)
                image, labels, polarity = photograph(
                    rng, image, labels, scene._replace(size=zoom * scene.size), self.drawn_on
                )
                # In a whole image the levels vary from place to place, which in a crop takes a shorter reach.
                reach = rng.pick(4, 8, REACH, REACH) if zoom * scene.size < 36 else REACH
                inputs = network_input(np.ascontiguousarray(image.transpose(2, 0, 1)[:, None], f32), reach)[0]
                hint = polarity * rng.happens(0.2)
                if scene.kind == "things" and rng.happens(0.08):  # Objects of the other polarity are not wanted.
                    hint, labels = -polarity, 0 * labels
                samples.append((inputs, f32(hint), targets(labels, is_known)))
        return [np.stack(part) for part in zip(*samples, strict=True)]


def choose_zoom(rng: Chance, scene: Scene, widest: float) -> float:
    if widest > 64 and rng.happens(0.45):  # Large crops are there for large objects.
        return min(rng.uniform(0.4, 1) * widest / scene.size, 4)
    return rng.pick(1, 1, rng.between(0.75, 1.35), rng.between(0.75, 1.35), rng.between(0.5, 2.2))


def crop(rng: Chance, scene: Scene, side: int, zoom: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a turned, mirrored and zoomed crop, mostly near an object; its labels; and where it is in the scene."""
    shape = np.array(scene.labels.shape)
    centers = (rng.random((40, 2)) * shape).astype(int)
    center = centers[np.argmax(scene.labels[tuple(centers.T)] > 0) * rng.happens(0.85)] + rng.normal(
        0, side / zoom / 5, 2
    )
    half = np.minimum(side / zoom / 2, shape / 2)
    center = np.rint(center.clip(half, shape - half))
    turn = rng.integers(4) * np.pi / 2 if zoom == 1 or 1.3 * side / zoom > shape.min() else rng.uniform(0, 2 * np.pi)
    axes = np.diag([rng.pick(-1, 1), 1] * (1 if zoom == 1 else rng.spread(0.08, 2))) / zoom
    matrix = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) @ axes

    far = int(0.85 * side / zoom) + 4
    corner = np.maximum(center - far, 0).astype(int)
    box = tuple(slice(at, at + 2 * far) for at in corner)
    matrix = np.column_stack([matrix, (center - corner)[::-1] - 0.5 - matrix @ np.full(2, (side - 1) / 2)])

    def warp(values: np.ndarray, order: int, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
        return cv2.warpAffine(values, matrix, (side, side), flags=order | cv2.WARP_INVERSE_MAP, borderMode=border)

    image, labels = scene.image[box].astype(f32), np.ascontiguousarray(scene.labels[box])
    image = blur(image, rng.uniform(0.3, 1) * (1 / zoom - 1)) if zoom < 0.8 else image
    image = warp(image, rng.pick(cv2.INTER_LINEAR, cv2.INTER_CUBIC)).reshape(side, side, -1)
    is_known = warp(np.ones(labels.shape, np.uint8), cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
    return image.clip(0), warp(labels, cv2.INTER_NEAREST), is_known


def photograph(
    rng: Chance, image: np.ndarray, labels: np.ndarray, scene: Scene, drawn_on: float
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the crop in other colours and through a faulty camera, its labels, and whether objects are bright (1)."""
    image, polarity = recolored(rng, image, scene)
    if scene.kind in LABELLED and rng.happens(0.55):
        return image, labels, polarity
    contrast, size = max(abs(scene.contrast), 0.01), scene.size
    is_stain = scene.kind in ("tissue", "stained", "brightfield")
    if not is_stain or rng.happens(0.4):
        image = camera.lit_unevenly(rng, image, contrast / (1 + is_stain))
    if scene.kind in LABELLED and rng.happens(0.25):
        image = blur(image, rng.uniform(0.02, 0.08) * size, rng.uniform(0.02, 0.06) * size)
    loudest = 0.25 if is_stain or scene.kind == "clear" else min(size / 22, 1.5)
    noise = contrast * rng.pick(rng.between(0.01, loudest), loudest * rng.uniform(0.05, 1) ** 1.5)
    if scene.kind == "empty":
        noise = contrast * rng.between(0.05, 5)
    if rng.happens(0.93):
        image = camera.with_noise(rng, image, noise, 5 if scene.kind == "empty" else min(size / 6, 4))
    if size > 9 and not is_stain and rng.happens(0.12):
        image = camera.stretched(rng, image, rng.uniform(1.5, min(size / 4, 6)))
    image = camera.stored(rng, image, contrast, noise)
    if rng.happens(0.06):  # Beyond the rim of a dish or a field stop there are no objects.
        beyond = camera.step(camera.region(rng, len(image)), rng.between(1, 8))[..., None]
        bench = image.mean() * rng.between(0.05, 2) + noise * rng.grain(0, len(image))[..., None]
        image, labels = image + beyond * (bench - image), labels * (beyond[..., 0] < 0.5)
    if scene.kind == "marked" or rng.happens(drawn_on):
        image, is_hidden = camera.drawn_on(rng, image, contrast, scene.kind == "marked")
        labels = labels * ~is_hidden
    return image, labels, polarity


def recolored(rng: Chance, image: np.ndarray, scene: Scene) -> tuple[np.ndarray, int]:
    """Return the crop with another gamma, tint or polarity, and that polarity."""
    polarity = 1 if scene.contrast > 0 else -1
    if rng.happens(0.3):
        mean = image.mean() + 1e-3
        image = mean * (image / mean) ** rng.between(0.7, 1.4)
    if image.shape[-1] == 3 and polarity < 0:
        if rng.happens(0.6):  # Other stains and another lamp.
            mixing = np.eye(3) + rng.normal(0, 0.09, (3, 3))
            density = -np.log(image + f32(0.02))
            density -= rng.maybe(0.6, 1) * density[::8, ::8].min(axis=(0, 1))
            image = np.exp(-cv2.transform(density, mixing)) * rng.spread(0.04, 3)
        if rng.happens(0.12):
            image = image.mean(axis=-1, keepdims=True)
        elif rng.happens(0.04):
            image = image[..., rng.permutation(3)]
    if image.shape[-1] == 1:
        if rng.happens(0.1):
            image, polarity = image.max() * rng.uniform(1, 1.5) - image, -polarity
        if rng.happens(0.07):
            tint = rng.pick(*np.eye(3), rng.random(3) + 0.1) if polarity > 0 else rng.spread(0.25, 3)
            image = image * (tint / tint.mean()).astype(f32)
    return image, polarity * (scene.kind != "clear")


def targets(labels: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Return the foreground, the distance to the outline over its largest in the object, and the weights.

    Small objects, and the contacts between objects, weigh more for each pixel, since scores count objects. A crowded
    crop weighs less for each, or sparse fields would count for nothing.
    """
    inside, depths = labels > 0, depth(labels)
    deepest = np.zeros(int(labels.max()) + 1, f32)
    np.maximum.at(deepest, labels.ravel(), depths.ravel())
    radii, box = deepest[labels], np.ones((5, 5), np.uint8)
    weights = cv2.dilate(inside * (9 / radii).clip(0.6, 2.5), box)
    is_contact = cv2.dilate(labels, box) - np.uint16(1) != cv2.erode(labels - np.uint16(1), box)
    weights = np.maximum(weights, f32(0.6)) * (1 + f32(1.5) * is_contact) * is_known
    weights /= (0.25 + 2 * np.mean(weights * inside)) ** 0.75
    return np.stack([inside, inside * depths / np.maximum(radii, f32(1.5)), weights], dtype=f32)
