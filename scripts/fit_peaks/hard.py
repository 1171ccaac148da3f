"""Scenes in which the nuclei are not what stands out most: glands, foci, brighter neighbours, grain and writing."""

import numpy as np

from scripts.fit_peaks.chance import Chance, blur, f32, step
from scripts.fit_peaks.labelled import Scene, as_scene
from scripts.fit_peaks.nuclei import chromatin, cytoplasm, fluorescence
from scripts.fit_peaks.shapes import Layout, scatter
from scripts.fit_peaks.tissue import DAB, EOSIN, HAEMATOXYLIN, absorbed


def _within(layout: Layout, area: np.ndarray) -> np.ndarray:
    """Return the labels of the objects that lie mostly in an area."""
    shares = np.bincount(layout.labels.ravel(), area.ravel()) / np.bincount(layout.labels.ravel()).clip(1)
    return layout.labels * (shares > 0.75)[layout.labels]


def glands(rng: Chance, atlas: np.ndarray) -> Scene:
    """Return dark islands of epithelium in a pale stroma with small, faint nuclei."""
    size, angle = rng.between(11, 30), rng.uniform(0, np.pi)
    is_gland = step(rng.grain(rng.between(25, 70)) + rng.normal(0, 0.4), rng.between(0.03, 0.3))
    dense = scatter(rng, size, rng.uniform(0.15, 0.5), squeeze=0.05, stretch=rng.uniform(0.5, 1.4), lumps=0.07)
    small = max(size * rng.uniform(0.5, 0.9), 7)
    sparse = scatter(rng, small, rng.between(0.04, 0.2), squeeze=0.02, stretch=1.3, lumps=0.1, angle=angle)
    inner, outer = _within(dense, is_gland), _within(sparse, 1 - is_gland)
    labels = np.where(inner > 0, inner, (outer + dense.count) * (outer > 0))
    nuclei = chromatin(rng, dense, size, atlas, rng.random()) * (inner > 0) * rng.uniform(0.6, 1.1)
    nuclei += chromatin(rng, sparse, small, atlas, 0) * (outer > 0) * rng.spread(0.25, sparse.count)[outer]
    fibres = (1 + 0.6 * rng.fibres(rng.uniform(0.7, 2), angle) + 0.4 * rng.grain(0.8)).clip(0)
    around = rng.uniform(0.03, 0.2) * fibres + rng.uniform(0, 0.3) * is_gland
    density = absorbed(rng, rng.between(0.45, 1.6) * (nuclei + around), HAEMATOXYLIN)

    membranes = cytoplasm(rng, dense.labels, size)[1]
    body = np.exp(0.25 * rng.clouds(0.7, size) + rng.maybe(0.7, 0.35) * rng.fibres(1.2, angle + 1.5))
    body *= is_gland * (1 + rng.maybe(0.7, 1.2) * membranes) * (1 - rng.uniform(0.4, 1) * blur(1.0 * (labels > 0), 1))
    stain = rng.pick(DAB, DAB, EOSIN)
    density += absorbed(rng, rng.between(0.5, 2) * body + rng.uniform(0.02, 0.2) * fibres, stain)
    light = blur(np.exp(-density).astype(f32), rng.uniform(0.5, 1.1)) * rng.uniform(0.85, 0.97) + rng.uniform(0, 0.06)
    return as_scene(light, labels, "tissue", -rng.uniform(0.15, 0.3))


def foci(rng: Chance, atlas: np.ndarray) -> Scene:
    """Return nuclei with patches that are several times as bright as the rest."""
    size = rng.between(18, 70)
    layout = scatter(rng, size, rng.uniform(0.1, 0.45), squeeze=0.1, stretch=0.5, lumps=rng.maybe(0.6, 0.08))
    patches = step(rng.grain(size * rng.between(0.03, 0.1)) - rng.uniform(0.8, 1.8), rng.between(0.05, 1))
    image = rng.pick(layout.inside, chromatin(rng, layout, size, atlas, 0)) * (1 + rng.between(0.6, 4) * patches)
    image = blur(image * rng.spread(0.3, layout.count)[layout.labels], size * rng.between(0.012, 0.05))
    return as_scene((image + rng.between(0.02, 0.6)) * f32(0.15), layout.labels, "fluorescence")


def outshone(rng: Chance, atlas: np.ndarray) -> Scene:
    """Return nuclei among a few things that are larger and up to 30 times as bright."""
    scene = fluorescence(rng, rng.between(8, 30), atlas)
    width = min(scene.size * rng.between(1, 10), 150)
    others = scatter(rng, width, rng.between(0.02, 0.15), squeeze=0.02, stretch=0.3, lumps=rng.maybe(0.5, 0.1))
    glow = blur(others.inside, rng.between(0.6, 1 + width / 25)) * scene.contrast * rng.pick(1, rng.between(1, 30))
    labels = np.where(others.labels > 0, others.labels + scene.labels.max(), scene.labels)
    hidden = np.where(others.labels[..., None] > 0, np.median(scene.image[scene.labels == 0], axis=0), scene.image)
    return scene._replace(image=(hidden + glow[..., None]).astype(np.float16), labels=labels.astype(np.uint16))


def crisp(rng: Chance, atlas: np.ndarray) -> Scene:
    """Return a few flat objects with sharp outlines, such as beads, on a ground of any grain."""
    size, sign = rng.between(6, 60), rng.pick(1, 1, -1)
    layout = scatter(rng, size, rng.between(0.005, 0.3), squeeze=0.02, stretch=rng.maybe(0.4, 0.6), lumps=0)
    grain = rng.between(0.02, 0.2) * rng.grain(rng.between(0.7, 4))
    image = blur(layout.inside, rng.maybe(0.5, 1.2)) + grain
    return as_scene((0.5 + 0.25 * sign * image).clip(0), layout.labels, "things", 0.25 * sign)


def marked(rng: Chance, atlas: np.ndarray) -> Scene:
    """Return nuclei on which the camera draws with ink that is only as bright as they are."""
    return fluorescence(rng, rng.between(8, 40), atlas)._replace(kind="marked")
