"""Compare `select` and `markers` with OpenCV's grabCut and scikit-image's random walker, on BSDS500's val split.

    python scripts/benchmark_select.py BSDS_FOLDER [--features dinov2] [--peers] [--every N]

A photograph's object is the largest segment of its coarsest drawing that holds 3 to 50% of it and barely meets the
frame. Pixels on the outline do not count. The simulated user clicks in the middle of the largest error, up to 20 times.
Times are medians of the processor time for one prompt, on one thread. `--peers` takes over half an hour, and
`--peers-without-clicks` a few minutes.
"""

import argparse
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import bsds
import cv2
import numpy as np
from scipy import ndimage

import tomato_seg as ts

MARGIN, MOST_CLICKS, DOT = 10, 20, 3
Select = Callable[[np.ndarray, np.ndarray, tuple | None], np.ndarray]  # masks of the marks on and off, and a box


def objects(folder: Path, split: str) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield a photograph, what is surely on its object, and what is surely off it."""
    for photo, truths in bsds.load(folder, split):
        drawing = min(truths, key=np.max)
        frame = np.concatenate([drawing[0], drawing[-1], drawing[:, 0], drawing[:, -1]])
        shares = np.bincount(drawing.ravel()) / drawing.size
        shares[(np.bincount(frame, minlength=len(shares)) > 0.05 * len(frame)) | (shares > 0.5)] = 0
        if shares.max() >= 0.03:
            inside = drawing == shares.argmax()
            yield photo, ndimage.binary_erosion(inside), ~ndimage.binary_dilation(inside)


def depths(region: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform(np.pad(region, 1).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]


def scribble(region: np.ndarray) -> np.ndarray:
    """Return a cross through the deepest pixel of a region, as far as it stays a third as deep."""
    depth = depths(region)
    y, x = np.unravel_index(depth.argmax(), depth.shape)
    cross = np.zeros_like(region)
    cross[y], cross[:, x] = True, True
    return cross & (depth > depth.max() / 3)


def ours(photo: np.ndarray, **options: object) -> Select:
    tree = ts.build_hierarchy(photo, method="regions", workers=1, **options)
    tree.select(points=[(0, 0)])  # The first prompt prepares the graph.
    return lambda on, off, box: tree.select(on, background=off, box=box)


def seeds_of(on: np.ndarray, off: np.ndarray, box: tuple | None) -> tuple[np.ndarray, np.ndarray]:
    """The peers get marks as small discs. The background is also what lies outside the box, or else the frame."""
    inside, (top, left, bottom, right) = np.zeros_like(on), box or (1, 1, -1, -1)
    inside[max(top, 1) : min(bottom, len(on) - 1), max(left, 1) : min(right, on.shape[1] - 1)] = True
    on, off = (ndimage.binary_dilation(side, iterations=DOT) for side in (on, off))
    return on, (off | ~inside) & ~on


def grab_cut(photo: np.ndarray) -> Select:
    def select(on: np.ndarray, off: np.ndarray, box: tuple | None) -> np.ndarray:
        state = np.select(seeds_of(on, off, box), [cv2.GC_FGD, cv2.GC_BGD], cv2.GC_PR_FGD if box else cv2.GC_PR_BGD)
        cv2.setRNGSeed(0)
        return cv2.grabCut(photo, state.astype(np.uint8), None, None, None, 5, cv2.GC_INIT_WITH_MASK)[0] % 2 == 1

    return select


def random_walker(photo: np.ndarray) -> Select:
    from skimage.segmentation import random_walker

    def select(on: np.ndarray, off: np.ndarray, box: tuple | None) -> np.ndarray:
        if box:  # It needs a mark on the object, and gets the middle third of the box.
            on = on.copy()
            on[tuple(slice((2 * box[at] + box[at + 2]) // 3, (box[at] + 2 * box[at + 2]) // 3) for at in (0, 1))] = True
        seeds = np.select(seeds_of(on, off, box), [1, 2])
        return random_walker(photo, seeds, mode="bf", channel_axis=-1) == 1

    return select


def measure(select: Select, on: np.ndarray, off: np.ndarray, with_clicks: bool) -> dict[str, float]:
    times, marks = [], np.zeros((2, *on.shape), bool)

    def ask(*prompts: object) -> tuple[np.ndarray, float]:
        start = time.process_time()
        mask = select(*prompts)
        times.append(time.process_time() - start)
        return mask, (mask & on).sum() / (on | mask & off).sum()

    rows, columns = (np.flatnonzero(on.any(axis=axis)) for axis in (1, 0))
    box = (rows[0] - MARGIN, columns[0] - MARGIN, rows[-1] + 1 + MARGIN, columns[-1] + 1 + MARGIN)
    row = {"box IoU": ask(*marks, box)[1], "scribbles IoU": ask(scribble(on), scribble(off), None)[1]}
    mask, history = np.zeros_like(on), []
    while with_clicks and len(history) < MOST_CLICKS and (not history or history[-1] < 0.9):
        marks.flat[np.argmax([depths(on & ~mask), depths(off & mask)])] = True
        mask, overlap = ask(*marks, None)
        history.append(overlap)
    if history:
        setbacks = np.count_nonzero(np.diff(history) < -0.05)
        row |= {"first click IoU": history[0], "clicks to 0.9": len(history), "clicks that lose 0.05": setbacks}
    return row | {"ms for the box": 1000 * times[0], "ms": 1000 * np.median(times)}


def in_napari() -> None:
    """Time a click on 4 megapixels in a real window, up to its drawn mask, beside the repaint of any such mask."""
    import napari
    from benchmark_napari import make_image, seconds
    from qtpy.QtWidgets import QApplication

    from tomato_seg.napari_plugin.pick_widget import PickWidget
    from tomato_seg.napari_plugin.picking import Stroke

    viewer = napari.Viewer()
    viewer.add_image(make_image("photo", 4))
    viewer.window.add_dock_widget(widget := PickWidget(viewer))
    widget.start.click()
    annotator, rng = widget.annotator, np.random.default_rng(0)

    def settle() -> None:
        while QApplication.processEvents() or annotator.runner.is_busy:
            time.sleep(0.0002)
        QApplication.processEvents()

    def click() -> None:
        annotator.show((*annotator.strokes, Stroke(rng.choice(["on", "off"]), rng.integers(2000, size=(1, 2)), 6)))
        settle()

    def repaint() -> None:
        annotator.preview.data = annotator.preview.data
        settle()

    settle()
    times = [(seconds(click), seconds(repaint)) for _ in range(15)]
    print(
        "ms for a click with its repaint: {:.1f}; for a repaint alone: {:.1f}".format(*1000 * np.median(times, axis=0))
    )
    viewer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--split", default="val")
    parser.add_argument("--features")
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--peers-without-clicks", action="store_true")
    parser.add_argument("--every", type=int, default=1, help="take only every so many objects")
    parser.add_argument("--napari", action="store_true", help="instead, time a click in a window")
    given = parser.parse_args()
    if given.napari:
        return in_napari()
    cv2.setNumThreads(1)
    warnings.simplefilter("ignore")
    options = {"features": given.features} if given.features else {}
    tools = {"select": lambda photo: ours(photo, **options)}
    if given.peers or given.peers_without_clicks:
        tools |= {"grabCut": grab_cut, "random walker": random_walker}
    rows = defaultdict(list)
    for photo, on, off in list(objects(given.folder, given.split))[:: given.every]:
        for name, tool in tools.items():
            rows[name].append(measure(tool(photo), on, off, name == "select" or given.peers))
    for name, own in rows.items():
        figures = {key: (np.median if "ms" in key else np.mean)([row[key] for row in own]) for key in own[0]}
        print(f"{name}, {len(own)} objects: " + ", ".join(f"{key} {value:.3f}" for key, value in figures.items()))


if __name__ == "__main__":
    main()
