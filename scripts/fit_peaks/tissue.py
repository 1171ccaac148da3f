"""Sections stained with haematoxylin and eosin or DAB, mixed by the Beer-Lambert law."""

import cv2
import numpy as np

from scripts.fit_peaks.chance import SIDE, Chance, blur, f32, step
from scripts.fit_peaks.labelled import Scene, as_scene, stain_amount
from scripts.fit_peaks.nuclei import chromatin, cytoplasm, out_of_focus
from scripts.fit_peaks.shapes import scatter

# The optical densities for red, green and blue at the ends of each stain's range.
HAEMATOXYLIN = ((0.72, 0.62, 0.25), (0.55, 0.78, 0.36))
EOSIN = ((0.07, 0.95, 0.15), (0.33, 0.82, 0.42))
DAB = ((0.27, 0.57, 0.78), (0.42, 0.58, 0.7))
BLOOD = ((0.05, 0.85, 0.5), (0.2, 0.85, 0.55))


def generated_nuclei(rng: Chance, size: float, atlas: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the stain of nuclei, and their labels. Small ones are denser, as lymphocytes are."""
    cover = rng.pick(rng.between(0.03, 0.2), rng.uniform(0.15, 0.35), rng.uniform(0.25, 0.6))
    shape = {"stretch": rng.pick(0.4, 0.7, 0.7, 1.1, 1.6), "lumps": rng.uniform(0.02, 0.12)}
    layout = scatter(rng, size, cover, squeeze=rng.pick(0.01, 0.05, 0.1, 0.2), angle=rng.pick(None, angle), **shape)
    dense = (size / layout.widths.clip(3)).clip(0.6, 1.6) ** rng.random() * rng.spread(
        rng.uniform(0.1, 0.35), layout.count
    )
    amount = chromatin(rng, layout, size, atlas, rng.pick(0, 0.3, 0.6, 1)) * dense[layout.labels]
    amount *= 1 - rng.maybe(0.5, 0.45) * layout.radius**2
    amount += (blur(amount, size * rng.uniform(0.03, 0.09)) - amount) * step(rng.grain(size) - 0.3, 1.5)
    return amount / f32(amount[layout.labels > 0].mean() if layout.labels.any() else 1), layout.labels


def real_nuclei(rng: Chance, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Return the stain and the labels of a part of a labelled image, enlarged if it is too small."""
    zoom = max(SIDE / min(scene.labels.shape), min(rng.between(14, 34) / scene.size, 2))
    span = int(SIDE / zoom)
    spots = np.argwhere(scene.labels)
    corner = (spots[rng.integers(len(spots))] - span // 2).clip(0, np.subtract(scene.labels.shape, span))
    box = tuple(slice(at, at + span) for at in corner)
    amount = cv2.resize(stain_amount(scene)[box], (SIDE, SIDE), interpolation=cv2.INTER_CUBIC).clip(0)
    labels = cv2.resize(scene.labels[box], (SIDE, SIDE), interpolation=cv2.INTER_NEAREST_EXACT)
    return np.minimum(amount, amount**0.6), labels


def stroma(rng: Chance, labels: np.ndarray, size: float, angle: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return what lies between the nuclei, each about 1: cytoplasm, fibres and membranes, with gaps and vacuoles."""
    body, membranes = cytoplasm(rng, labels, size)
    if rng.happens(0.5):  # Cells that were cut beside their nucleus.
        others = scatter(
            rng, size * rng.uniform(0.6, 1.4), rng.uniform(0.05, 0.4), squeeze=0.2, stretch=0.9, lumps=0.16
        )
        body = np.maximum(
            body, blur(others.inside * rng.spread(0.25, others.count)[others.labels], rng.uniform(0.5, 2))
        )
    body = np.maximum(body, rng.maybe(0.5, 1) * step(rng.grain(2 * size) + 1, 0.5))
    body *= np.exp(rng.uniform(0.05, 0.35) * rng.clouds(0.7, size / 3)) * (1 + rng.normal(0, 0.3) * membranes).clip(0)

    width = max(size * rng.between(0.04, 0.2), 0.7)
    streaks = 0.8 * rng.fibres(width, angle) + 0.6 * rng.pick(
        rng.fibres(width / 2 + 0.4, angle + 0.4), rng.clouds(0.7, size / 3)
    )
    strands = np.exp(-((rng.clouds(size / 8, size / 2) / rng.uniform(0.2, 0.7)) ** 2)) * np.exp(0.3 * streaks)
    fibres = rng.pick(np.exp(rng.uniform(0.15, 0.5) * streaks), (0.7 + 0.6 * streaks).clip(0), strands)
    is_fibrous = step(rng.grain(size * rng.uniform(1, 4)) + rng.normal(0, 1), rng.uniform(0.2, 1.5))
    body *= 1 - is_fibrous * rng.uniform(0.4, 1)
    fibres = fibres * np.maximum(is_fibrous, rng.random() * (1 - body).clip(0)) * rng.between(0.5, 1.5)

    present = np.ones_like(body)
    if rng.happens(0.65):
        cracks = rng.pick(rng.clouds(size / 8, 2 * size), rng.fibres(size / 3, angle) + 0.3 * rng.grain(2))
        present *= step(cracks + rng.uniform(0, 1.6), rng.uniform(0.1, 0.7))
    if rng.happens(0.3):
        holes = scatter(rng, size * rng.between(0.3, 3), rng.between(0.03, 0.4), squeeze=0.01, stretch=0.6, lumps=0.07)
        present *= 1 - rng.uniform(0.7, 1) * blur(holes.inside, rng.uniform(0.5, 1.5))
    if rng.happens(0.3):  # Cytoplasm that has shrunk away from the nucleus.
        present *= (
            1 - step(blur((labels > 0).astype(f32), size / 6) * np.exp(0.6 * rng.grain(size / 2)) - 0.2, 0.3) * 0.85
        )
    return body * present, fibres * present, membranes * present


def absorbed(rng: Chance, amount: np.ndarray, stain: tuple) -> np.ndarray:
    """Return the optical density of an amount of stain, in some colour of its range."""
    color = stain[0] + rng.uniform(-0.1, 1.2) * np.subtract(stain[1], stain[0])
    return amount[..., None] * (color * rng.spread(0.07, 3)).astype(f32)


def tissue(rng: Chance, size: float, atlas: np.ndarray, source: Scene | None = None) -> Scene:
    """Return a section, with the nuclei of `source` or generated ones."""
    angle = rng.uniform(0, np.pi)
    nuclei, labels = real_nuclei(rng, source) if source else generated_nuclei(rng, size, atlas, angle)
    size = as_scene(nuclei, labels, "", 1).size
    inside = blur((labels > 0).astype(f32), 0.7)
    body, fibres, membranes = (part * (1 - inside) for part in stroma(rng, labels, size, angle))
    strength, basophil = rng.between(0.7, 3.2), rng.uniform(0.02, 0.42)
    around = basophil * (body + rng.random() * fibres) + rng.maybe(0.4, 0.35) * out_of_focus(rng, 0.7 * size)
    if rng.happens(0.4):
        around += rng.uniform(0.2, 0.8) * rng.spots(max(size * rng.uniform(0.03, 0.06), 0.6), rng.between(0.003, 0.05))
    blue = strength * (nuclei * (1 - basophil) + basophil * inside + around)

    if rng.happens(0.78):
        pink = min(rng.between(0.25, 1.6), strength * 0.9)
        density = absorbed(rng, blue, HAEMATOXYLIN) + absorbed(
            rng, pink * (body + rng.uniform(0.4, 1.1) * inside), EOSIN
        )
        density += absorbed(rng, pink * fibres, EOSIN if rng.happens(0.9) else HAEMATOXYLIN[:1] + DAB[:1])
        if rng.happens(0.3):
            blood = scatter(
                rng, size * rng.uniform(0.5, 1), rng.between(0.01, 0.15), squeeze=0.3, stretch=0.7, lumps=0.08
            )
            share = blur(blood.inside * (labels == 0), 0.7)
            density = density * (1 - 0.8 * share[..., None]) + absorbed(rng, share * rng.uniform(1, 2.4), BLOOD)
    else:
        blue *= rng.uniform(0.4, 0.8)
        count = int(labels.max()) + 1
        is_positive = (rng.random(count) < rng.random()) * rng.spread(0.5, count) * (np.arange(count) > 0)
        nuclear = blur(is_positive[labels], 0.7) * nuclei
        patches = step(rng.grain(3 * size) + rng.normal(0.5, 0.7), 0.4)
        brown = rng.pick(
            1.6 * nuclear, 1.6 * nuclear, (membranes + 0.4 * body) * patches, (body + fibres / 2) * patches
        )
        density = absorbed(rng, blue, HAEMATOXYLIN[:1] * 2) + absorbed(
            rng, rng.between(0.5, 1.8) * brown + 0.08 * fibres, DAB
        )
    glare = rng.uniform(0.01, 0.12)
    light = blur(glare + (1 - glare) * np.exp(-density), max(size * rng.between(0.015, 0.05), 0.45))
    scene = as_scene(light * rng.uniform(0.8, 0.97) * rng.spread(0.025, 3), labels, "tissue")
    return scene._replace(contrast=min(scene.contrast, -0.03))
