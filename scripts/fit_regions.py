"""Fit the scorers of method="regions" on the BSDS500 train split and on generated scenes, and rewrite its weights.

Usage: python scripts/fit_regions.py BSDS500_FOLDER

A scorer learns the share of a split that people's segments explain: their mutual information over the split's
entropy. A merge lowers the variation of information just when that share is under a half. Each round merges with the
scorer so far and learns from the borders that it met, so the scorer sees the regions that it will make itself.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import bsds
import numba
import numpy as np
import scenes
import screens
from PIL import Image
from scipy.sparse import csr_array
from training import Borders, by_hand, judge, train

from tomato_seg.image.method import Options
from tomato_seg.image.one_tile import OneTile
from tomato_seg.image.pixels import as_pixels
from tomato_seg.methods.regions import REGIONS, cues, superpixels
from tomato_seg.methods.regions.merging import Merges, consensus, merge_regions
from tomato_seg.methods.regions.scorer import WEIGHTS
from tomato_seg.methods.regions.start import Start, working_copy
from tomato_seg.methods.regions.sums import Context, RegionGraph
from tomato_seg.runtime.threads import Team

SCORERS = 8
ROUNDS = 3
STEPS = 20_000
EMPHASIS = 0.6  # A border weighs its split's entropy, in pixels, to this power.
MINOR = np.log(1 / 300)  # A wrong merge of a region under this share of a photograph harms few pixels.
SCENE_WEIGHT = 0.4  # Of all the borders of a generated scene, against those of a photograph.
JITTER = Context(calm=0.1, energy=0.1, rarity=0.04, skew=0.06, layout=0.09)  # 0.7 of the deviation among photographs.
TEAM = Team(1)

Labelled = tuple[np.ndarray, list[np.ndarray]]  # An image, and its true segments: one drawing if it is generated.


def variants(index: int, photo: np.ndarray, truths: list[np.ndarray], rng: np.random.Generator) -> Iterator[Labelled]:
    """Yield a photograph grey or noisy, resized and cropped, since users' images are all of these."""
    yield bsds.to_grey(photo) if index % 2 else bsds.with_noise(photo, rng.uniform(3, 8), rng), truths
    size = tuple(round(side * (0.4, 0.7, 1.35)[index % 3]) for side in photo.shape[1::-1])
    resized = [np.asarray(Image.fromarray(truth).resize(size, Image.Resampling.NEAREST)) for truth in truths]
    yield np.asarray(Image.fromarray(photo).resize(size)), resized
    for sides in (photo.shape[:2] * rng.uniform(0.6, 0.95, (3, 2))).astype(int):
        corner = rng.integers(photo.shape[:2] - sides)
        box = tuple(map(slice, corner, corner + sides))
        yield photo[box], [truth[box] for truth in truths]


def all_images(photos: list[Labelled], share: float = 1) -> Iterator[Labelled]:
    """Yield the photographs, then a share of their variants and of the generated scenes."""
    rng, plain = np.random.default_rng(0), [photo for photo, _ in photos]
    yield from photos
    for index, photo in enumerate(photos[: int(share * len(photos))]):
        yield from variants(index, *photo, rng)
    yield from (scenes.flat_shapes(rng) for _ in range(int(share * 600)))
    yield from (scenes.things(plain, rng) for _ in range(int(share * 1500)))
    yield from (screens.screen(plain, rng) for _ in range(int(share * 500)))
    yield from (scenes.blurs(rng) for _ in range(int(share * 300)))


