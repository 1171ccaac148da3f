"""Fit what `features` needs on the BSDS500 train split and on generated scenes, and rewrite its weights.

Usage: python scripts/fit_features.py BSDS500_FOLDER [--cache FOLDER] [--only dinov2|array]

Run it after fit_regions.py: these scorers correct the plain ones. DINOv2 itself is not changed. One linear head turns
its tokens into a vector that is steady within a thing, and into the strength of outlines.
"""

import argparse
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import bsds
import feature_scenes
import numpy as np
import scenes
import scipy.linalg
import screens
from fit_regions import TEAM, Example, Labelled, Truth, best_level, start_of, variants
from PIL import Image
from training import Borders, train

from tomato_seg.density.samples import VOID
from tomato_seg.methods.regions.cues import N_CUES
from tomato_seg.methods.regions.features.cues import N_CONTRASTS
from tomato_seg.methods.regions.features.dinov2 import load_network
from tomato_seg.methods.regions.features.maps import Maps
from tomato_seg.methods.regions.features.pretrained import EMBEDDING, PARTS, find_tokens, read_tokens
from tomato_seg.methods.regions.features.voting import WEIGHTS, corrected, with_features
from tomato_seg.methods.regions.merging import Merges, merge_regions
from tomato_seg.methods.regions.scorer import fitted
from tomato_seg.methods.regions.start import Start

FOLDS = 4  # The scorers learn from heads that have not seen the photograph, as it will be in use.
REACH = 80  # Pixels. The head learns from pairs of superpixels about this near.
SHRINKAGE, RIDGE = 0.6, 15
CORRECTIONS, STEPS, DECAY = 4, 4000, 3e-4


class Scene(NamedTuple):
    """The superpixels of an image, as the plain scorers see them."""

    example: Example
    labels: np.ndarray
    votes: list[Merges]

    @classmethod
    def of(cls, start: Start, truth: Truth) -> "Scene":
        found = start.superpixels(fitted("superpixels"), TEAM)
        graph, labels = start.measure(found, TEAM), start.labels(found, TEAM)
        votes = [merge_regions(graph, scorer) for scorer in fitted("plain")]
        return cls(Example(graph, truth.grouped(found.of_atom)), start.plan.grid.view(labels), votes)

    def seen_with(self, maps: Maps) -> Example:
        return self.example._replace(graph=with_features(self.example.graph, self.labels, maps, self.votes))


def tokens_of(start: Start, cache: Path | None) -> Maps:
    """Return the tokens as the vectors of a map."""
    colors = start.plan.grid.view(start.means)
    if cache and (file := cache / f"{hashlib.sha256(colors.tobytes()).hexdigest()[:16]}.npz").exists():
        tokens, *places = np.load(file).values()
    else:
        tokens, places = find_tokens(load_network("dinov2"), colors, colors[0] < VOID, start.plan.block, TEAM)
        tokens = tokens.reshape(*tokens.shape[:2], -1).astype(np.float16)
        if cache:
            np.savez(file, tokens, *places)
    return Maps("tokens", tokens, [], places)


def with_copies(photos: list[Labelled], rng: np.random.Generator) -> Iterator[Labelled]:
    """Yield the photographs, then all as grey or noisy mirror images, then all as crops."""
    yield from photos
    for kind in (0, 2):
        for index, (photo, truths) in enumerate(photos):
            image, drawn = list(variants(index, photo, truths, rng))[kind]
            yield (image, drawn) if kind and index % 2 else (image[:, ::-1], [truth[:, ::-1] for truth in drawn])


def generated(photos: list[Labelled], count: int, rng: np.random.Generator) -> Iterator[Labelled]:
    """Yield flat pictures in grey or RGB that are no photographs, so that the scorers leave those as they were."""
    plain = [photo for photo, _ in photos]
    makers = (lambda: scenes.flat_shapes(rng), lambda: scenes.things(plain, rng), lambda: screens.screen(plain, rng))
    while count:
        image, truths = makers[count % 3]()
        if truths[0].ndim == 2 and image.shape[2:] in ((), (3,)):
            count -= 1
            yield image, truths


def pair_moments(scene: Scene, tokens: Maps) -> np.ndarray:
    """Return the second moments of the differences between near superpixels: of one thing, and of two."""
    vectors, truth = tokens._replace(vectors=tokens.vectors.astype("f")).means(scene.labels), scene.example.truth
    table, drawings = truth.table.toarray(), len(truth.drawings) + 1
    shares = table / table.sum(axis=1, keepdims=True)
    same, sizes = drawings * shares @ shares.T, np.bincount(scene.labels.ravel())
    y, x = (np.bincount(scene.labels.ravel(), along.ravel()) / sizes for along in np.indices(scene.labels.shape))
    near = np.exp(-np.hypot(y[:, None] - y, x[:, None] - x) / REACH) * np.sqrt(np.outer(sizes, sizes))
    kinds = (near * share / near.sum() for share in (same, 1 - same))
    return np.array([vectors.T @ ((np.diag(each.sum(axis=1)) - each).astype("f") @ vectors) for each in kinds])


def outlines(truths: list[np.ndarray], rows: int, columns: int) -> np.ndarray:
    """Return, for each part of each patch, the root of how much outline people drew in it."""
    drawn = np.mean([(truth[1:, 1:] != truth[:-1, 1:]) | (truth[1:, 1:] != truth[1:, :-1]) for truth in truths], axis=0)
    small = Image.fromarray(drawn.astype("f")).resize((columns * PARTS, rows * PARTS), Image.Resampling.BILINEAR)
    parts = np.sqrt(np.asarray(small) * np.sqrt(drawn.size) / 100).reshape(rows, PARTS, columns, PARTS)
    return parts.swapaxes(1, 2).reshape(rows * columns, -1).astype("f")


