"""Score `track=True` on moving scenes made of BSDS500, or time it at 720p and 1080p; print a Markdown table."""

import argparse
import time
from pathlib import Path

import moving_scenes as scenes
import numpy as np

import tomato_seg as ts


def quality(folder, split, count):
    print("| Method | Pixels that keep their id | Untracked | IoU at first | After 40 frames | Covering | Untracked |")
    print("| --- " * 7 + "|")
    rows = {"regions": [], "modes": []}
    for frames in map(list, scenes.scenes(folder, split, count, 41)):
        for method, own in rows.items():
            clip = [frame.image for frame in frames]
            both = [ts.segment(clip, axes="TYXC", method=method, track=track, workers=1) for track in (True, False)]
            own.append(
                [scenes.kept(labels, frames) for labels in both]
                + [scenes.object_iou(both[0], frames, time) for time in (0, 40)]
                + [scenes.covering(labels, frames) for labels in both]
            )
    for method, own in rows.items():
        print(f"| `{method}` | {' | '.join(f'{mean:.3f}' for mean in np.mean(own, axis=0))} |")


def speed(folder, split, is_cpu):
    clock, workers = (time.process_time, 1) if is_cpu else (time.perf_counter, None)
    print("| Method | Size | Frames a second | Tracked | Added time |\n" + "| --- " * 5 + "|")
    for shape in ((720, 1280), (1080, 1920)):
        clip = [frame.image for frame in next(scenes.scenes(folder, split, 1, 14, shape))]
        for method in ("regions", "modes"):
            streams = [ts.segment_stream(clip, method=method, track=own, workers=workers) for own in (False, True)]
            stamps = [clock() for _ in clip for stream in streams if next(stream)]
            alone, tracked = np.median(np.diff(stamps)[3:].reshape(-1, 2), axis=0)
            print(f"| `{method}` | {shape[0]}p | {1 / alone:.0f} | {1 / tracked:.0f} | {tracked / alone - 1:.0%} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["quality", "speed"])
    parser.add_argument("folder", type=Path, help="of BSDS500")
    parser.add_argument("--split", default="val")
    parser.add_argument("--scenes", type=int, default=10)
    parser.add_argument("--cpu", action="store_true", help="CPU time on one thread, for a busy machine")
    given = parser.parse_args()
    if given.what == "speed":
        speed(given.folder, given.split, given.cpu)
    else:
        quality(given.folder, given.split, given.scenes)


if __name__ == "__main__":
    main()
