"""Pictures that show the segments in the image's own colours."""

import numpy as np

from tomato_seg.image.measure import Segments, segment_means
from tomato_seg.image.pixels import Pixels
from tomato_seg.render.display import find_display
from tomato_seg.render.false_color import paint
from tomato_seg.runtime.threads import Team

_PIXELS_PER_LINE_WIDTH = 1500  # Lines stay visible when a large picture is shrunk to fit a screen.


def paint_means(segments: Segments, pixels: Pixels, team: Team) -> np.ndarray:
    """Return the picture in which each segment has its mean colour, and label 0 is black."""
    table = find_display(pixels, team).to_rgb(segment_means(segments, pixels))
    table[0] = 0
    return paint(segments, table, team)


def draw_boundaries(segments: Segments, pixels: Pixels, color: np.ndarray, width: int | None, team: Team) -> np.ndarray:
    """Return the image with lines where the label changes within a plane. Pixels that took no part are black."""
    display = find_display(pixels, team)
    lines = _boundaries(segments.volume, width or 1 + max(segments.volume.shape[1:]) // _PIXELS_PER_LINE_WIDTH)
    lines = lines.reshape(segments.rows.shape)
    rgb = np.empty((*lines.shape, 3), np.uint8)

    def draw(start: int, stop: int) -> None:
        values, valid = pixels.rows(start, stop)
        rows = rgb[start:stop]
        rows[...] = display.to_rgb(values)
        if valid is not None:
            rows *= valid[..., None]
        np.put(rows.view("V3"), np.flatnonzero(lines[start:stop]), color.view("V3"))

    team.split(draw, 0, len(rgb), cost=4 * segments.shape[-1])
    return rgb.reshape(*segments.shape, 3)


def _boundaries(volume: np.ndarray, width: int) -> np.ndarray:
    """Mark `width` pixels across each change of label; an odd one out lies before the change."""
    lines = np.zeros(volume.shape, bool)
    for axis in (1, 2):
        labels, marks = volume.swapaxes(0, axis), lines.swapaxes(0, axis)
        changes = labels[:-1] != labels[1:]
        for shift in range(-((width - 1) // 2), width // 2 + 1):
            start, stop = max(-shift, 0), min(len(changes), len(marks) - shift)
            if start < stop:
                marks[start + shift : stop + shift] |= changes[start:stop]
    return lines
