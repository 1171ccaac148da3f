"""The stain in and around generated nuclei, and scenes of fluorescence."""

import cv2
import numpy as np

from scripts.fit_peaks.chance import Chance, blur, f32, step
from scripts.fit_peaks.labelled import PATCH, Scene, as_scene
from scripts.fit_peaks.shapes import Layout, depth, scatter, territories


def chromatin(rng: Chance, layout: Layout, size: float, atlas: np.ndarray, hollow: float) -> np.ndarray:
    """Return the stain in each nucleus, about 1: real or grainy, with spots. A share `hollow` is vesicular."""

    def each(most: float, share: float = 1) -> np.ndarray:
        return (most * rng.uniform(0.3, 1, layout.count) * (rng.random(layout.count) < share)).astype(f32)[
            layout.labels
        ]

    if rng.happens(0.45):
        patches = atlas[rng.integers(len(atlas), size=min(layout.count, 600))]
        x, y = ((axis * 0.45).clip(-0.48, 0.48) * PATCH + (PATCH - 1) / 2 for axis in (layout.u, layout.v))
        rows = y + (layout.labels % len(patches)).astype(f32) * PATCH
        amount = cv2.remap(patches.reshape(-1, PATCH), x, rows, cv2.INTER_LINEAR).clip(0.05) ** rng.uniform(0.8, 1.8)
    else:
        fine = max(size * rng.between(0.025, 0.09), 0.5)
        amount = np.exp(
            each(rng.maybe(0.85, 0.5)) * (rng.grain(fine) if rng.happens(0.5) else rng.clouds(0.6, 2 * fine))
        )
    rim = np.exp(-((depth(layout.labels) / max(size * rng.uniform(0.05, 0.13), 1)) ** 2))
    amount *= 1 - each(0.85, hollow) * (1 - rim * (1 + 0.25 * rng.grain(size / 8)))
    for chance, strength in ((0.3 + 0.6 * (hollow > 0), rng.between(0.5, 2.2)), (0.25, -rng.uniform(0.4, 0.9))):
        if size > 11 and rng.happens(chance):
            spots = rng.spots(max(size * rng.uniform(0.03, 0.09), 0.7), rng.uniform(0.03, 0.18))
            spots *= each(1.2, 0.9) * step(0.85 - layout.radius, 0.2)
            amount = amount + strength * spots if strength > 0 else amount * (1 + strength * spots).clip(0.05)
    return amount * layout.inside


def cytoplasm(rng: Chance, labels: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a body around each nucleus, of about 1, and the membranes of these bodies."""
    owners, far = territories(labels)
    count, reach = int(labels.max()) + 1, size * rng.between(0.2, 1.8)
    extent = (reach * rng.spread(0.4, count))[owners] * np.exp(rng.uniform(0.2, 0.7) * rng.grain(size / 2))
    body = step(extent - far, rng.between(1, 1 + reach))
    membranes = np.exp(-((depth(owners * (body > 0.5)) / rng.uniform(0.8, 1 + size / 14)) ** 2))
    return body * blur(rng.spread(rng.uniform(0.05, 0.4), count)[owners], rng.uniform(0.5, 3)), membranes


def out_of_focus(rng: Chance, size: float) -> np.ndarray:
    """Return the blurred nuclei of other planes, which are no objects."""
    others = scatter(rng, size, rng.uniform(0.1, 0.5), squeeze=0.3, stretch=0.5, lumps=0.05)
    return blur(others.inside * rng.spread(0.4, others.count)[others.labels], size * rng.uniform(0.22, 0.5))


def fluorescence(rng: Chance, size: float, atlas: np.ndarray) -> Scene:
    """Return bright nuclei: cultured, in tissue, or in a slice along any axis of a volume."""
    cover = rng.pick(rng.between(0.01, 0.2), rng.uniform(0.15, 0.5), rng.uniform(0.3, 0.65), rng.uniform(0.5, 0.9))
    squeeze = rng.pick(0.03, 0.08, 0.15, 0.25) if cover < 0.65 else rng.uniform(0.25, 0.45)
    stretch, angle = rng.pick(0.3, 0.6, 0.6, 0.9, 1.3), rng.pick(None, None, rng.uniform(0, np.pi))
    layout = scatter(rng, size, cover, squeeze=squeeze, stretch=stretch, lumps=rng.maybe(0.75, 0.11), angle=angle)
    variety = rng.pick(0.05, 0.2, 0.3, 0.3, 0.5, 0.75)
    image = chromatin(rng, layout, size, atlas, rng.maybe(0.2, 1)) if rng.happens(0.9) else layout.inside
    image *= rng.spread(variety, layout.count)[layout.labels] * (1 - rng.maybe(0.7, 0.65) * layout.radius**2)
    image *= 1 + rng.maybe(0.25, 0.7) * (layout.layers > 1).astype(f32)
    if cover > 0.65 or rng.happens(0.25):  # Dim seams between neighbours.
        image *= 1 - rng.uniform(0.4, 1) * np.exp(-((depth(layout.labels) / max(0.05 * size, 0.9)) ** 2))

    softness = max(size * rng.between(0.012, 0.1), 0.4)
    along = max(softness, size * rng.uniform(0.08, 0.2)) if rng.happens(0.2) else softness
    image = blur(image, along, softness)
    if rng.happens(0.25):
        image += (blur(image, size * 0.09) - image) * step(rng.grain(2 * size), 1.5)
    image += rng.maybe(0.5, 0.7) * blur(image, size * rng.uniform(0.3, 1.5))
    dimmest = np.exp(-variety)
    if rng.happens(0.3):
        image += rng.uniform(0.1, 0.8) * dimmest * out_of_focus(rng, size)
    body, membranes = cytoplasm(rng, layout.labels, size)
    body *= np.exp(rng.uniform(0, 0.4) * rng.pick(rng.clouds(1, size / 2), rng.fibres(1.2, rng.uniform(0, 3))))
    image += rng.maybe(0.3, 0.45) * dimmest * blur(body, softness)
    image += rng.maybe(0.3, 0.14) * dimmest * (rng.clouds(1, 3 * size) + 2).clip(0)
    if size > 16 and rng.happens(0.2):
        image += rng.between(0.2, 2) * rng.spots(rng.uniform(0.6, 1.1), rng.between(0.0005, 0.02))
    image = (image + rng.between(0.01, 1)) * f32(0.25)
    scene = as_scene(image, layout.labels, "fluorescence", 0.25 * dimmest**0.5)
    if rng.happens(0.88):
        return scene
    # A composite: blue nuclei, with green or red cytoplasm and membranes.
    others = [rng.maybe(0.8, 0.3) * blur(rng.pick(body, body, membranes), softness) for _ in range(2)]
    others = [
        other * (1 - rng.random() * blur(layout.inside, softness)) + rng.maybe(0.5, 0.3) * image for other in others
    ]
    return as_scene(np.dstack([*others, image]), layout.labels, "composite", scene.contrast / 2)
