"""Time lapses with known tracks, made by moving real nuclei; and the scores of a tracker on them.

A folder holds NAME.png beside NAME.labels.png, as made from the 2018 Data Science Bowl. Each time lapse takes the
nuclei of one fluorescence image, and draws its speeds, rates and errors at random within the bounds of its kind.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image
from scipy import ndimage, spatial

# Lengths are in widths of a nucleus, and rates per frame. A pair gives the bounds of a random value.
USUAL = {
    "count": (30, 120), "cover": (0.04, 0.2), "speed": (0.03, 0.3), "persistence": (0, 0.9), "flow": (0, 0.15),
    "drift": (0, 0.3), "jumps": 0, "spin": (0, 0.2), "wobble": (0.005, 0.05), "ragged": (0, 0.08),
    "divisions": (0.003, 0.02), "errors": (0, 0.02), "stretch": 1, "swell": 0, "depth": 0, "seeds": 0, "shapes": 60,
}  # fmt: skip
KINDS = {
    "calm": {},
    "sparse": {"count": (3, 12), "cover": (0.01, 0.06), "speed": (0.1, 1), "jumps": 0.03},
    "fast": {"speed": (0.8, 1.6), "persistence": (0.85, 1), "cover": (0.02, 0.1)},
    "erratic": {"speed": (0.4, 1.1), "persistence": (0, 0.3), "cover": (0.02, 0.1)},
    "stage jumps": {"jumps": 0.15, "drift": (0.3, 1.5)},
    "crowded flow": {"cover": (0.35, 0.5), "flow": (0.3, 0.9), "count": (80, 200)},
    "deforming": {"spin": (0.2, 0.6), "wobble": (0.08, 0.15), "ragged": (0.1, 0.2), "speed": (0.1, 0.5)},
    "look-alikes": {"shapes": 1, "speed": (0.1, 0.5), "jumps": 0.05, "wobble": (0.03, 0.06), "divisions": 0.002},
    "dividing": {"divisions": (0.03, 0.06), "cover": (0.04, 0.1)},
    "poor labels": {"errors": (0.03, 0.06), "ragged": (0.05, 0.2), "cover": (0.15, 0.35)},
    "sheet": {"cover": (0.35, 0.45), "swell": 1.5, "flow": (0.05, 0.4), "speed": (0.03, 0.2), "count": (80, 200)},
    "colony of rods": {
        "seeds": (3, 8), "stretch": (2.5, 4), "divisions": (0.08, 0.16), "speed": (0.02, 0.1), "spin": (0, 0.06),
        "flow": 0, "jumps": 0.03, "count": 150, "cover": 0.08, "errors": (0, 0.005), "wobble": (0.005, 0.02),
        "drift": (0, 0.1),
    },
    "volume": {"depth": (3, 5), "count": (30, 80), "cover": (0.03, 0.15), "speed": (0.05, 0.6), "jumps": 0.05},
}  # fmt: skip
MARGIN = 2.5  # The cells live this far beyond the view on each side, and wrap around there.
LONGEST_GAP = 2  # A cell that is unseen for longer counts as a new one.


class Nucleus(NamedTuple):
    """A real nucleus in a square, with its long axis along x."""

    depth: np.ndarray  # 1 in the middle, 0 on the outline, and negative outside
    pixels: np.ndarray
    radii: np.ndarray


@dataclass
class Cell:
    id: int
    nucleus: Nucleus
    position: np.ndarray
    velocity: np.ndarray
    mobility: float
    angle: float
    scale: np.ndarray  # along y and x
    strain: np.ndarray
    due: float  # frames until it divides

    @property
    def radii(self) -> np.ndarray:
        return self.nucleus.radii * self.scale * np.exp(self.strain)

    def axis(self, turn: float = 0) -> np.ndarray:
        return np.array([0, np.sin(self.angle + turn), np.cos(self.angle + turn)])[-len(self.position) :]


class Frame(NamedTuple):
    image: np.ndarray
    cells: np.ndarray  # the true ids
    labels: np.ndarray  # as a segmenter with errors would give them
    truth: np.ndarray  # the cell of each label; 0 for a false one, a piece of a cell, or two cells in one


def load_fields(folder: Path, count: int, rng: np.random.Generator) -> Iterator[list[Nucleus]]:
    """Yield the whole nuclei of `count` images that have at least eight."""
    paths = sorted(folder.glob("fluo*.labels.png")) or sorted(folder.glob("*.labels.png"))
    while count:
        path = paths[rng.integers(len(paths))]
        labels = np.asarray(Image.open(path))
        image = np.float32(Image.open(path.with_name(path.name.replace(".labels", ""))).convert("L"))
        image = (image - np.median(image[labels == 0])) / np.median(image[labels > 0])
        rim = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
        whole = [label for label in np.setdiff1d(labels, rim)[: USUAL["shapes"]] if (labels == label).sum() > 30]
        if len(whole) >= 8:
            count -= 1
            yield [_cut_out(labels == label, image) for label in whole]


def _cut_out(mask: np.ndarray, image: np.ndarray) -> Nucleus:
    points = np.argwhere(mask)[:, ::-1]
    variances, axes = np.linalg.eigh(np.cov(points.T))
    radii, half = 2 * np.sqrt(variances + 0.1), int(6 * variances[1] ** 0.5) + 2
    matrix = np.column_stack([axes[:, ::-1], points.mean(axis=0) - axes.sum(axis=1) * half])
    inside, pixels = (_warp(np.float32(plane), matrix, (2 * half + 1,) * 2, 0) for plane in (mask, image))
    inside = inside > 0.5
    inner, (outer, nearest) = (
        ndimage.distance_transform_edt(inside),
        ndimage.distance_transform_edt(~inside, None, 1, 1),
    )
    depth = np.where(inside, inner - 0.5, 0.5 - outer) / inner.max()
    return Nucleus(np.float32(depth), pixels[tuple(nearest)], radii)


def _warp(plane: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...], outside: float) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(plane, matrix, shape[::-1], flags=flags, borderValue=outside)


class TimeLapse:
    """Cells that wander, push each other and divide under a moving stage. `parents` fills as frames are made."""

    def __init__(self, nuclei: list[Nucleus], kind: str, rng: np.random.Generator, **fixed: float) -> None:
        drawn = {
            name: rng.uniform(*own) if isinstance(own, tuple) else own for name, own in (USUAL | KINDS[kind]).items()
        }
        self.rates, self.rng, self.parents = drawn | fixed, rng, {}
        rates = self.rates
        nuclei = nuclei[: rates["shapes"]]
        own = 2 * np.median([nucleus.radii.prod() ** 0.5 for nucleus in nuclei])
        self.width = width = min(own, 12 if rates["depth"] or rates["seeds"] else 28)
        ndim = 3 if rates["depth"] else 2
        self.spacing = np.array([rng.uniform(1.5, 4), 1, 1][-ndim:])
        side = width * (rates["count"] * (0.5 / rates["depth"] if ndim == 3 else 0.79) / rates["cover"]) ** 0.5
        self.shape = tuple(int(size) for size in np.array([rates["depth"] * width, side, side])[-ndim:] / self.spacing)
        self.view = self.shape * self.spacing
        self.world = self.view + 2 * MARGIN * width
        self.drift = rates["drift"] * width * self._direction()
        self.waves = rng.normal(0, 2 * np.pi / (rng.uniform(15, 40) * width), (4, ndim)), rng.uniform(0, 7, 4)
        self.is_along = rng.random() < 0.5  # whether daughters part along the long axis
        self.daughter_share, self.reach = rng.uniform(0.35, 0.65), rng.uniform(0.35, 0.9)
        count = int(rates["seeds"] or rates["count"] * self.world.prod() / self.view.prod())
        self.cells = []
        for index in range(count):
            nucleus, scale = nuclei[rng.integers(len(nuclei))], width / own * np.exp(rng.normal(0, 0.04, 2))
            position = rng.random(ndim) * self.world - MARGIN * width
            if rates["seeds"]:
                scale = width / 2 / nucleus.radii * [0.7, 0.7 * rates["stretch"]]
                position = self.view / 2 + rng.normal(0, width, ndim)
            self.cells.append(self._cell(index + 1, nucleus, position, rng.uniform(0, 7), scale, rng.random()))
        self.last_id = count
        self._push(20)

    def _direction(self) -> np.ndarray:
        direction = self.rng.normal(size=len(self.shape)) * [0.3, 1, 1][-len(self.shape) :]
        return direction / np.linalg.norm(direction)

    def _cell(
        self, id: int, nucleus: Nucleus, position: np.ndarray, angle: float, scale: np.ndarray, left: float
    ) -> Cell:
        mobility = self.rates["speed"] * self.width * np.exp(self.rng.normal(0, 0.3))
        due = left / max(self.rates["divisions"], 1e-9)
        return Cell(id, nucleus, position, mobility * self._direction(), mobility, angle, scale, np.zeros(2), due)

    def frames(self, count: int, bleaching: float = 0) -> Iterator[Frame]:
        for time in range(count):
            image, cells = self._draw()
            image = 0.1 + (1 - bleaching) ** time * image + 0.03 * self.rng.standard_normal(self.shape, np.float32)
            yield Frame(np.uint16(1000 * image.clip(0)), cells, *self._segment(cells))
            self._advance(time)

    def _advance(self, time: int) -> None:
        rates, rng, ndim = self.rates, self.rng, len(self.shape)
        stage = (
            self.drift + (rng.random() < rates["jumps"]) * rng.uniform(0.05, 0.25) * self.view[-1] * self._direction()
        )
        (waves, phases), keep = self.waves, rates["persistence"]
        across = np.roll(waves, 1, axis=1) * [1, -1, 1][:ndim] / np.linalg.norm(waves, axis=1, keepdims=True)
        for cell in list(self.cells):
            cell.velocity = keep * cell.velocity + cell.mobility * rng.normal(0, ((1 - keep**2) / ndim) ** 0.5, ndim)
            flow = np.sin(waves @ cell.position + phases + 0.15 * time) @ across * 0.7 * rates["flow"] * self.width
            cell.position = cell.position + cell.velocity + flow + stage
            if not rates["seeds"]:
                cell.position = (cell.position + MARGIN * self.width) % self.world - MARGIN * self.width
            cell.angle += rng.normal(0, rates["spin"])
            cell.strain = 0.8 * cell.strain + rng.normal(0, rates["wobble"], 2)
            growth = np.array([0, 1]) if rates["seeds"] else -np.log2(self.daughter_share) / ndim
            cell.scale, cell.due = cell.scale * 2 ** (growth * rates["divisions"]), cell.due - 1
            if 0 < cell.due <= 1 and not rates["seeds"]:  # Its chromosomes condense to a plate.
                cell.strain = cell.strain + rng.uniform(0, 1) * np.array([-0.45, -0.05])
            if cell.due <= 0:
                self._divide(cell)
        self._push(12 if rates["seeds"] else 3)

    def _divide(self, mother: Cell) -> None:
        rng, is_rod = self.rng, bool(self.rates["seeds"])
        self.cells = [cell for cell in self.cells if cell is not mother]
        turn = 0 if is_rod else rng.normal(0 if self.is_along else np.pi / 2, 0.6)
        reach = mother.radii[1] / 2 if is_rod else self.reach * self.width * np.exp(rng.normal(0, 0.25))
        uneven = rng.normal(0, 0.08)
        for side in (-1, 1):
            self.last_id += 1
            self.parents[self.last_id] = mother.id
            shrink = [1, 0.5 + side * uneven / 2] if is_rod else self.daughter_share ** (1 / len(self.shape))
            scale = mother.scale * shrink * np.exp(rng.normal(0, 0.02 if is_rod else 0.07, 2))
            position = mother.position + side * reach * mother.axis(turn)
            angle = mother.angle + rng.normal(0, 0.12 if is_rod else 0.5)
            self.cells.append(self._cell(self.last_id, mother.nucleus, position, angle, scale, rng.uniform(0.8, 1.2)))

    def _push(self, rounds: int) -> None:
        """Move and turn the cells that overlap, each of which is a row of beads."""
        radii = np.array([cell.radii for cell in self.cells])
        counts = np.ceil(1.5 * radii[:, 1] / radii[:, 0] - 1).clip(1, 12).astype(int)
        owner = np.repeat(np.arange(len(radii)), counts)
        along = np.concatenate([np.linspace(-1, 1, n) * (n > 1) for n in counts]) * np.diff(radii)[owner, 0]
        size = np.where(counts > 1, radii[:, 0], radii.mean(axis=1))[owner]
        positions, angles = np.array([cell.position for cell in self.cells]), np.array([c.angle for c in self.cells])
        for _ in range(rounds):
            axes = np.column_stack([0 * angles, np.sin(angles), np.cos(angles)])[owner, -len(self.shape) :]
            beads = positions[owner] + along[:, None] * axes
            pairs = spatial.KDTree(beads).query_pairs(2 * size.max(), output_type="ndarray")
            first, second = np.concatenate([pairs, pairs[:, ::-1]]).T
            apart = beads[first] - beads[second]
            distance = np.linalg.norm(apart, axis=1) + 1e-9
            overlap = (size[first] + size[second] - distance).clip(0) * (owner[first] != owner[second])
            force = apart * (0.5 * overlap / distance / counts[owner[first]] ** 0.7)[:, None]
            torque = along[first] * (force[:, -2] * axes[first, -1] - force[:, -1] * axes[first, -2])
            np.add.at(positions, owner[first], force)
            np.add.at(angles, owner[first], torque / radii[owner[first], 1] ** 2)
        for cell, position, angle in zip(self.cells, positions, angles, strict=True):
            cell.position, cell.angle = position, angle

    def _draw(self) -> tuple[np.ndarray, np.ndarray]:
        rates, coarse = self.rates, int(2 * self.shape[-1] / self.width) + 2
        ragged = cv2.resize(np.float32(self.rng.normal(0, rates["ragged"], (coarse, coarse))), self.shape[:-3:-1])
        image, cells = np.zeros(self.shape, np.float32), np.zeros(self.shape, np.int32)
        deepest = np.full(self.shape, -rates["swell"], np.float32)
        for cell in self.cells:
            far = (1.5 + rates["swell"]) * cell.radii.max() + 2
            low, high = (
                np.clip((cell.position + side * far) / self.spacing, 0, self.shape).astype(int) for side in (-1, 1)
            )
            if (low >= high).any():
                continue
            box, (cos, sin) = tuple(map(slice, low, high)), (np.cos(cell.angle), np.sin(cell.angle))
            linear = np.array([[cos, sin], [-sin, cos]]) * (cell.nucleus.radii / cell.radii)[::-1, None]
            matrix = np.column_stack([linear, linear @ (low - cell.position)[:-3:-1] + len(cell.nucleus.depth) // 2])
            depth, pixels = (_warp(plane, matrix, tuple(high - low)[-2:], -9) for plane in cell.nucleus[:2])
            depth = depth + ragged[box[-2:]]
            if len(box) == 3:
                height = (np.arange(low[0], high[0]) * self.spacing[0] - cell.position[0]) / cell.radii.prod() ** 0.5
                depth = 1 - np.hypot(1 - depth.clip(max=1), height[:, None, None])
            own = depth > deepest[box]
            cells[box][own], deepest[box][own] = cell.id, depth[own]
            image[box][own] = (pixels * (0.75 + depth.clip(0, 0.25)))[own]
        return ndimage.gaussian_filter(image, 0.8 / self.spacing), cells

    def _segment(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return labels in random order, in which some cells are missed, split or merged, with some false ones."""
        rng, rate, labels = self.rng, self.rates["errors"], cells.copy()
        fresh, spoiled = self.last_id + 1, []
        for id, box in enumerate(ndimage.find_objects(cells), 1):
            chance = rng.random() / max(rate, 1e-9)
            if box is None or (chance > 4 and (cells[box] == id).sum() >= 8):
                continue
            box = tuple(slice(max(side.start - 2, 0), side.stop + 2) for side in box)
            own, near = labels[box] == id, labels[box]
            if chance < 1 or own.sum() < 8:
                near[own] = 0
            elif chance < 1.7:
                across = np.tensordot(self._direction() * self.spacing, np.indices(own.shape), 1)
                near[own & (across > np.quantile(across[own], rng.uniform(0.3, 0.85)))] = fresh
                spoiled += [id]
            elif chance < 3.3 and len(
                others := np.setdiff1d(near[ndimage.binary_dilation(own, iterations=2)], [0, id])
            ):
                near[own] = others[0]
                spoiled += [others[0]]
            elif chance > 3.3:
                corner = [rng.integers(size) for size in self.shape]
                spot = tuple(
                    map(slice, corner, corner + np.ceil(rng.uniform(0.2, 0.8) * self.width / self.spacing).astype(int))
                )
                labels[spot][labels[spot] == 0] = fresh
            fresh += 1
        present = rng.permutation(np.flatnonzero(np.bincount(labels.ravel())[1:]) + 1)
        table = np.zeros(fresh + 1, np.int32)
        table[present] = np.arange(1, len(present) + 1)
        return table[labels], np.append(0, present * (present <= self.last_id) * ~np.isin(present, spoiled))


