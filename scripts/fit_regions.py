"""Fit the scorer of method="regions" on the BSDS500 train split, and rewrite tomato_seg/methods/regions/fitted.py.

Usage: python scripts/fit_regions.py BSDS500_FOLDER

The scorer learns the share of a split that people's segments explain: their mutual information over the split's
entropy. A merge lowers the variation of information just when that share is under a half. Each round merges with the
scorer so far and learns from the borders that it met, so the scorer sees the regions that it will make itself.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import bsds
import numba
import numpy as np
import scenes
from PIL import Image
from scipy.special import expit

from tomato_seg.image.colors import load_colors
from tomato_seg.image.method import Options
from tomato_seg.image.one_tile import OneTile
from tomato_seg.image.pixels import as_pixels
from tomato_seg.image.scale import find_scale
from tomato_seg.methods.regions import fitted
from tomato_seg.methods.regions.build import Plan, start_from
from tomato_seg.methods.regions.cost import CUES, MINOR, N_CUES
from tomato_seg.methods.regions.cues import RegionGraph
from tomato_seg.methods.regions.merging import Merges, merge_regions
from tomato_seg.runtime.threads import Team

UNITS = 32
ROUNDS = 3
STEPS = 40_000
BORDERS_PER_IMAGE = 1200
EMPHASIS = 0.6  # A border weighs its split's entropy, in pixels, to this power.
SCENE_WEIGHT = 160  # Of all the borders of one generated scene.
JITTER = (0.1, 0.1, 0.04, 0.06, 0.09)  # For each value of the context: about 0.7 of its deviation among photographs.


class Example(NamedTuple):
    graph: RegionGraph
    tables: list[np.ndarray]  # per drawing, the pixels of each atom in each true segment
    ndim: int

    @classmethod
    def of(cls, image: np.ndarray, truths: list[np.ndarray]) -> "Example":
        pixels, team = as_pixels(image, channel_axis=-1 if image.ndim > truths[0].ndim else None), Team(1)
        plan, scale = (
            Plan.of(Options(sigma=None, max_segments=None), pixels.shape, pixels.spacing, 1),
            find_scale(OneTile(pixels, team)),
        )
        atoms, graph, _ = start_from(load_colors(pixels, scale, plan.grid, team), scale, plan, team)
        tables = [bsds.overlaps(atoms.labels - 1, truth).astype(np.float32) for truth in truths]
        return cls(graph, tables, truths[0].ndim)

    def merge(self, scorer: np.ndarray, log: np.ndarray | None = None) -> Merges:
        return merge_regions(RegionGraph(*(part.copy() for part in self.graph)), scorer, self.ndim, log)


def variants(index: int, photo: np.ndarray, truths: list[np.ndarray], rng: np.random.Generator):
    """Yield a photograph mirrored, grey or noisy, resized and cropped, since users' images are all of these."""
    yield photo[:, ::-1], [truth[:, ::-1] for truth in truths]
    yield bsds.to_grey(photo) if index % 2 else bsds.with_noise(photo, rng.uniform(3, 8), rng), truths
    size = tuple(round(side * (0.4, 0.7, 1.35)[index % 3]) for side in photo.shape[1::-1])
    resized = [np.asarray(Image.fromarray(truth).resize(size, Image.Resampling.NEAREST)) for truth in truths]
    yield np.asarray(Image.fromarray(photo).resize(size))[:, ::-1], [truth[:, ::-1] for truth in resized]
    for sides in (photo.shape[:2] * rng.uniform(0.6, 0.85, (2, 2))).astype(int):
        corner = rng.integers(photo.shape[:2] - sides)
        box = tuple(map(slice, corner, corner + sides))
        yield photo[box], [truth[box] for truth in truths]


