"""Fit the network of `tree.select` to a simulated user, on BSDS500's train split and on generated scenes.

    python scripts/fit_selection.py BSDS_FOLDER [--features dinov2]

The user points at an object with a click, a box or a scribble, and then clicks on the worst error of the network as it
is at that moment, so the network learns to take its own corrections. It is seeded, and takes minutes on one core.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import bsds
import cv2
import numpy as np
import scenes
from scipy import ndimage

import tomato_seg as ts
from tomato_seg.image.box import Box
from tomato_seg.image.contacts import connected_pieces
from tomato_seg.selection import network
from tomato_seg.selection.cues import Cues, Marks
from tomato_seg.selection.network import Wiring, log_odds, product
from tomato_seg.selection.spreading import Links, add_product

WIDTH, LAYERS, BATCH, USERS = 32, 5, 8, 256
RATE, DECAY = 6e-3, 0.1
f32 = np.float32


class Scene(NamedTuple):
    cues: Cues
    wiring: Wiring
    back: Wiring  # the transposed matrices
    labels: np.ndarray  # every other pixel's superpixel, from 1
    truths: list[np.ndarray]  # at those pixels
    things: list[tuple[int, int, np.ndarray, Box]]  # a drawing, a segment of it, its share of each superpixel, its box
    chances: np.ndarray


def prepare(image: np.ndarray, truths: list[np.ndarray], **options: object) -> Scene | None:
    layout = {"channel_axis": None if image.ndim == truths[0].ndim else -1}
    tree = ts.build_hierarchy(image, method="regions", workers=1, **layout, **options)
    graph, cues, wiring, _ = tree.picker.prepared
    things, chances = [], []
    for drawing, truth in enumerate(truths):
        table = bsds.overlaps(graph.labels - 1, truth)
        frame = np.concatenate([truth.take([0, -1], axis).ravel() for axis in range(truth.ndim)])
        for segment, slices in enumerate(ndimage.find_objects(truth), 1):
            shares, size = table[:, segment] / graph.sizes, table[:, segment].sum()
            # What superpixels cannot draw would teach nothing.
            if size and table[shares > 0.5, segment].sum() > 0.75 * size and size < 0.7 * truth.size:
                things.append((drawing, segment, shares.astype(f32), Box.of(slices, truth.shape)))
                # People pick whole things more often than their parts, or what lies behind them.
                is_thing = np.mean(frame == segment) < 0.05
                chances.append(min(size / truth.size, 0.2) * (1 if is_thing else 0.1) / truth.max() ** 0.8)
    if not things:
        return None
    count, half = len(graph.sizes), (slice(None, None, 2),) * graph.labels.ndim

    def turned(links: Links, rows: int) -> Links:
        return Links.of(links.columns, links.rows, links.values, rows)

    neighbors = tuple(turned(links, count) for links in wiring.neighbors)
    back = Wiring(neighbors, turned(wiring.gather, count), turned(wiring.scatter, wiring.kinds[-1].stop), wiring.kinds)
    cues = cues._replace(graph=graph._replace(labels=np.broadcast_to(np.int32(0), graph.labels.shape)))
    small = [truth[half].astype(np.int16) for truth in truths]
    return Scene(cues, wiring, back, graph.labels[half].astype(np.int16), small, things, np.array(chances))


def variants(photos: list, rng: np.random.Generator, copies: int) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Yield each photograph, and copies that are mirrored, cropped or grey, whose hierarchies differ."""
    for photo, truths in photos:
        yield photo, truths
        for _ in range(copies):
            cuts = (rng.random((2, 2)) * 0.15 * np.array(photo.shape[:2])).astype(int) * (rng.random() < 0.7)
            crop = tuple(slice(low, size - high) for low, high, size in zip(*cuts, photo.shape, strict=False))
            image = bsds.to_grey(photo) if rng.random() < 0.2 else photo
            yield image[crop][:, ::-1], [truth[crop][:, ::-1] for truth in truths]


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
        drawing, segment, self.shares, tight = scene.things[thing]
        self.truth = scene.truths[drawing] == segment
        start = start or rng.choice(["click", "box", "scribble", "markers"], p=[0.42, 0.32, 0.08, 0.18])
        self.left = {"click": rng.integers(3, 16), "box": rng.choice([1, 1, 1, 2, 5]), "scribble": 2, "markers": 1}[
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
        """Click deep inside the largest error that a click on a new superpixel can mend."""
        on, off, box, _ = self.marks
        if box is not None:
            taken = taken & (self.scene.cues.graph.shares_in(box) > 0.3)
        mask, is_new = (np.append(False, flags).take(self.scene.labels) for flags in (taken, ~(on | off)))
        depth = np.stack([depths(self.truth & ~mask), depths(mask & ~self.truth)]) * is_new
        at = depth.argmax() if self.is_careful else self.rng.choice(np.flatnonzero(depth >= 0.4 * depth.max()))
        side, at = divmod(at, mask.size)
        if depth[side].flat[at] > 0:
            self.marks[side][self.scene.labels.flat[at] - 1] = True

    def taken(self, odds: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the superpixels that the product would take, and their IoU with the object."""
        taken, sizes = self.marks.taken(odds), self.scene.cues.graph.sizes
        both = (sizes * self.shares) @ taken
        return taken, both / (sizes @ self.shares + sizes @ taken - both)


def initial(scene: Scene, rng: np.random.Generator) -> dict[str, np.ndarray]:
    cues, pools = scene.cues.given(User(scene, rng).marks).shape[1], len(scene.wiring.kinds)
    shapes = {
        "first": ((cues, WIDTH), 0.2),
        "first_bias": ((WIDTH,), 0),
        "near": ((LAYERS, 3, WIDTH, WIDTH), 0.1),
        "far": ((LAYERS, pools, WIDTH, WIDTH), 0.03),
        "bias": ((LAYERS, WIDTH), 0),
        "after": ((LAYERS, WIDTH, WIDTH), 0.05),
        "last": ((WIDTH,), 0.1),
    }
    return {name: rng.normal(0, scale, shape).astype(f32) for name, (shape, scale) in shapes.items()}


def loss_slope(odds: np.ndarray, user: User) -> np.ndarray:
    """Return the slope of the root of a loss by area, so that a nearly right answer still has something to teach."""
    sizes, truth = user.scene.cues.graph.sizes, user.shares
    chance, target = 1 / (1 + np.exp(-odds.clip(-30, 30))), (2 * truth - 0.5).clip(0, 1)
    both, either = sizes @ (chance * truth), sizes @ (chance + truth - chance * truth)
    overlap = sizes * (both * (1 - truth) - either * truth) / either**2 * chance * (1 - chance)
    return ((0.3 * sizes * (chance - target) / either + overlap) / np.sqrt(1.01 - both / either)).astype(f32)


def add_gradients(total: dict, slope: np.ndarray, cues: np.ndarray, back: Wiring, weights: dict, trace: list) -> None:
    """Backpropagate the `slope` of the loss by the log odds through `log_odds`."""
    total["last"] += slope @ trace[-1][0]
    slope = slope[:, None] * weights["last"]
    for layer, (state, pooled, heard) in reversed(list(enumerate(trace[:-1]))):
        total["after"][layer] += heard.T @ slope
        inner = slope @ weights["after"][layer].T * (heard > 0)
        told = product(back.scatter, inner)
        total["bias"][layer] += told[0]
        for at, kind in enumerate(back.kinds):
            total["far"][layer, at] += pooled[kind].T @ told[kind]
            told[kind] = told[kind] @ weights["far"][layer, at].T
        add_product(back.gather, told, slope)
        for at, part in enumerate([inner, *(product(links, inner) for links in back.neighbors)]):
            total["near"][layer, at] += state.T @ part
            slope += part @ weights["near"][layer, at].T
    slope *= trace[0][0] > 0
    total["first"] += cues.T @ slope
    total["first_bias"] += slope.sum(axis=0)


def orthogonal(matrices: np.ndarray) -> np.ndarray:
    """Return the matrices with all singular values near 1, by the iteration of the Muon optimiser (Jordan, 2024)."""
    matrices = matrices / (np.linalg.norm(matrices, axis=(-2, -1), keepdims=True) + f32(1e-12))
    for _ in range(4):
        gram = np.ascontiguousarray(matrices.mT) @ matrices
        matrices = 3.4445 * matrices + matrices @ (2.0315 * (gram @ gram) - 4.775 * gram)
    return matrices


def fit(pool: list[Scene], chances: np.ndarray, weights: dict, steps: int, rng: np.random.Generator) -> dict:
    """Run Muon, and Adam for the vectors, on what many users, each at its own stage, ask of the network."""

    def new_user() -> User:
        return User(pool[rng.choice(len(pool), p=chances / chances.sum())], rng)

    users, scores = [new_user() for _ in range(USERS)], []
    mean, square = ({name: np.zeros_like(array) for name, array in weights.items()} for _ in range(2))
    for step in range(1, steps + 1):
        total = {name: np.zeros_like(array) for name, array in weights.items()}
        for at in rng.choice(USERS, BATCH, replace=False):
            user, trace = users[at], []
            marks, sign = user.marks, -1 if user.asks_for_rest else 1
            cues = user.scene.cues.given(marks._replace(on=marks.off, off=marks.on) if sign < 0 else marks)
            odds = sign * log_odds(cues, user.scene.wiring, weights, trace)
            add_gradients(total, sign * loss_slope(odds, user), cues, user.scene.back, weights, trace)
            taken, overlap = user.taken(odds)
            scores.append(overlap)
            user.left -= 1
            if user.left and overlap < 0.95 * user.taken(user.shares - 0.5)[1]:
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
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--features")
    parser.add_argument("--steps", type=int, default=7000)
    parser.add_argument("--copies", type=int, default=3, help="altered copies of each photograph")
    given, rng = parser.parse_args(), np.random.default_rng(0)
    options = {"features": given.features} if given.features else {}
    photos = variants(bsds.load(given.folder, "train"), rng, given.copies)
    real = [scene for image, truths in photos if (scene := prepare(image, truths, **options))]
    # The features take time, and only planes.
    made = [one for one in generated(rng, 50 if options else 200) if not options or one[1][0].ndim == 2]
    drawn = [scene for image, truths in made if (scene := prepare(image, truths, **options))]
    chances = np.sqrt([scene.chances.sum() for scene in real])
    chances = np.append(chances / chances.sum(), np.full(len(drawn), 0.15 / len(drawn)))
    weights = initial(real[0], rng)
    for name, plain in network.fitted("plain").items() if options else ():  # What the features add comes last.
        weights[name] *= 0.1
        weights[name][tuple(map(slice, plain.shape))] = plain
    fit(real + drawn, chances, weights, given.steps, rng)
    target = Path(network.__file__).with_name("features.npz" if given.features else "plain.npz")
    np.savez(target, **{name: array.astype(np.float16) for name, array in weights.items()})


if __name__ == "__main__":
    main()
