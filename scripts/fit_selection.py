"""Fit the network of `tree.select` to a simulated user, on BSDS500's train split and on generated scenes.

    python scripts/fit_selection.py BSDS_FOLDER [--features dinov2]

The user points at an object with a click, a box or a scribble, and then clicks on the worst error of the network as it
is at that moment, so the network learns to take its own corrections. It is seeded, and takes ten minutes on one core.
"""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import bsds
import cv2
import numba
import numpy as np
import scenes
from scipy import ndimage
from scipy.sparse import csr_array

import tomato_seg as ts
from tomato_seg.image.box import Box
from tomato_seg.image.contacts import connected_pieces
from tomato_seg.runtime.lanes import LANES, load, store
from tomato_seg.selection import network
from tomato_seg.selection.cues import Marks
from tomato_seg.selection.network import Network, Pools
from tomato_seg.selection.spreading import Links

WIDTH, LAYERS, FINE_LAYERS, BATCH, USERS = LANES, 5, 3, 8, 256
RATE, DECAY = 4e-3, 0.1
f32 = np.float32


class Scene(NamedTuple):
    network: Network
    labels: np.ndarray  # every other pixel's piece, from 1
    truths: list[np.ndarray]  # at those pixels
    things: list[tuple[int, int, Box]]  # a drawing, a segment of it, and its box
    shares: csr_array  # each thing's share of each piece
    chances: np.ndarray


def prepare(image: np.ndarray, truths: list[np.ndarray], **options: object) -> Scene | None:
    layout = {"channel_axis": None if image.ndim == truths[0].ndim else -1}
    pieces, laid_out, *_ = ts.build_hierarchy(image, method="regions", workers=1, **layout, **options).picker.prepared
    things, shares, chances = [], [], []
    for drawing, truth in enumerate(truths):
        table = bsds.overlaps(pieces - 1, truth).T
        frame = np.concatenate([truth.take([0, -1], axis).ravel() for axis in range(truth.ndim)])
        for segment, slices in enumerate(ndimage.find_objects(truth), 1):
            own, size = table[segment] / laid_out.detail.graph.sizes, table[segment].sum()
            # What the pieces cannot draw would teach nothing.
            if table[segment, own > 0.5].sum() > 0.75 * size and 1e-3 < size / truth.size < 0.7:
                things.append((drawing, segment, Box.of(slices, truth.shape)))
                shares.append(own)
                # People pick whole things more often than their parts, or what lies behind them.
                is_thing = np.mean(frame == segment) < 0.05
                chances.append(min(size / truth.size, 0.15) * (1 if is_thing else 0.1) / len(table) ** 0.8)
    if not things:
        return None
    half = (slice(None, None, 2),) * pieces.ndim
    small = [labels[half].astype(np.int16) for labels in (pieces, *truths)]
    return Scene(laid_out, small[0], small[1:], things, csr_array(np.array(shares, f32)), np.array(chances))


def variants(photos: list, rng: np.random.Generator, copies: int) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Yield each photograph, and copies that are mirrored, turned, enlarged and recoloured."""
    for photo, truths in photos:
        yield photo, truths
        for _ in range(copies):
            size, zoom = photo.shape[1::-1], rng.uniform(1.05, 1.45)
            warp = cv2.getRotationMatrix2D(np.divide(size, 2), rng.uniform(-25, 25) * (zoom - 1), zoom)
            warp[:, 2] += rng.uniform(-0.25, 0.25, 2) * (zoom - 1) * size
            flip = slice(None, None, rng.choice([-1, 1]))
            warped = partial(cv2.warpAffine, M=warp, dsize=size, borderMode=cv2.BORDER_REFLECT)
            tones = (255 * np.linspace(0, 1, 256)[:, None] ** rng.lognormal(rng.normal(0, 0.25), 0.1, 3)).round()
            image = cv2.LUT(warped(photo, flags=cv2.INTER_CUBIC), tones.astype(np.uint8)[None])
            image = image[..., rng.permutation(3)] if rng.random() < 0.3 else image
            image = bsds.to_grey(image) if rng.random() < 0.15 else image
            yield image[:, flip], [warped(truth, flags=cv2.INTER_NEAREST)[:, flip] for truth in truths]


def generated(rng: np.random.Generator, count: int) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Yield flat shapes, and scattered things in planes and volumes. Each connected piece is an object."""
    for number in range(count):
        if number % 2:
            image, (truth,) = scenes.flat_shapes(rng)
        else:
            shape = rng.integers(24, 56, 3) if number % 4 else rng.integers(64, 300, 2)
            truth = scenes.scatter(shape, shape.min() * rng.uniform(0.06, 0.25), rng)
            palette = np.append(40, rng.uniform(90, 220) + rng.uniform(-30, 30, 15) * rng.integers(2))
            image = bsds.with_noise(ndimage.gaussian_filter(palette[truth], rng.random()), 15 * rng.random() ** 2, rng)
        yield image, [connected_pieces(truth.astype(np.int32) + 1)]


