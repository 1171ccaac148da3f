"""BSDS500 for the other scripts: loading, mosaics, and the benchmark's region measures.

The folder holds `train/` and `val/` with `ID.jpg` beside `ID.mat`, or is the data set's own `data/` folder.
"""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import loadmat


def photo_paths(folder: Path, split: str) -> list[Path]:
    paths = sorted(folder.glob(f"**/{split}/*.jpg"))
    if not paths:
        raise SystemExit(f"no {split}/*.jpg under {folder}")
    return paths


def load(folder: Path, split: str) -> list[tuple[np.ndarray, list[np.ndarray]]]:
    """Return each photograph with the segmentations that people drew of it."""
    drawings = {path.stem: path for path in folder.glob(f"**/{split}/*.mat")}
    return [
        (
            np.asarray(Image.open(path)),
            [entry["Segmentation"][0, 0] for entry in loadmat(drawings[path.stem])["groundTruth"].ravel()],
        )
        for path in photo_paths(folder, split)
    ]


def mosaic(photos: list[np.ndarray], megapixels: float) -> np.ndarray:
    """Return a 3:2 image tiled with the photographs, each turned to landscape."""
    tiles = [photo if photo.shape[0] < photo.shape[1] else np.rot90(photo) for photo in photos]
    height = round((megapixels * 1e6 / 1.5) ** 0.5)
    side = -(-height // tiles[0].shape[0]) + 1
    rows = [np.hstack([tiles[(row * side + at) % len(tiles)] for at in range(side)]) for row in range(side)]
    return np.ascontiguousarray(np.vstack(rows)[:height, : height * 3 // 2])


def to_grey(photo: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(photo).convert("L"))


def with_noise(photo: np.ndarray, deviation: float, rng: np.random.Generator) -> np.ndarray:
    return (photo + rng.normal(0, deviation, photo.shape)).round().clip(0, 255).astype(np.uint8)


def overlaps(labels: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return the pixel count of each (label, true segment)."""
    columns = int(truth.max()) + 1
    cells = labels.astype(np.int64) * columns + truth
    return np.bincount(cells.ravel(), minlength=(int(labels.max()) + 1) * columns).reshape(-1, columns)


def measures(tables: list[np.ndarray]) -> np.ndarray:
    """Return a row per table of `overlaps`: covering, Rand index, variation of information, achievable accuracy."""
    rows = []
    for table in tables:
        shares = table[table.any(axis=1)][:, table.any(axis=0)] / table.sum()
        ours, theirs = shares.sum(axis=1), shares.sum(axis=0)
        covering = (shares / (ours[:, None] + theirs - shares)).max(axis=0) @ theirs
        rand = 1 + 2 * (shares**2).sum() - (ours**2).sum() - (theirs**2).sum()
        joint, first, second = (-(part @ np.log2(part)) for part in (shares[shares > 0], ours, theirs))
        rows.append((covering, rand, 2 * joint - first - second, shares.max(axis=1).sum()))
    return np.array(rows)


def average(images: list[np.ndarray]) -> np.ndarray:
    """Average the `measures` of many images as the benchmark does: covering by drawing, the others by image."""
    means = np.mean([rows.mean(axis=0) for rows in images], axis=0)
    means[0] = np.concatenate(images)[:, 0].mean()
    return means
