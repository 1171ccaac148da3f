"""Time the plugin in a real napari window, beside the plain API call and napari's own repaint.

Run it as `python scripts/benchmark_napari.py`, under `xvfb-run -a` if there is no display.
"""

import argparse
import gc
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

import napari
import numpy as np
from qtpy.QtWidgets import QApplication

import tomato_seg as ts
from tomato_seg.napari_plugin.output import LiveLayer
from tomato_seg.napari_plugin.widget import SegmentWidget
from tomato_seg.napari_plugin.workbench import Workbench

IMAGES = Path(__file__).parents[1] / "images"
CASES = (("photo", "modes"), ("photo", "regions"), ("photo", "peaks"), ("noise", "modes"), ("cells", "peaks"))
LEGEND = """
In ms. Segment and the sliders: until the layer has its labels, less the time that napari takes to accept them.
Repaint: napari accepts the same labels again and draws them. Merge, Split: until the largest segment has changed.
Plot: drawn from nothing, as after a build.
Stall: the longest that the window was unresponsive in all this, repaints included."""


def make_image(kind: str, megapixels: float) -> np.ndarray:
    """Return a square of uniform noise, of round cells that touch in pairs, or of the sample photographs."""
    side = round(1000 * megapixels**0.5)
    if kind == "noise":
        return np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    if kind == "cells":
        y, x = np.ogrid[:20, :36]
        pair = np.minimum(np.hypot(y - 10, x - 11), np.hypot(y - 10, x - 23)) < 7
        return np.pad(np.where(pair, 200, 20).astype(np.uint8), (0, side), "wrap")[:side, :side].copy()
    strip = np.hstack([ts.read_image(path).data[:300] for path in sorted(IMAGES.glob("*.jpg"))])
    return np.pad(strip, [(0, side), (0, side), (0, 0)], "symmetric")[:side, :side].copy()


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


class Stopwatch:
    """Works the widget, and times it."""

    def __init__(self, viewer: napari.Viewer) -> None:
        self.viewer, self.widget, self.stall = viewer, SegmentWidget(viewer), 0.0
        viewer.window.add_dock_widget(self.widget)

    def run(self, action: Callable[[], object] = QApplication.processEvents) -> None:
        """Do something on the window's thread, and wait for all that follows from it."""
        self.stall = max(self.stall, seconds(action))
        while self.widget.is_busy:
            time.sleep(0.0002)
            self.stall = max(self.stall, seconds(QApplication.processEvents))
        self.stall = max(self.stall, seconds(QApplication.processEvents))

    def until(self, owner: type, step: str, action: Callable[[], object]) -> float:
        """Return the seconds from `action` to the end of the method `step`, less those in which napari takes data."""
        ends, theirs = [], []
        method, data, add = getattr(owner, step), napari.layers.Labels.data, type(self.viewer).add_layer

        def ending(*arguments: object) -> None:
            method(*arguments)
            ends.append(time.perf_counter() - sum(theirs))

        def aside(function: Callable) -> Callable:
            return lambda *arguments, **options: theirs.append(seconds(partial(function, *arguments, **options)))

        with (
            patch.object(owner, step, ending),
            patch.object(napari.layers.Labels, "data", data.setter(aside(data.fset))),
            patch.object(napari.layers.Labels, "__init__", aside(napari.layers.Labels.__init__)),
            patch.object(type(self.viewer), "add_layer", aside(add)),
        ):
            start = time.perf_counter()
            self.run(action)
        return ends[0] - start if ends else np.nan

    def cut(self, action: Callable[[], object]) -> float:
        return self.until(Workbench, "_show", action)

    def slide(self, name: str, repeats: int) -> float:
        dial = getattr(self.widget.sliders, name)
        values = np.maximum(dial.value, 0 if name == "tau" else 10) * np.linspace(0.8, 1.2, 2 * repeats)[::2]
        return np.nanmedian([self.cut(partial(dial.box.setValue, value)) for value in values])

    def repaint(self) -> float:
        layer = self.widget.bench.output.layer
        return seconds(lambda: (setattr(layer, "data", layer.data), QApplication.processEvents()))

    def edit(self, name: str) -> float:
        return self.until(LiveLayer, "paint", self.widget.buttons[name].click)


def measure(image: np.ndarray, method: str, repeats: int) -> list[float]:
    watch = Stopwatch(napari.Viewer())
    widget = watch.widget
    watch.viewer.window.resize(1400, 900)
    watch.viewer.add_image(image)
    widget.options.method.setCurrentIndex(widget.options.method.findData(method))
    watch.run()
    gc.collect()  # Else the last case's viewer is collected during this one's first call.
    watch.stall = 0
    times = [seconds(partial(ts.segment, image, method=method)), watch.cut(widget.segment.click)]
    bench = widget.bench
    count = len(bench.cuts.ranks[0])
    times += [watch.slide(name, repeats) for name in ("tau", "min_size", "count")]
    times.append(np.median([watch.repaint() for _ in range(repeats)]))
    watch.run(partial(widget.sliders.count.box.setValue, max(count, 10)))
    bench.select(int(bench.cuts.ranks[0].argmin()) + 1)
    times += [watch.edit("Merge"), watch.edit("Split")]
    times.append(seconds(partial(bench.segmentation.table, bench.output.frames)))
    widget.plot.clear()
    times.append(seconds(lambda: (bench.settled.emit(), widget.plot.canvas.draw())))
    watch.viewer.close()
    return [count, *(1000 * value for value in (*times, watch.stall))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megapixels", type=float, nargs="+", default=[0.15, 4, 40])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    for kind, method in CASES:  # Loads the kernels.
        ts.segment(make_image(kind, 4), method=method)
    for kind, method in CASES[:3]:
        measure(make_image(kind, 0.15), method, 1)
    columns = "MP, Image, Method, Segments, `ts.segment`, Segment, tau, Min. size, Count, Repaint, Merge, Split, Table"
    columns = f"{columns}, Plot, Stall".split(", ")
    print(f"napari {version('napari')}\n\n| {' | '.join(columns)} |\n|--:|---|---|{'--:|' * (len(columns) - 3)}")
    for megapixels in arguments.megapixels:
        for kind, method in CASES:
            row = measure(make_image(kind, megapixels), method, 5 if megapixels < 10 else 1)
            print(f"| {megapixels:g} | {kind} | {method} | {' | '.join(f'{cell:,.0f}' for cell in row)} |", flush=True)
    print(LEGEND)


if __name__ == "__main__":
    main()