class Links(NamedTuple):
    """Counts that add up over time lapses."""

    true: int
    missed: int
    false: int
    divisions: int
    missed_divisions: int
    false_divisions: int


def score(
    truth: list[np.ndarray], parents: dict[int, int], ids: list[np.ndarray], found_parents: dict[int, int]
) -> Links:
    """Compare the tracks that two tables give to the labels of each frame.

    A link joins a label to the last one of its track, or of its mother's. Labels that are no single whole cell are
    stepped over. A division counts as found if both daughters have the right mother, to within a frame.
    """
    kept = [np.flatnonzero(own) for own in truth]
    true, found = (
        _links([table[labels] for table, labels in zip(tables, kept, strict=True)], mothers)
        for tables, mothers in ((truth, parents), (ids, found_parents))
    )
    forks = [[old for old, count in Counter(old for old, _ in links).items() if count > 1] for links in (true, found)]
    claimed = sum(count > 1 for count in Counter(found_parents.values()).values())
    right = len(set(forks[0]) & set(forks[1]))
    return Links(len(true), len(true - found), len(found - true), len(forks[0]), len(forks[0]) - right, claimed - right)


def _links(frames: list[np.ndarray], parents: dict[int, int]) -> set[tuple[tuple[int, int], tuple[int, int]]]:
    links, last = set(), {}
    for time, ids in enumerate(frames):
        for index, id in enumerate(ids.tolist()):
            while id not in last and id in parents:
                id = parents[id]
            if id in last and time - last[id][0] <= LONGEST_GAP + 1:
                links.add((last[id], (time, index)))
        last |= {id: (time, index) for index, id in enumerate(ids.tolist())}
    return links


def time_lapses(folder: Path, each: int, seed: int, kinds=KINDS) -> Iterator[tuple[str, TimeLapse]]:
    """Yield `each` time lapses of every kind."""
    for kind in kinds:
        rng = np.random.default_rng([seed, list(KINDS).index(kind)])
        for nuclei in load_fields(folder, each, rng):
            yield kind, TimeLapse(nuclei, kind, rng.spawn(1)[0])
