"""Each segment's perimeter or surface, its axes, its solidity, and whether it touches the frame."""

import math
from itertools import product

import numpy as np

from tomato_seg.image.measure.hull import hull_areas, hull_volumes
from tomato_seg.image.measure.tile import MARGIN, Part, Rows, Table, Tile, Totals, added, axes_pattern, lowest, per_axis
from tomato_seg.runtime.jit import helper, kernel

_LENGTHS = "(,{0}perimeter|,{0}surface_area)+,{0}axis_major_length(,{0}axis_middle_length)?,{0}axis_minor_length"
HEADER = (
    f"{_LENGTHS.format('')},eccentricity(,orientation|{axes_pattern('orientation')})+,solidity,touches_frame"
    f"({_LENGTHS.format('physical_')})?"
)
_DIRECTIONS = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])


def parts(tile: Tile) -> dict[str, Part]:
    ndim = len(tile.whole)
    if ndim == 1:
        raise ValueError('measure="shape" needs labels with 2 or 3 axes')
    if ndim == 2:
        border = tile.each_label(_border_steps, np.empty(3, np.int64), tile.padded())
    else:
        border = tile.each_label(_exits, np.empty(len(_DIRECTIONS), np.int64), tile.padded(), _DIRECTIONS)
    hulls = tile.each_label(hull_areas if ndim == 2 else hull_volumes, np.empty((), np.int64))
    return {
        "border": Part(border, added),
        "products": Part(_products_in_image(tile), added),
        "hull": Part((hulls, _shared_runs(tile), ndim), _hulls),
    }


def columns(totals: Totals) -> Table:
    covariance, ones = _covariance(totals), np.ones((len(totals.labels), len(totals.shape)))
    table = lengths = _lengths(totals["border"], covariance, ones)
    if (spacing := totals.spacing) is not None:  # The true shape is that in physical units.
        covariance = covariance * spacing[:, None] * spacing[:, :, None]
        lengths = _lengths(totals["border"], covariance, spacing)
    major, minor = lengths["axis_major_length"], lengths["axis_minor_length"]
    ratio = np.divide(minor, major, out=np.ones_like(major), where=major > 0)
    table = table | {"eccentricity": np.sqrt(1 - ratio**2)} | _orientation(covariance)
    table["solidity"] = totals["area"] / totals["hull"]
    table["touches_frame"] = ((totals["low"] == 0) | (totals["high"] == totals.shape)).any(axis=1)
    return table if spacing is None else table | {f"physical_{name}": values for name, values in lengths.items()}


def _lengths(border: np.ndarray, covariance: np.ndarray, spacing: np.ndarray) -> Table:
    """Return the border's size, and the axes of the ellipse or ellipsoid that has the same second moments."""
    variances = np.linalg.eigvalsh(covariance).clip(0).T[::-1]
    if len(variances) == 2:
        major, minor = 4 * np.sqrt(variances)
        steps = np.column_stack([spacing, np.hypot(*spacing.T)])
        return {"perimeter": (border * steps).sum(axis=1) / 2, "axis_major_length": major, "axis_minor_length": minor}
    axes = zip(("major", "middle", "minor"), np.sqrt(20 * variances), strict=True)
    surface = border @ _area_per_exit(spacing[0]) if len(spacing) else np.empty(0)
    return {"surface_area": surface} | {f"axis_{name}_length": values for name, values in axes}


def _area_per_exit(spacing: np.ndarray) -> np.ndarray:
    """Crofton's formula: a surface is four times the exits per unit of line length and volume, over all directions.

    Each of the 13 directions stands for the part of the sphere that is nearest to it.
    """
    steps = _DIRECTIONS * spacing
    lengths = np.linalg.norm(steps, axis=1)
    z = (np.arange(10_000) + 0.5) / 10_000  # A Fibonacci lattice on half the sphere.
    turn, radius = np.arange(len(z)) * math.pi * (3 - math.sqrt(5)), np.sqrt(1 - z**2)
    nearest = np.abs(np.column_stack([z, radius * np.sin(turn), radius * np.cos(turn)]) @ steps.T / lengths).argmax(1)
    return 4 * np.bincount(nearest, minlength=len(steps)) / len(z) * spacing.prod() / lengths


def _orientation(covariance: np.ndarray) -> Table:
    if covariance.shape[-1] == 3:
        major = np.linalg.eigh(covariance)[1][..., -1]
        largest = np.take_along_axis(major, np.abs(major).argmax(axis=1)[:, None], axis=1)
        return per_axis("orientation", major * np.sign(largest) + 0.0)
    yy, yx, xx = covariance[:, 0, 0], covariance[:, 0, 1], covariance[:, 1, 1]
    return {"orientation": np.where((yy == xx) & (yx == 0), -math.pi / 4, np.arctan2(2 * yx, yy - xx) / 2)}


def _products_in_image(tile: Tile) -> np.ndarray:
    """Return each segment's sums of products of two coordinates, exactly: as Python's integers if they are huge."""
    ndim = len(tile.whole)
    dtype = object if math.prod(tile.whole) * max(tile.whole) ** 2 >> 61 else np.int64
    products = tile.each_label(_products, np.empty((3, 3), np.int64))[:, -ndim:, -ndim:].astype(dtype)
    sums, areas = tile.extents[0][tile.present, -ndim:].astype(dtype), tile.areas[tile.present].astype(dtype)
    return _shifted(products, sums, areas, tile.start.astype(dtype)[None])


