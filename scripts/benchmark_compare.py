"""Time the layered shape search against the exhaustive one, and print a Markdown table."""

import argparse
import time
from pathlib import Path

import numpy as np

import tomato_seg as ts
from tomato_seg.compare import similar_segments

IMAGES = Path(__file__).parents[1] / "images"


def blobs(count: int, cell: int = 56) -> np.ndarray:
    """Return a label image of random lobed, stretched and turned blobs."""
    rng = np.random.default_rng(0)
    side = int(np.ceil(np.sqrt(count)))
    labels = np.zeros((side, side, cell, cell), np.int32)
    rows, columns = np.indices((cell, cell)) - cell / 2
    for at in range(count):
        plane = (columns + 1j * rows) * np.exp(2j * np.pi * rng.random())
        plane = plane.real + 1j * plane.imag * rng.uniform(1, 3)
        lobes = sum(rng.uniform(0, 0.25) * np.cos(k * np.angle(plane) + rng.uniform(0, 7)) for k in (2, 3, 4, 5))
        labels[divmod(at, side)][np.abs(plane) < rng.uniform(9, 18) * (1 + lobes)] = at + 1
    return labels.transpose(0, 2, 1, 3).reshape(side * cell, -1)


def photographs(count: int) -> np.ndarray:
    """Return `count` segments of the sample photographs, side by side."""
    photos = [ts.read_image(path).data for path in sorted(IMAGES.glob("*.jpg"))]
    height = min(len(photo) for photo in photos)
    return ts.segment(np.hstack([photo[:height] for photo in photos]), n_segments=count, min_size=30, small="merge")


def timed(labels: np.ndarray, label: int, **options: object) -> tuple[float, list]:
    start = time.perf_counter()
    matches = similar_segments(labels, label, **options)
    return time.perf_counter() - start, matches


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--segments", type=int, default=1000)
    parser.add_argument("--queries", type=int, default=1, help="per row; each costs one exhaustive search")
    parser.add_argument("--geodesic", action="store_true", help="measure inside the segments")
    args = parser.parse_args()
    metric = "geodesic" if args.geodesic else "euclidean"
    timed(blobs(4), 1, metric=metric)  # Compile and import.
    print("| Segments | Size | Layered, s | Exhaustive, s | Speed-up | Same top ten |\n|---|---|---|---|---|---|")
    for make in (blobs, photographs):
        labels = make(args.segments)
        queries = np.random.default_rng(0).integers(1, labels.max() + 1, args.queries)
        for scale_free in (False, True):
            fast, slow = (
                [timed(labels, query, scale_free=scale_free, metric=metric, exhaustive=every) for query in queries]
                for every in (False, True)
            )
            same = sum(a[1] == b[1] for a, b in zip(fast, slow, strict=True))
            layered, exhaustive = (np.mean([run[0] for run in runs]) for runs in (fast, slow))
            print(
                f"| {labels.max()} from {make.__name__} | {'ignored' if scale_free else 'counts'} | {layered:.2f} "
                f"| {exhaustive:.1f} | {exhaustive / layered:.1f}x | {same} of {len(queries)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