def depths(region: np.ndarray) -> np.ndarray:
    padded = np.zeros(np.add(region.shape, 2), np.uint8)
    padded[inner := (slice(1, -1),) * region.ndim] = region
    return (
        cv2.distanceTransform(padded, cv2.DIST_L2, 3) if region.ndim == 2 else ndimage.distance_transform_cdt(padded)
    )[inner]


class User:
    """Works on one object until it is good enough, or patience runs out."""

    def __init__(self, scene: Scene, rng: np.random.Generator, thing: int | None = None, start: str = "") -> None:
        self.scene, self.rng, self.is_careful = scene, rng, bool(start) or rng.random() < 0.7
        thing = rng.choice(len(scene.things), p=scene.chances / scene.chances.sum()) if thing is None else thing
        drawing, segment, tight = scene.things[thing]
        self.truth, self.shares = scene.truths[drawing] == segment, scene.shares[[thing]].toarray()[0]
        self.graph = scene.network.detail.graph
        start = start or rng.choice(["click", "box", "scribble", "markers"], p=[0.4, 0.36, 0.07, 0.17])
        self.left = {"click": rng.integers(3, 18), "box": rng.choice([1, 1, 1, 2, 5]), "scribble": 2, "markers": 1}[
            start
        ]
        box = None
        if start == "box":
            margins = max(tight.whole) * rng.uniform(0, 0.04) * rng.uniform(0.6, 1.4, (2, self.truth.ndim))
            low, high = (tight.grown(side.round().astype(int)) for side in margins)
            box = Box(low.start, high.stop, tight.whole)
        self.marks = Marks(*np.zeros((2, len(self.shares)), bool), box, start == "markers")
        # Markers name each segment, or else the object and all the rest; the network is then asked about either.
        self.asks_for_rest = start == "markers" and rng.random() < 0.35
        if start in ("scribble", "markers"):
            self.scribble(self.marks.on, self.truth)
            others = [~self.truth]
            if start == "markers" and not self.asks_for_rest and rng.random() < 0.45:
                others = [scene.truths[drawing] == other for own, other, *_ in scene.things if own == drawing][:20]
            for region in others:
                self.scribble(self.marks.off, region & ~self.truth)
        if start == "click" or (start == "box" and not self.is_careful and rng.random() < 0.5):
            self.correct(np.zeros(len(self.shares), bool))

    def scribble(self, marked: np.ndarray, region: np.ndarray) -> None:
        """Mark a few straight strokes, as far as they run well inside a region."""
        depth = depths(region)
        is_deep = depth > self.rng.uniform(0.05, 0.4) * depth.max()
        for _ in range(self.rng.integers(1, 4) if is_deep.any() else 0):
            ends = np.transpose(np.unravel_index(self.rng.choice(np.flatnonzero(is_deep), 2), region.shape))
            line = tuple(np.linspace(*ends, 200).round().astype(int).T)
            marked[self.scene.labels[line][is_deep[line]] - 1] = True

    def correct(self, taken: np.ndarray) -> None:
        """Click deep inside the largest error that a click on a new piece can mend."""
        on, off, box, _ = self.marks
        if box is not None:
            taken = taken & (self.graph.shares_in(box) > 0.3)
        mask, is_new = (np.append(False, flags).take(self.scene.labels) for flags in (taken, ~(on | off)))
        depth = np.stack([depths(self.truth & ~mask), depths(mask & ~self.truth)]) * is_new
        at = depth.argmax() if self.is_careful else self.rng.choice(np.flatnonzero(depth >= 0.4 * depth.max()))
        side, at = divmod(at, mask.size)
        if depth[side].flat[at] > 0:
            self.marks[side][self.scene.labels.flat[at] - 1] = True

    def taken(self, odds: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the pieces that the product would take, and their IoU with the object."""
        taken, sizes = self.marks.taken(odds), self.graph.sizes
        both = (sizes * self.shares) @ taken
        return taken, both / (sizes @ self.shares + sizes @ taken - both)


def initial(scene: Scene, rng: np.random.Generator, start: Path | None) -> dict[str, np.ndarray]:
    """Return random weights, or as far as they reach those of the file `start`. What features add comes last."""
    laid_out, marks = scene.network, User(scene, rng).marks
    count, square = len(laid_out.cues.graph.sizes), (WIDTH, WIDTH)
    cues, band = (
        laid_out.cues.given(marks.grouped(laid_out.detail.parents, count)),
        laid_out.detail.band(marks, np.zeros(count)),
    )
    shapes = {
        "far": ((LAYERS, len(laid_out.pools.starts) - 1, *square), 0.03),
        "fine_sources": ((len(band.sources), *square), 0.03),
    }
    for stage, inputs, layers in (("", cues, LAYERS), ("fine_", band.cues, FINE_LAYERS)):
        shapes |= {
            stage + "first": ((inputs.shape[1], WIDTH), 0.2),
            stage + "first_bias": ((WIDTH,), 0),
            stage + "near": ((layers, 3, *square), 0.1),
            stage + "bias": ((layers, WIDTH), 0),
            stage + "after": ((layers, *square), 0.05),
            stage + "last": ((WIDTH,), 0.03),
        }
    weights = {name: rng.normal(0, scale, shape).astype(f32) for name, (shape, scale) in shapes.items()}
    for name, known in np.load(start).items() if start else ():
        weights[name] *= 0.1
        weights[name][tuple(map(slice, known.shape))] = known
    return weights


def loss_slope(odds: np.ndarray, sizes: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return the slope of the root of a loss by area, so that a nearly right answer still has something to teach."""
    chance, target = 1 / (1 + np.exp(-odds.clip(-30, 30))), (2 * truth - 0.5).clip(0, 1)
    both, either = sizes @ (chance * truth), sizes @ (chance + truth - chance * truth)
    overlap = sizes * (both * (1 - truth) - either * truth) / either**2 * chance * (1 - chance)
    return ((0.3 * sizes * (chance - target) / either + overlap) / np.sqrt(1.01 - both / either)).astype(f32)


@numba.njit
def transposed_product(links: Links, table: np.ndarray, rows: int) -> np.ndarray:
    out = np.zeros((rows, WIDTH), f32)
    for row in range(len(table)):
        own = load(table, row * WIDTH)
        for at in range(links.first[row], links.first[row + 1]):
            target = links.columns[at] * WIDTH
            store(out, target, load(out, target) + own * links.values[at])
    return out


def back_through_layers(
    total: dict, slope: np.ndarray, neighbors: list[Links], pools: Pools | None, weights: dict, stage: str, trace: list
) -> np.ndarray:
    """Turn the slope of the loss by a stage's last state into that by its inputs, and add to the `total` gradients."""
    for layer, near in reversed(list(enumerate(weights[stage + "near"]))):
        state, pooled, heard = trace.pop()
        total[stage + "after"][layer] += heard.T @ slope
        inner = slope @ weights[stage + "after"][layer].T.copy() * (heard > 0)
        total[stage + "bias"][layer] += np.ones(len(inner), f32) @ inner
        if pools:
            told = transposed_product(pools.scatter, inner, len(pooled))
            for at, kind in enumerate(map(slice, pools.starts, pools.starts[1:])):
                total["far"][layer, at] += pooled[kind].T @ told[kind]
                told[kind] = told[kind] @ weights["far"][layer, at].T
            slope += transposed_product(pools.gather, told, len(slope))
        for at, part in enumerate([inner, *(transposed_product(links, inner, len(inner)) for links in neighbors)]):
            total[stage + "near"][layer, at] += state.T @ part
            slope += part @ near[at].T.copy()
    slope *= state > 0
    total[stage + "first_bias"] += slope.sum(axis=0)
    return slope


def add_gradients(
    total: dict, odds: np.ndarray, truth: np.ndarray, laid_out: Network, weights: dict, trace: list
) -> None:
    """Backpropagate the loss of the pieces' `odds`, and at a lower weight that of the superpixels' own."""
    sizes, parents, coarse_sizes = laid_out.detail.graph.sizes, laid_out.detail.parents, laid_out.cues.graph.sizes
    slope, fine = loss_slope(odds, sizes, truth), trace.pop()
    cues, coarse, coarse_odds, band = trace.pop(LAYERS)
    total["fine_last"] += slope[band.pieces] @ fine
    below = slope[band.pieces, None] * weights["fine_last"]
    below = back_through_layers(total, below, band.neighbors, None, weights, "fine_", trace)
    total["fine_first"] += band.cues.T @ below
    own = loss_slope(coarse_odds, coarse_sizes, np.bincount(parents, sizes * truth) / coarse_sizes)
    slope = np.bincount(parents, slope).astype(f32) + f32(0.2) * own
    total["last"] += slope @ coarse
    slope = slope[:, None] * weights["last"]
    for at, links in enumerate(band.sources):
        part = transposed_product(links, below, len(slope))
        total["fine_sources"][at] += coarse.T @ part
        slope += part @ weights["fine_sources"][at].T
    total["first"] += cues.T @ back_through_layers(total, slope, laid_out.neighbors, laid_out.pools, weights, "", trace)


def orthogonal(matrices: np.ndarray) -> np.ndarray:
    """Return the matrices with all singular values near 1, by the iteration of the Muon optimiser (Jordan, 2024)."""
    matrices = matrices / (np.linalg.norm(matrices, axis=(-2, -1), keepdims=True) + f32(1e-12))
    for _ in range(4):
        gram = np.ascontiguousarray(matrices.mT) @ matrices
        matrices = 3.4445 * matrices + matrices @ (2.0315 * (gram @ gram) - 4.775 * gram)
    return matrices


def fit(
    pool: list[Scene], chances: np.ndarray, weights: dict, steps: int, rng: np.random.Generator, target: Path
) -> None:
    """Run Muon, and Adam for the vectors, on what many users, each at its own stage, ask of the network."""

    def new_user() -> User:
        return User(pool[rng.choice(len(pool), p=chances / chances.sum())], rng)

    users, scores = [new_user() for _ in range(USERS)], []
    mean, square = ({name: np.zeros_like(array) for name, array in weights.items()} for _ in range(2))
    for step in range(1, steps + 1):
        total = {name: np.zeros_like(array) for name, array in weights.items()}
        for at in rng.choice(USERS, BATCH, replace=False):
            user, trace = users[at], []
            marks, truth, laid_out = user.marks, user.shares, user.scene.network
            if user.asks_for_rest:
                marks, truth = marks._replace(on=marks.off, off=marks.on), 1 - truth
            odds = laid_out.log_odds(marks, weights, trace)
            add_gradients(total, odds, truth, laid_out, weights, trace)
            taken, overlap = user.taken(-odds if user.asks_for_rest else odds)
            scores.append(overlap)
            user.left -= 1
            if user.left and overlap < 0.96 * user.taken(user.shares - 0.5)[1]:
                user.correct(taken)
            else:
                users[at] = new_user()
        rate = RATE * min(step / 50, 1.01 - step / steps)
        shrink = 1 / max(float(np.sqrt(sum(np.vdot(part, part) for part in total.values()))), 1)
        for name, array in weights.items():
            mean[name] += 0.05 * (shrink * total[name] - mean[name])
            square[name] += 0.01 * ((shrink * total[name]) ** 2 - square[name])
            if name.endswith(("bias", "last")):
                change = mean[name] / (np.sqrt(square[name] / (1 - 0.99**step)) + 1e-8)
            else:
                change = orthogonal(0.95 * mean[name] + 0.05 * shrink * total[name])
            array -= rate * (change + DECAY * array)
        if step % 500 == 0:
            print(f"step {step}: IoU {np.mean(scores[-500 * BATCH :]):.3f}, {time.process_time():.0f} s", flush=True)
        if step % 500 == 0 or step == steps:
            np.savez(target, **{name: array.astype(np.float16) for name, array in weights.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--features")
    parser.add_argument("--steps", type=int, default=12000)
    parser.add_argument("--copies", type=int, default=6, help="altered copies of each photograph")
    parser.add_argument("--start", type=Path, help="weights to go on from; with --features, the plain ones")
    given, rng = parser.parse_args(), np.random.default_rng(0)
    options = {"features": given.features} if given.features else {}
    photos = variants(bsds.load(given.folder, "train"), rng, given.copies)
    real = [scene for image, truths in photos if (scene := prepare(image, truths, **options))]
    # The features take time, and only planes.
    made = [one for one in generated(rng, 50 if options else 200) if not options or one[1][0].ndim == 2]
    drawn = [scene for image, truths in made if (scene := prepare(image, truths, **options))]
    chances = np.sqrt([scene.chances.sum() for scene in real])
    chances = np.append(chances / chances.sum(), np.full(len(drawn), 0.15 / len(drawn)))
    target = Path(network.__file__).with_name("features.npz" if given.features else "plain.npz")
    start = given.start or (target.with_name("plain.npz") if given.features else None)
    fit(real + drawn, chances, initial(real[0], rng, start), given.steps, rng, target)


if __name__ == "__main__":
    main()