@numba.njit
def judge(table: np.ndarray, merges: Merges, borders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the explained share and the entropy of the split at each (region, region, step), replaying the merges."""
    explained, entropy, step = np.empty(len(borders)), np.empty(len(borders)), 0
    for k, (first, second, scored_at) in enumerate(borders):
        while step < scored_at:
            table[merges.kept[step]] += table[merges.absorbed[step]]
            step += 1
        left = 0.0
        for a, b in zip(table[first], table[second]):  # noqa: B905
            left += split_entropy(a, b) if a and b else 0.0
        entropy[k] = split_entropy(table[first].sum(), table[second].sum())
        explained[k] = 1 - left / entropy[k]
    return explained, entropy


@numba.njit
def split_entropy(a: float, b: float) -> float:
    return a * np.log(1 + b / a) + b * np.log(1 + a / b)


def collect(examples: list[Example], scorer: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return rows of cues, discount, target and weight for a sample of the borders that the scorer meets."""
    rows = []
    for example in examples:
        log = np.full((20 * len(example.graph.pairs), N_CUES + 3), -1, np.float32)
        merges = example.merge(scorer, log)
        log, table = log[log[:, -1] >= 0], np.hstack(example.tables).astype(np.float64)
        total = table.sum()
        explained, entropy = judge(table, merges, log[:, N_CUES:].astype(np.int64))
        weights = (entropy / total) ** EMPHASIS
        # A wrong merge of a minor region of a photograph harms few pixels, so its odds fall with the root of its size.
        discounts = 0.5 * np.minimum(log[:, 0] - MINOR, 0)
        if len(example.tables) == 1:  # A generated object matters however small it is, and whatever its rim holds.
            explained, discounts = np.clip((explained - 0.35) / 0.3, 0, 1), 0 * discounts
            weights = weights**0.6 * (2 + explained)
            weights *= SCENE_WEIGHT / weights.sum()
        chances = np.minimum(weights / weights.sum() * BORDERS_PER_IMAGE * min(len(example.tables), 4) / 4, 1)
        sample = rng.random(len(log)) < chances
        rows.append(np.column_stack([log[:, :N_CUES], discounts, explained, weights / chances])[sample].astype("f"))
        if len(example.tables) > 1:  # Or the scorer would know each photograph by its context.
            rows[-1][:, N_CUES - len(JITTER) : N_CUES] += rng.normal(0, JITTER, (len(rows[-1]), len(JITTER)))
    return np.concatenate(rows)


def train(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the scorer with the least weighted cross-entropy, by Adam."""
    mean, deviation = rows[:, :N_CUES].mean(axis=0), rows[:, :N_CUES].std(axis=0)
    inputs = np.insert((rows[:, :N_CUES] - mean) / deviation, N_CUES, 1, axis=1)
    discounts, targets, weights = rows[:, -3], rows[:, -2], rows[:, -1] / rows[:, -1].mean()
    hidden, votes, bias = parts = [rng.normal(0, 0.15, shape).astype("f") for shape in ((N_CUES + 1, UNITS), UNITS, 1)]
    moments = [np.zeros((2, *part.shape), "f") for part in parts]
    for step in range(STEPS):
        batch = rng.integers(len(inputs), size=1024)
        units = np.maximum(inputs[batch] @ hidden, 0)
        error = (expit(units @ votes + bias - discounts[batch]) - targets[batch]) * weights[batch] / len(batch)
        slopes = inputs[batch].T @ (error[:, None] * votes * (units > 0)), error @ units, error.sum(keepdims=True)
        for part, (first, second), slope in zip(parts, moments, slopes, strict=True):
            slope += 4e-5 * part
            first += 0.1 * (slope - first)
            second += 0.01 * (slope**2 - second)
            part -= 0.01 * (1 - step / STEPS) * first / (np.sqrt(second) + 1e-8)
    scorer = np.zeros((UNITS + 1, N_CUES + 2), np.float32)
    scorer[:-1, :N_CUES] = hidden[:-1].T / deviation
    scorer[:-1, N_CUES] = hidden[-1] - scorer[:-1, :N_CUES] @ mean
    scorer[:-1, -1], scorer[-1, N_CUES] = votes, bias[0]
    return scorer.round(3)


def first_guess() -> np.ndarray:
    """Return a scorer of one unit, to make the first round's regions."""
    scorer = np.zeros((2, N_CUES + 2), np.float32)
    guess = {"smaller: share of the image": 0.4, "colour histograms": 3, "fine texture histograms": 2, "light slope": 3}
    scorer[0, [CUES.index(name) for name in guess]] = list(guess.values())
    scorer[:, N_CUES], scorer[0, -1] = (10, -12), 1
    return scorer


def best_level(examples: list[Example], scorer: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the level at the top of a parabola through the coverings, and the measures near it."""
    levels = np.arange(0.28, 0.58, 0.03)
    scores: list[list[np.ndarray]] = [[] for _ in levels]
    for example in examples:
        merges, tables, done = example.merge(scorer), np.hstack(example.tables).astype(np.float64), 0
        for row, steps in zip(scores, np.searchsorted(merges.levels, levels), strict=True):
            for absorbed, kept in zip(merges.absorbed[done:steps], merges.kept[done:steps], strict=True):
                tables[kept] += tables[absorbed]
                tables[absorbed] = 0
            done = steps
            row.append(
                bsds.measures(np.hsplit(tables, np.cumsum([t.shape[1] for t in example.tables[:-1]], dtype=int)))
            )
    curve = np.array([bsds.average(row) for row in scores])
    square, linear, _ = np.polyfit(levels, curve[:, 0], 2)
    top = float(np.clip(-linear / (2 * square), levels[0], levels[-1]))
    return round(top, 2), curve[np.abs(levels - top).argmin()]


def write(scorer: np.ndarray, tau: float) -> None:
    lines = [
        f"    # {name}\n    [{', '.join(f'{w:.3g}' for w in row)}],"
        for name, row in zip([*CUES, "bias", "vote"], scorer.T, strict=True)
    ]
    Path(fitted.__file__).write_text(
        '"""Written by scripts/fit_regions.py, from the BSDS500 train split and generated scenes."""\n\n'
        f"import numpy as np\n\nTAU = {tau}\n\n# A column per hidden unit, then one for the bias of the output.\n"
        "# ruff: noqa: E501\n# fmt: off\nSCORER = np.array([\n"
        + "\n".join(lines)
        + "\n], np.float32).T.copy()\n# fmt: on\n"
    )


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    photos = bsds.load(folder, "train")
    originals = [Example.of(*photo) for photo in photos]
    others = [Example.of(*other) for index, photo in enumerate(photos) for other in variants(index, *photo, rng)]
    others += [Example.of(*scenes.flat_shapes(rng)) for _ in range(600)]
    others += [Example.of(*scenes.things([photo for photo, _ in photos], rng)) for _ in range(1500)]
    examples = [example for example in originals + others if len(example.graph.pairs)]
    scorer, rows = first_guess(), []
    for _ in range(ROUNDS):
        rows = [*rows[-1:], collect(examples, scorer, rng)]
        scorer = np.vectorize(lambda weight: float(f"{weight:.3g}"), otypes="f")(train(np.concatenate(rows), rng))
        tau, (covering, rand, variation, _) = best_level(originals, scorer)
        print(f"train: tau {tau}, covering {covering:.3f}, Rand {rand:.3f}, variation {variation:.3f}", flush=True)
    write(scorer, tau)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