class Truth(NamedTuple):
    """The pixels of each region in each true segment of all the drawings."""

    table: csr_array
    drawings: np.ndarray  # the column at which each drawing but the first starts

    @classmethod
    def of(cls, start: Start, truths: list[np.ndarray]) -> "Truth":
        atoms = start.plan.grid.view(start.atoms.labels)
        sides = zip(atoms.shape, start.plan.block, truths[0].shape, strict=True)
        centers = np.ix_(*(np.minimum(np.arange(count) * side + side // 2, size - 1) for count, side, size in sides))
        tables = [bsds.overlaps(atoms + 1, truth[centers])[1:].astype("f") for truth in truths]
        return cls(csr_array(np.hstack(tables)), np.cumsum([table.shape[1] for table in tables[:-1]], dtype=int))

    @property
    def is_generated(self) -> bool:
        return not len(self.drawings)

    def grouped(self, groups: np.ndarray) -> "Truth":
        return self._replace(
            table=csr_array((np.ones(len(groups), "f"), (groups, np.arange(len(groups))))) @ self.table
        )

    def measures(self) -> np.ndarray:
        return bsds.measures(np.hsplit(self.table.toarray(), self.drawings))

    def borders(self, seen: np.ndarray, judged: np.ndarray, discounts: np.ndarray, image: int) -> Borders:
        """Return borders with their targets and weights, given the explained share and the entropy of each split."""
        explained, weights = judged[0], (judged[1] / self.table.sum()) ** EMPHASIS
        if self.is_generated:  # A generated object matters however small it is, and whatever its rim holds.
            explained, discounts = np.clip((explained - 0.35) / 0.3, 0, 1), 0 * discounts
            weights = weights**0.6 * (2 + explained)
        weights *= (SCENE_WEIGHT if self.is_generated else 1) / weights.sum()
        return Borders(seen, discounts, explained, weights, np.full(len(seen), image))


def start_of(image: np.ndarray, truths: list[np.ndarray], **given: object) -> tuple[Start, Truth]:
    pixels = as_pixels(image, channel_axis=-1 if image.ndim > truths[0].ndim else None)
    options = Options(**{option.name: option.default for option in REGIONS.options} | given, n_segments=None)
    start = working_copy(OneTile(pixels, TEAM), options)[0]
    return start, Truth.of(start, truths)


@numba.njit
def judge_all(table: np.ndarray, merges: Merges, log: np.ndarray) -> np.ndarray:
    """Return what `judge` says of each (region, region, step) of `log`, replaying the merges."""
    judged, step = np.empty((2, len(log))), 0
    for k, (first, second, scored_at) in enumerate(log):
        while step < scored_at:
            table[merges.kept[step]] += table[merges.absorbed[step]]
            step += 1
        judged[:, k] = judge(table[first], table[second])
    return judged


def fit_superpixels(images: Iterator[Labelled], rng: np.random.Generator) -> np.ndarray:
    examples = [(start.graph, start.atoms.cells, truth) for start, truth in (start_of(*image) for image in images)]
    names, none = superpixels.Cues._fields, Merges(*np.empty((3, 0), int))
    scorer = by_hand(names, -6, small_share=0.5, light_step=4, hue_step=4, jump=4)
    for _ in range(2):
        parts = []
        for number, (graph, cells, truth) in enumerate(examples):
            rounds, seen, judged = [], [], []
            superpixels.grow_superpixels(graph, cells, scorer, TEAM, fewest=100, log=rounds)
            for values, pairs, of_atom in rounds:
                drawn = rng.permutation(len(pairs))[: len(pairs) // 8 + 300]
                seen.append(values[drawn])
                log = np.insert(pairs[drawn], 2, 0, axis=1)
                judged.append(judge_all(truth.grouped(of_atom).table.toarray(), none, log))
            if rounds:
                seen = np.concatenate(seen)
                found = truth.borders(seen, np.hstack(judged), 0.8 * (seen[:, 0] - MINOR), number)
                # What counts for superpixels is only whether the two sides belong to different things.
                sure = found.targets if truth.is_generated else np.clip((found.targets - 0.25) / 0.3, 0, 1)
                parts.append(found._replace(targets=sure).sample(2500 * found.weights.sum(), rng))
        scorer = train(Borders.joined(parts), 2 * STEPS, rng, 2e-5)
    return scorer


class Example(NamedTuple):
    graph: RegionGraph
    truth: Truth

    @classmethod
    def of(cls, start: Start, truth: Truth, scorer: np.ndarray) -> "Example":
        found = start.superpixels(scorer, TEAM)
        return cls(start.measure(found, TEAM), truth.grouped(found.of_atom))

    def borders(self, scorer: np.ndarray, number: int, rng: np.random.Generator) -> Borders:
        """Return a sample of the borders that a scorer meets."""
        log = np.full((20 * len(self.graph.pairs), len(scorer)), -1, np.float32)
        merges = merge_regions(self.graph, scorer, log)
        log = log[log[:, 0] >= 0]
        judged = judge_all(self.truth.table.toarray().astype(float), merges, log[:, :3].astype(int))
        found = self.truth.borders(log[:, 3:], judged, 0.5 * np.minimum(log[:, 3] - MINOR, 0), number)
        found = found.sample(700 * found.weights.sum(), rng)
        if not self.truth.is_generated:  # Or the scorer would know each photograph by its context.
            found.cues[:, cues.N_CUES - len(JITTER) : cues.N_CUES] += rng.normal(0, JITTER, (len(found.cues), 5))
        return found


def fit_objects(examples: list[Example], scorer: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `SCORERS` scorers, which differ by their random starts."""
    rounds = []
    for number in range(ROUNDS):
        scorer = train(Borders.joined(rounds), STEPS // 2, rng) if number else scorer
        found = [each.borders(scorer, at, rng) for at, each in enumerate(examples) if len(each.graph.pairs)]
        rounds = [*rounds[-1:], Borders.joined(found)]
    return np.array([train(Borders.joined(rounds), STEPS, rng) for _ in range(SCORERS)])


def best_level(examples: list[Example], scorers: np.ndarray) -> float:
    """Return the level at the top of a parabola through covering less a fifth of variation, and print both."""
    levels, scores = np.arange(0.28, 0.62, 0.03), []
    for graph, truth in examples:
        merges = consensus(graph, [merge_regions(graph, scorer) for scorer in scorers])
        groups, done = np.arange(len(graph.regions)), 0
        for steps in np.searchsorted(merges.levels, levels):
            for absorbed, kept in zip(merges.absorbed[done:steps], merges.kept[done:steps], strict=True):
                groups[groups == absorbed] = kept
            scores.append(truth.grouped(groups).measures())
            done = steps
    curve = np.array([bsds.average(scores[at :: len(levels)]) for at in range(len(levels))])
    square, linear, _ = np.polyfit(levels, curve[:, 0] - curve[:, 2] / 5, 2)
    tau = round(float(np.clip(-linear / (2 * square), levels[0], levels[-1])), 2)
    covering, rand, variation, _ = curve[np.abs(levels - tau).argmin()]
    print(f"train: tau {tau}, covering {covering:.3f}, Rand {rand:.3f}, variation {variation:.3f}", flush=True)
    return tau


def first_guess() -> np.ndarray:
    return by_hand(cues.NAMES, -2, small_log_share=0.4, color_histograms=3, fine_texture_histograms=2, light_slope=3)


def main(folder: Path) -> None:
    rng, photos = np.random.default_rng(0), bsds.load(folder, "train")
    weights = {"superpixels": fit_superpixels(all_images(photos, 0.25), rng)}
    examples = [Example.of(*start_of(*image), weights["superpixels"]) for image in all_images(photos)]
    weights["plain"] = fit_objects(examples, first_guess(), rng)
    weights["plain_tau"] = best_level(examples[: len(photos)], weights["plain"])
    np.savez(WEIGHTS, **{name: np.float16(values) for name, values in weights.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
