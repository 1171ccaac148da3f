"""Score and time `track` beside laptrack on generated time lapses, and print a Markdown table.

It needs: pip install laptrack. Both get the same labels. laptrack links centroids, with gap closing and splitting, and
its cutoff is the best of a few for each time lapse, chosen by looking at the answers. Times are CPU time on one thread.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from time_lapses import KINDS, Links, score, time_lapses

import tomato_seg as ts

CUTOFFS = (0.7, 1.4, 2.8)  # Widths of a nucleus.


def ours(labels, spacing):
    """Return the track of each label of each frame, the parent of each track, and the seconds that it took."""
    start = time.process_time()
    tracks = ts.track(labels, spacing=spacing)
    seconds = time.process_time() - start
    tables = [np.zeros(frame.max() + 1, int) for frame in labels]
    for table, old, new in zip(tables, labels, tracks.labels, strict=True):
        table[old] = new
    parents = zip(tracks.lineage["id"].tolist(), tracks.lineage["parent"].tolist(), strict=True)
    return tables, {id: parent for id, parent in parents if parent}, seconds


def with_laptrack(labels, spacing, cutoff):
    """As `ours`. The time is that of `predict` alone, without measuring the centroids or painting the labels."""
    from laptrack import LapTrack

    measured = [ts.region_table(frame) for frame in labels]
    points = [np.column_stack([own[name] for name in own if "centroid" in name]) * spacing for own in measured]
    tracker = LapTrack(cutoff=cutoff**2, gap_closing_cutoff=cutoff**2, splitting_cutoff=cutoff**2)
    start = time.process_time()
    graph = tracker.predict(points)
    seconds = time.process_time() - start
    tables, parents = [np.zeros(frame.max() + 1, int) for frame in labels], {}
    for fresh, (frame, row) in enumerate(sorted(graph), 1):
        before = next(graph.predecessors((frame, row)), None)
        id = tables[before[0]][before[1] + 1] if before else fresh
        if before and graph.out_degree(before) > 1:
            parents[fresh], id = id, fresh
        tables[frame][row + 1] = id
    return tables, parents, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of nuclei with their labels")
    parser.add_argument("--each", type=int, default=1, help="time lapses of each kind")
    parser.add_argument("--frames", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    given, rows = parser.parse_args(), defaultdict(lambda: np.zeros((2, len(Links._fields) + 1)))
    for kind, lapse in time_lapses(given.folder, given.each, given.seed):
        _, _, labels, truth = zip(*lapse.frames(given.frames), strict=True)
        labels = np.stack(labels)
        if not rows:
            ours(labels, lapse.spacing)  # Loads the kernels.
        runs = [ours(labels, lapse.spacing), *(with_laptrack(labels, lapse.spacing, c * lapse.width) for c in CUTOFFS)]
        own, *others = ([*score(truth, lapse.parents, *run[:2]), run[2]] for run in runs)
        rows[kind] += [own, min(others, key=lambda row: row[1] + row[2])]
    rows["all"] = sum(rows.values())
    print("| Kind | Links | Kept | laptrack | Errors | laptrack | Divisions found | laptrack | Speed-up |")
    print("| --- " * 9 + "|")
    for kind in (*KINDS, "all"):
        true, missed, false, divisions, missed_divisions, _, seconds = rows[kind].T
        cells = [f"{true[0]:.0f}", *(f"{share:.1%}" for share in 1 - missed / true)]
        cells += [f"{count:.0f}" for count in missed + false]
        cells += [f"{count:.0f} of {divisions[0]:.0f}" for count in divisions - missed_divisions]
        print(f"| {kind} | {' | '.join(cells)} | {seconds[1] / seconds[0]:.1f}x |")


if __name__ == "__main__":
    main()
