"""Score and time `track` beside laptrack on generated time lapses, and print a Markdown table.

It needs: pip install laptrack. Both get the same labels. laptrack links centroids, with gap closing and splitting, and
its cutoff is the best of a few for each time lapse, chosen by looking at the answers. Times are medians of three calls
in turn, in CPU time on one thread.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from bsds import overlaps
from skimage.measure import regionprops_table
from time_lapses import KINDS, Links, score, time_lapses

import tomato_seg as ts

CUTOFFS = (0.7, 1.4, 2.8)  # Widths of a nucleus.
REPEATS = 3


def ours(labels, spacing):
    """Return the track of each label of each frame, the parents of tracks, and the seconds in all and of linking."""
    start = time.process_time()
    tracks = ts.track(labels, spacing=spacing)
    seconds = time.process_time() - start
    tables = [np.zeros(frame.max() + 1, int) for frame in labels]
    for table, old, new in zip(tables, labels, tracks.labels, strict=True):
        table[old] = new
    parents = zip(tracks.lineage["id"].tolist(), tracks.lineage["parent"].tolist(), strict=True)
    return tables, {id: parent for id, parent in parents if parent}, seconds, seconds


def with_laptrack(labels, spacing, cutoff):
    """As `ours`. It paints no labels. Its linking is `predict` alone, whereas ours counts everything."""
    from laptrack import LapTrack

    begin = time.process_time()
    measured = [regionprops_table(frame, properties=["centroid"]) for frame in labels]
    points = [np.column_stack(list(own.values())) * spacing for own in measured]
    tracker = LapTrack(cutoff=cutoff**2, gap_closing_cutoff=cutoff**2, splitting_cutoff=cutoff**2)
    start = time.process_time()
    graph = tracker.predict(points)
    stop = time.process_time()
    tables, parents = [np.zeros(frame.max() + 1, int) for frame in labels], {}
    for fresh, (frame, row) in enumerate(sorted(graph), 1):
        before = next(graph.predecessors((frame, row)), None)
        id = tables[before[0]][before[1] + 1] if before else fresh
        if before and graph.out_degree(before) > 1:
            parents[fresh], id = id, fresh
        tables[frame][row + 1] = id
    return tables, parents, stop - begin, stop - start


def from_labels(lapses, length):
    rows = defaultdict(lambda: np.zeros((2, len(Links._fields) + 2)))
    for kind, lapse in lapses:
        _, _, labels, truth = zip(*lapse.frames(length), strict=True)
        labels = np.stack(labels)
        others = [with_laptrack(labels, lapse.spacing, cutoff * lapse.width) for cutoff in CUTOFFS]
        scores = [score(truth, lapse.parents, *run[:2]) for run in (ours(labels, lapse.spacing), *others)]
        best = np.argmin([own.missed + own.false for own in scores[1:]])
        times = [
            (ours(labels, lapse.spacing)[2:], with_laptrack(labels, lapse.spacing, CUTOFFS[best] * lapse.width)[2:])
            for _ in range(REPEATS)
        ]
        rows[kind] += np.hstack([[scores[0], scores[best + 1]], np.median(times, axis=0)])
    rows["all"] = sum(rows.values())
    print(
        "| Kind | Links | Kept | laptrack | Errors | laptrack | Divisions found | laptrack | Speed-up | Linking alone |"
    )
    print("| --- " * 10 + "|")
    for kind in (*KINDS, "all"):
        true, missed, false, divisions, missed_divisions, _, *times = rows[kind].T
        cells = [f"{true[0]:.0f}", *(f"{share:.1%}" for share in 1 - missed / true)]
        cells += [f"{count:.0f}" for count in missed + false]
        cells += [f"{count:.0f} of {divisions[0]:.0f}" for count in divisions - missed_divisions]
        cells += [f"{theirs / own:.1f}x" for own, theirs in times]
        print(f"| {kind} | {' | '.join(cells)} |")


def matched(labels, cells):
    """Return the cell that each label overlaps with an IoU above a half, or 0; and the count of errors."""
    table = overlaps(labels, cells)
    sizes, true = table.sum(axis=1), table.sum(axis=0)
    found = (3 * table > sizes[:, None] + true)[1:, 1:]
    errors = np.count_nonzero(sizes[1:]) + np.count_nonzero(true[1:]) - 2 * found.sum()
    return np.append(0, found @ np.arange(1, len(true))), errors


def from_images(lapses, length):
    """Segment the images too, with bleaching to half the brightness."""
    print("| Kind | False and missed cells | Untracked | Links kept | Added time |\n" + "| --- " * 5 + "|")
    rows = defaultdict(lambda: np.zeros(6))
    for kind, lapse in lapses:
        images, cells, _, _ = zip(*lapse.frames(length, 1 - 0.5 ** (1 / length)), strict=True)
        options = {"method": "peaks", "axes": "ZYX"[-len(lapse.shape) :], "spacing": lapse.spacing, "workers": 1}
        results, seconds = [], []
        for track in (True, True, False) if not rows else (True, False):  # The first run loads the kernels.
            start = time.process_time()
            results.append([one[1:3] for one in ts.segment_stream(images, track=track, **options)])
            seconds.append(time.process_time() - start)
        (truth, errors), (_, others) = (
            zip(*map(matched, (labels for labels, _ in own), cells), strict=True) for own in results[-2:]
        )
        parents = {id: parent for _, own in results[-2] for id, parent in own.items()}
        links = score(truth, lapse.parents, [np.arange(len(own)) for own in truth], parents)
        rows[kind] += [sum(errors), sum(others), links.missed, links.true, *seconds[-2:]]
    for kind, (errors, others, missed, true, tracked, alone) in (rows | {"all": sum(rows.values())}).items():
        print(f"| {kind} | {errors:.0f} | {others:.0f} | {1 - missed / true:.1%} | {tracked / alone - 1:.0%} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of nuclei with their labels")
    parser.add_argument("--each", type=int, default=1, help="time lapses of each kind")
    parser.add_argument("--frames", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--images", action="store_true", help='score method="peaks" with and without track=True instead'
    )
    given = parser.parse_args()
    (from_images if given.images else from_labels)(time_lapses(given.folder, given.each, given.seed), given.frames)


if __name__ == "__main__":
    main()
