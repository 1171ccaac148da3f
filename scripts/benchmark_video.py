"""Score `track=True` on moving scenes made of BSDS500, or time it at three sizes; print a Markdown table."""

import argparse
import time
from pathlib import Path

import moving_scenes as scenes
import numpy as np

import tomato_seg as ts

CASES = {
    "`regions`": {"method": "regions"},
    "`modes`": {"method": "modes"},
    "300 superpixels": {"method": "regions", "n_segments": 300},
}


def quality(folder, split, count):
    print("| Options | Pixels that keep their id | Untracked | IoU at first | After 40 frames | Covering | Untracked |")
    print("| --- " * 7 + "|")
    rows = {name: [] for name in CASES}
    for frames in map(list, scenes.scenes(folder, split, count, 41)):
        for name, own in rows.items():
            clip = [frame.image for frame in frames]
            both = [ts.segment(clip, axes="TYXC", track=track, workers=1, **CASES[name]) for track in (True, False)]
            own.append(
                [scenes.kept(labels, frames) for labels in both]
                + [scenes.object_iou(both[0], frames, time) for time in (0, 40)]
                + [scenes.covering(labels, frames) for labels in both]
            )
    for name, own in rows.items():
        print(f"| {name} | {' | '.join(f'{mean:.3f}' for mean in np.mean(own, axis=0))} |")


def speed(folder, split, is_cpu):
    """Each time is the median of three clips, with the untracked and the tracked call in turn."""
    clock, workers = (time.process_time, 1) if is_cpu else (time.perf_counter, None)

    def seconds(clip, **options):
        start = clock()
        ts.segment(clip, axes="TYXC", workers=workers, **options)
        return (clock() - start) / len(clip)

    print("| Options | Size | Frames a second | Tracked | Added time |\n" + "| --- " * 5 + "|")
    for shape in ((320, 480), (720, 1280), (1080, 1920)):
        clips = [np.stack([frame.image for frame in own]) for own in scenes.scenes(folder, split, 3, 12, shape)]
        for name, options in CASES.items():
            seconds(clips[0][:2], track=True, **options)  # Loads the kernels.
            times = [[seconds(clip, track=track, **options) for track in (False, True)] for clip in clips]
            alone, tracked = np.median(times, axis=0)
            print(f"| {name} | {shape[0]}p | {1 / alone:.0f} | {1 / tracked:.0f} | {tracked / alone - 1:.0%} |")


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
