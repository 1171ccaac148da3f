"""Time ToMATo on points beside GUDHI's, with the same number of neighbours, and print a Markdown table.

Each time is the median of single calls on different points, with the two libraries in turn.
"""

import argparse
import time
from collections import defaultdict
from functools import partial

import numpy as np
from gudhi.clustering.tomato import Tomato
from sklearn.datasets import make_blobs

import tomato_seg as ts
from tomato_seg.runtime.cores import usable_cores

CLUSTERS = 5


def seconds(run, clock):
    start = clock()
    run()
    return clock() - start


def contests(count, axes, k, workers, seed):
    """Yield each task's name, our run, and GUDHI's. Both use `k` other points; GUDHI's `k` counts the point itself."""
    points, _ = make_blobs(count, axes, centers=CLUSTERS, random_state=seed)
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
    parser.add_argument("--repeats", type=int, default=3, help="sets of points for each row")
    parser.add_argument("--cpu", action="store_true", help="one thread each, by CPU time; for a busy machine")
    args = parser.parse_args()
    workers, clock = (1, time.process_time) if args.cpu else (usable_cores(), time.perf_counter)
    for _, *runs in contests(2000, 2, args.neighbors, workers, 0):  # Compile and import.
        for run in runs:
            run()
    print(f"Threads for each: {workers}\n")
    print("| Points | Axes | Task | tomato_seg, s | GUDHI, s | Speed-up |\n|--:|--:|---|--:|--:|--:|")
    for count in args.sizes:
        for axes in (2, 3):
            times = defaultdict(list)
            for seed in range(args.repeats):
                for task, *runs in contests(count, axes, args.neighbors, workers, seed):
                    times[task].append([seconds(run, clock) for run in runs])
            for task, pairs in times.items():
                ours, theirs = np.median(pairs, axis=0)
                print(f"| {count:,} | {axes} | {task} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
