"""Time ToMATo on points beside GUDHI's, with the same number of neighbours, and print a Markdown table."""

import argparse
import time
from functools import partial

import numpy as np
from gudhi.clustering.tomato import Tomato
from sklearn.datasets import make_blobs

import tomato_seg as ts
from tomato_seg.runtime.cores import usable_cores

CLUSTERS = 5


def seconds(run, clock, repeats):
    """Return the shortest time of `run`."""
    times = []
    for _ in range(repeats):
        start = clock()
        run()
        times.append(clock() - start)
    return min(times)


def contests(count, axes, k, workers):
    """Yield each task's name, our run, and GUDHI's. Both use `k` other points; GUDHI's `k` counts the point itself."""
    points, _ = make_blobs(count, axes, centers=CLUSTERS, random_state=0)
    ours = ts.ToMATo(CLUSTERS, n_neighbors=k, workers=workers)
    theirs = Tomato(n_clusters=CLUSTERS, k=k + 1, n_jobs=workers)
    yield "end to end", partial(ours.fit, points), partial(theirs.fit, points)
    graph, density = np.ascontiguousarray(theirs.neighbors_), theirs.weights_
    manual = Tomato(graph_type="manual", density_type="manual", n_clusters=CLUSTERS)

    def cluster(adjacency):
        return ts.cluster_graph(adjacency, density, workers=workers).cut(n_segments=CLUSTERS)

    for task, adjacency in ("given graph and density", graph), ("given Python lists", graph.tolist()):
        yield task, partial(cluster, adjacency), partial(manual.fit, adjacency, weights=density)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--neighbors", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--cpu", action="store_true", help="one thread each, by CPU time; for a busy machine")
    args = parser.parse_args()
    workers, clock = (1, time.process_time) if args.cpu else (usable_cores(), time.perf_counter)
    for _, *runs in contests(2000, 2, args.neighbors, workers):  # Compile and import.
        for run in runs:
            run()
    print(f"Threads for each: {workers}\n")
    print("| Points | Axes | Task | tomato_seg, s | GUDHI, s | Speed-up |\n|--:|--:|---|--:|--:|--:|")
    for count in args.sizes:
        for axes in (2, 3):
            for task, *runs in contests(count, axes, args.neighbors, workers):
                ours, theirs = (seconds(run, clock, args.repeats) for run in runs)
                print(f"| {count:,} | {axes} | {task} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
