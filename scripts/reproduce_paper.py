"""Run the paper's synthetic experiments: print their table, and draw the figures of docs/points.md."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse
from scipy.spatial import cKDTree
from sklearn.metrics import adjusted_rand_score

import tomato_seg as ts
from tomato_seg.render.plots import plot_diagram

COLORS = np.array(["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#bbbbbb"])


def with_background(points, truth, count, low, high, rng):
    """Add uniform noise, labelled -1, up to `count` points."""
    noise = rng.uniform(low, high, (count - len(points), points.shape[1]))
    return np.concatenate([points, noise]), np.concatenate([truth, np.full(len(noise), -1)])


def spirals(count, seed=0):
    """Twin spirals in the unit square; a tenth of the points are background."""
    rng = np.random.default_rng(seed)
    arm = np.arange(count * 9 // 10) % 2
    radius = np.sqrt(rng.uniform(0.06**2, 0.45**2, len(arm)))  # Even along the arm.
    angle = 2 * np.pi * radius / 0.28 + np.pi * arm
    points = 0.5 + radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    return with_background(points + rng.normal(0, 0.01, points.shape), arm, count, 0, 1, rng)


def rings(count, seed=0):
    """A chain of four interlocked unit rings; a tenth of the points are background."""
    rng = np.random.default_rng(seed)
    ring = np.arange(count * 9 // 10) % 4
    angle = rng.uniform(0, 2 * np.pi, len(ring))
    points = np.stack([np.cos(angle) + 4 / 3 * ring, np.sin(angle) * (ring % 2 == 0), np.sin(angle) * (ring % 2)], 1)
    return with_background(points + rng.normal(0, 0.05, points.shape), ring, count, [-1.5] * 3, [5.5, 1.5, 1.5], rng)


def torus(count, seed=0):
    """Six wells on the flat unit torus, from narrow and crowded to wide and sparse; three lie across its seams."""
    rng = np.random.default_rng(seed)
    centers = np.array([[0.3, 0.3], [0.42, 0.38], [0.98, 0.3], [0.35, 0.97], [0.65, 0.65], [0.0, 0.8]])
    widths = np.array([0.012, 0.018, 0.03, 0.04, 0.05, 0.055])
    well = rng.choice(6, count * 49 // 50, p=[0.3, 0.25, 0.15, 0.12, 0.1, 0.08])
    points = (centers[well] + widths[well, None] * rng.normal(size=(len(well), 2))) % 1
    return with_background(points, well, count, 0, 1, rng)


def stored_distances(points, count=40):
    """Return only each point's distances, around the torus, to its nearest neighbours."""
    distances, indices = cKDTree(points, boxsize=1).query(points, count + 1)
    starts = np.arange(len(points) + 1) * count
    return sparse.csr_array((distances[:, 1:].ravel(), indices[:, 1:].ravel(), starts), shape=(len(points),) * 2)


def agreement(truth, labels):
    """Return the adjusted Rand index on the points that are not background; those called noise count against it."""
    return adjusted_rand_score(truth[truth >= 0], labels[truth >= 0])


EXPERIMENTS = {
    "spirals": [
        (spirals, 10_000, {"graph": "rips", "radius": 0.04}),
        (spirals, 10_000, {"graph": "rips", "radius": 0.02}),
        (spirals, 100_000, {"graph": "rips", "radius": 0.04}),
    ],
    "graphs": [(spirals, 10_000, {"n_neighbors": 35}), (spirals, 10_000, {"graph": "delaunay"})],
    "rings": [(rings, 100_000, {})],
    "torus": [(torus, 192_000, {"metric": "precomputed", "n_neighbors": 40, "log_density": True, "n_clusters": 6})],
}


def draw(figure, columns, column, points, model, title):
    """Draw the clusters, with noise in grey, above their diagram."""
    axes = figure.add_subplot(2, columns, column + 1)
    shown = np.random.default_rng(0).permutation(len(points))[:20_000]
    flat = points if points.shape[1] == 2 else points @ np.array([[1, 0], [0.15, 0.75], [0, 0.65]])
    labels = model.labels_[shown]
    axes.scatter(*flat[shown].T, c=COLORS[np.where(labels < 0, -1, labels % 7)], s=1.5, linewidths=0)
    axes.set(aspect="equal", xticks=[], yticks=[])
    axes.set_title(title, fontsize=9)
    plot_diagram(figure.add_subplot(2, columns, columns + column + 1), model.diagram_, model.tau_)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parents[1] / "docs" / "pictures")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    print("| Data | Points | Options | Peaks | Clusters | Noise | Adjusted Rand |\n|---|--:|---|--:|--:|--:|--:|")
    for name, runs in EXPERIMENTS.items():
        figure = Figure(figsize=(3.6 * len(runs), 6.6), layout="constrained")
        for column, (make, count, options) in enumerate(runs):
            points, truth = make(count)
            rule = {} if "n_clusters" in options else {"tau": "gap"}
            model = ts.ToMATo(**rule, **options).fit(stored_distances(points) if make is torus else points)
            given = ", ".join(f"{option}={value!r}" for option, value in options.items())
            print(
                f"| {make.__name__} | {count:,} | {f'`{given}`' if given else 'none'} | {len(model.diagram_):,} | "
                f"{model.n_clusters_} | {np.mean(model.labels_ < 0):.1%} | {agreement(truth, model.labels_):.3f} |"
            )
            draw(
                figure, len(runs), column, points, model, f"{count:,} points\n{given if len(runs) > 1 else ''}".strip()
            )
        figure.savefig(folder / f"paper-{name}.jpg", dpi=90)


if __name__ == "__main__":
    main()
