"""Time one slider update in a real napari window: the plugin's share against napari's own repaint.

Run it as `python scripts/benchmark_napari.py`, under `xvfb-run -a` if there is no display.
"""

import argparse
import time
from importlib.metadata import version
from pathlib import Path

import napari
import numpy as np
from qtpy.QtWidgets import QApplication

import tomato_seg as ts
from tomato_seg.api import METHODS
from tomato_seg.napari_plugin.widget import SegmentWidget

IMAGES = Path(__file__).parents[1] / "images"


def mosaic(megapixels: float) -> np.ndarray:
    """Return a square of the sample photographs, side by side."""
    side = round(1000 * megapixels**0.5)
    strip = np.hstack([ts.read_image(path).data[:300] for path in sorted(IMAGES.glob("*.jpg"))])
    return np.pad(strip, [(0, side), (0, side), (0, 0)], "symmetric")[:side, :side].copy()


def wait(widget: SegmentWidget) -> None:
    while widget.is_busy:
        QApplication.processEvents()
        time.sleep(0.001)
    QApplication.processEvents()


def time_update(widget: SegmentWidget, dial: str, value: float, clock) -> tuple[float, float]:
    """Return the seconds from a slider's move until napari is handed the labels, and what napari then takes.

    napari's part is timed by itself: assigning the same labels again, and drawing the canvas.
    """
    layer, handed = widget.bench.output.layer, []
    kind, data = type(layer), type(layer).data
    kind.data = data.setter(lambda self, labels: (handed.append(clock()), data.fset(self, labels)))
    start = clock()
    getattr(widget.sliders, dial).show_value(value)
    getattr(widget.sliders, dial).moved.emit()
    while widget.is_busy and not handed:
        time.sleep(0.0005)
        QApplication.processEvents()
    kind.data = data
    wait(widget)
    ours, start = handed[0] - start, clock()
    layer.data = layer.data
    QApplication.processEvents()
    return ours, clock() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megapixels", type=float, default=4)
    parser.add_argument("--repeats", type=int, default=6)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a machine that is busy")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu else time.perf_counter

    viewer = napari.Viewer()
    viewer.window.resize(1400, 900)
    viewer.add_image(mosaic(arguments.megapixels))
    widget = SegmentWidget(viewer)
    viewer.window.add_dock_widget(widget)
    print(f"{arguments.megapixels:g} MP, napari {version('napari')}, median of {arguments.repeats} updates\n")
    print("| Method | Slider | Plugin (ms) | napari's repaint (ms) | Ratio |\n|---|---|--:|--:|--:|")
    for method in METHODS:
        widget.options.method.setCurrentText(method)
        widget.segment.click()
        wait(widget)
        usual = {dial: getattr(widget.sliders, dial).value for dial in ("tau", "min_size", "count")}
        for name in ("tau", "min_size", "count", "tau, merging small ones")[: 3 + (method != "regions")]:
            dial = name.partition(",")[0]
            if name != dial:
                widget.sliders.merge_small.click()
                wait(widget)
            values = usual[dial] * np.linspace(0.6, 1.5, arguments.repeats + 1)
            ours, theirs = np.median([time_update(widget, dial, value, clock) for value in values][1:], axis=0)
            print(f"| {method} | {name} | {1000 * ours:.0f} | {1000 * theirs:.0f} | {ours / theirs:.2f} |", flush=True)
    viewer.close()


if __name__ == "__main__":
    main()