def solve_head(pairs: np.ndarray, moments: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Return the axes along which things differ most against their insides, beside a ridge regression of outlines."""
    (within, between), width = pairs, pairs.shape[1]
    shrunk = within + np.float32(SHRINKAGE * np.trace(within) / width) * np.eye(width, dtype="f")
    ratios, axes = scipy.linalg.eigh(between, shrunk, subset_by_index=(width - EMBEDDING, width - 1))
    axes = (axes * np.sqrt(ratios))[:, ::-1]
    axes /= np.linalg.norm(axes[:, 0])
    edges = scipy.linalg.solve(moments + np.diag([RIDGE] * width + [0.0]), products, assume_a="pos")
    return np.hstack([np.vstack([axes, -moments[-1, :-1] / moments[-1, -1] @ axes]), edges]).astype("f")


def fit_corrections(examples: list[Example], rng: np.random.Generator) -> np.ndarray:
    """Return corrections, which take turns with the plain scorers."""
    plain, examples = fitted("plain"), [each for each in examples if each.graph.features]
    count = N_CUES + N_CONTRASTS + examples[0].graph.features.along.shape[1]

    def fit(borders: Borders, steps: int) -> np.ndarray:
        return train(borders._replace(discounts=borders.discounts - borders.cues[:, N_CUES]), steps, rng, DECAY)

    rounds, correction = [], np.zeros((count + 3, plain.shape[2]), np.float32)
    for number in range(3):
        correction = fit(Borders.joined(rounds), STEPS // 2) if number else correction
        scorers = corrected(plain, correction[None])
        found = [each.borders(scorers[(at + number) % len(plain)], at, rng) for at, each in enumerate(examples)]
        rounds = [*rounds[-1:], Borders.joined([part._replace(cues=part.cues[:, :count]) for part in found])]
    return np.array([fit(Borders.joined(rounds), STEPS) for _ in range(CORRECTIONS)])


def fit_dinov2(photos: list[Labelled], cache: Path | None) -> dict[str, np.ndarray]:
    rng, found, sums = np.random.default_rng(0), [], [[0, 0, 0] for _ in range(FOLDS)]
    for number, (image, truths) in enumerate([*with_copies(photos, rng), *generated(photos, 150, rng)]):
        start, truth = start_of(image, truths)
        scene, tokens, fold = (
            Scene.of(start, truth),
            tokens_of(start, cache),
            number % len(photos) % FOLDS,
        )
        found.append((scene, tokens, fold))
        if not truth.is_generated:
            rows = np.insert(tokens.vectors.reshape(-1, tokens.vectors.shape[-1]), tokens.vectors.shape[-1], 1, axis=1)
            rows = rows.astype("f")
            own = pair_moments(scene, tokens), rows.T @ rows, rows.T @ outlines(truths, *tokens.vectors.shape[:2])
            sums[fold] = [total + part for total, part in zip(sums[fold], own, strict=True)]
    totals = [sum(parts) for parts in zip(*sums, strict=True)]
    heads = [solve_head(*(total - part for total, part in zip(totals, own, strict=True))) for own in sums]
    examples = [
        scene.seen_with(read_tokens(tokens.vectors.astype("f"), tokens.places, heads[fold]))
        for scene, tokens, fold in found
    ]
    corrections = fit_corrections(examples, rng)
    tau = best_level(examples[: len(photos)], corrected(fitted("plain"), corrections))
    return {"head": solve_head(*totals), "dinov2": corrections, "dinov2_tau": np.array(tau)}


def fit_array(photos: list[Labelled], cache: Path | None) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(1)

    def cases() -> Iterator[tuple[np.ndarray, list[np.ndarray], np.ndarray]]:
        for image, truths in photos:
            yield image, truths, feature_scenes.depth(truths[rng.integers(len(truths))], rng.uniform(0.1, 0.9), rng)
        for image, truths in photos[1::2]:
            yield image, truths, feature_scenes.useless(image.shape[:2], rng)
        for image, truths in photos[::3]:  # As some network's output.
            tokens = tokens_of(start_of(image, truths)[0], cache).vectors
            yield image, truths, np.split(tokens, 4, axis=-1)[rng.integers(1, 4)]
        for image, truths in generated(photos, 90, rng):
            is_useful = rng.random() < 0.7
            made = feature_scenes.depth(truths[0], rng.random(), rng) if is_useful else None
            yield image, truths, made if is_useful else feature_scenes.useless(image.shape[:2], rng)
        for image, truths in (feature_scenes.lookalikes(rng) for _ in range(300)):
            yield image, truths, feature_scenes.depth(truths[0], 1, rng)

    starts = (start_of(image, truths, features=array) for image, truths, array in cases())
    examples = [Scene.of(start, truth).seen_with(start.maps) for start, truth in starts if start.maps]
    corrections = fit_corrections(examples, rng)
    return {"array": corrections, "array_tau": fitted("plain_tau")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the network's tokens for the next run")
    parser.add_argument("--only", choices=["dinov2", "array"])
    arguments = parser.parse_args()
    photos, weights = bsds.load(arguments.folder, "train"), {}
    for name, fit in {"dinov2": fit_dinov2, "array": fit_array}.items():
        if arguments.only in (None, name):
            weights |= fit(photos, arguments.cache)
    kept = dict(np.load(WEIGHTS)) if arguments.only and WEIGHTS.exists() else {}
    np.savez(WEIGHTS, **kept | {name: np.float16(values) for name, values in weights.items()})


if __name__ == "__main__":
    main()