def _shifted(products: np.ndarray, sums: np.ndarray, areas: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Return the sums of products after `shift` is added to every position."""
    cross = sums[:, None] * shift[:, :, None]
    return products + cross + cross.swapaxes(1, 2) + areas[:, None, None] * shift[:, None] * shift[:, :, None]


def _covariance(totals: Totals) -> np.ndarray:
    areas, sums = (totals[name].astype(totals["products"].dtype) for name in ("area", "positions"))
    shift = -(sums // areas[:, None])  # To the pixel at the centroid, in integers, so that no digits cancel below.
    products = _shifted(totals["products"], sums, areas, shift).astype(float)
    rest, count = (sums + areas[:, None] * shift).astype(float), areas.astype(float)[:, None, None]
    return (count * products - rest[:, None] * rest[:, :, None]) / count**2


def _shared_runs(tile: Tile) -> tuple[np.ndarray, np.ndarray]:
    """Return the label and the span in the image of each run whose segment reaches into other tiles."""
    spans, starts = tile.runs
    z, y, x = (0, *tile.start)[-3:]
    own = [spans[:0], *(spans[starts[label] : starts[label + 1]] for label in tile.shared)]
    labels = tile.segments.ids[tile.shared].repeat(np.diff(starts)[tile.shared])
    return labels, np.concatenate(own) + np.array([z, y, x, x], np.int32)


def _hulls(values: list[tuple[np.ndarray, tuple[np.ndarray, np.ndarray], int]], rows: Rows) -> np.ndarray:
    own, shared_runs, ndims = zip(*values, strict=True)
    hulls, (labels, spans) = lowest(list(own), rows), map(np.concatenate, zip(*shared_runs, strict=True))
    order = np.lexsort((spans[:, 1], spans[:, 0], labels))
    shared, starts = np.unique(labels[order], return_index=True)
    measure, whole = hull_areas if ndims[0] == 2 else hull_volumes, np.zeros(len(shared), np.int64)
    measure(0, len(shared), spans[order], np.append(starts, len(order)), whole)
    hulls[np.searchsorted(rows.labels, shared)] = whole
    return hulls


@kernel
def _products(start: int, stop: int, spans: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    for label in range(start, stop):
        zz = zy = zx = yy = yx = xx = 0
        for run in range(starts[label], starts[label + 1]):
            z, y, first = np.int64(spans[run, 0]), np.int64(spans[run, 1]), np.int64(spans[run, 2])
            count = spans[run, 3] - first
            xs = first * count + count * (count - 1) // 2
            xx += first * (first + count - 1) * count + (count - 1) * count * (2 * count - 1) // 6
            zz, zy, zx, yy, yx = zz + z * z * count, zy + z * y * count, zx + z * xs, yy + y * y * count, yx + y * xs
        for at, value in enumerate((zz, zy, zx, zy, yy, yx, zx, yx, xx)):
            out[label, at // 3, at % 3] = value


@helper
def _is_border(padded: np.ndarray, y: int, x: int, label: int) -> np.int64:
    above, row, below, at = np.uint64(y - 1), np.uint64(y), np.uint64(y + 1), np.uint64(x)
    differs = (padded[above, at] != label) | (padded[below, at] != label)
    differs |= (padded[row, np.uint64(x - 1)] != label) | (padded[row, np.uint64(x + 1)] != label)
    return np.int64(differs & (padded[row, at] == label))


@kernel
def _border_steps(
    start: int, stop: int, spans: np.ndarray, starts: np.ndarray, padded: np.ndarray, out: np.ndarray
) -> None:
    """Count the steps down, along and across of the line through each label's border pixels, in halves.

    This is the estimate of Benkrid and Crookes, which scikit-image uses: a border pixel is a straight step, a diagonal
    one, or half of each, according to the border pixels around it.
    """
    for label in range(start, stop):
        for run in range(starts[label], starts[label + 1]):
            y = spans[run, 1] + MARGIN
            for x in range(spans[run, 2] + MARGIN, spans[run, 3] + MARGIN):
                if not _is_border(padded, y, x, label):
                    continue
                down = along = across = np.int64(0)
                for step in (-1, 1):
                    down += _is_border(padded, y + step, x, label)
                    along += _is_border(padded, y, x + step, label)
                    across += _is_border(padded, y + step, x - 1, label) + _is_border(padded, y + step, x + 1, label)
                straight = down + along
                if straight == 2 and across <= 2:
                    out[label, 0] += down
                    out[label, 1] += along
                elif straight == 3 and across <= 2:
                    out[label, 1 if along == 2 else 0] += 2
                elif straight == 1 and 1 <= across <= 2:
                    out[label, 1 if along else 0] += 1
                    out[label, 2] += 1
                elif straight <= 1 and across == straight + 2:
                    out[label, 2] += 2


@kernel
def _exits(
    start: int, stop: int, spans: np.ndarray, starts: np.ndarray, padded: np.ndarray, steps: np.ndarray, out: np.ndarray
) -> None:
    """Count, for each of the `steps`, the voxels from which it leaves the segment."""
    _, height, width = padded.shape
    flat = padded.ravel()
    for label in range(start, stop):
        for index in range(len(steps)):
            dz, dy, dx, count = MARGIN + steps[index, 0], MARGIN + steps[index, 1], MARGIN + steps[index, 2], 0
            for run in range(starts[label], starts[label + 1]):
                row = ((spans[run, 0] + dz) * height + spans[run, 1] + dy) * width + dx
                for at in range(np.uint64(row + spans[run, 2]), np.uint64(row + spans[run, 3])):
                    count += flat[at] != label
            out[label, index] = count
