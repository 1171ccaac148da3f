"""Pictures that show the segments in the image's own colours."""

from collections.abc import Sequence

import numpy as np

from tomato_seg.image.measure import Segments
from tomato_seg.image.measure.basic import segment_means
from tomato_seg.image.pixels import Pixels
from tomato_seg.render.display import find_display
from tomato_seg.render.false_color import paint
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team

_PIXELS_PER_LINE_WIDTH = 1500  # Lines stay visible when a large picture is shrunk to fit a screen.


def paint_means(segments: Segments, pixels: Pixels, team: Team) -> np.ndarray:
    """Return the picture in which each segment has its mean colour, and label 0 is black."""
    table = find_display(pixels, team).to_rgb(segment_means(segments, pixels))
    table[0] = 0
    return paint(segments, table, team)


def draw_boundaries(
    segments: Segments, pixels: Pixels, color: Sequence[int], width: int | None, team: Team
) -> np.ndarray:
    """Return the image with lines where the label changes within a plane. Pixels that took no part are black."""
    display = find_display(pixels, team)
    width = min(width or 1 + max(segments.volume.shape[1:]) // _PIXELS_PER_LINE_WIDTH, 2 * max(segments.shape))
    rgb = np.empty((*segments.rows.shape, 3), np.uint8)

    def draw(start: int, stop: int) -> None:
        values, valid = pixels.rows(start, stop)
        rows = rgb[start:stop]
        rows[...] = display.to_rgb(values)
        if valid is not None:
            rows *= valid.repeat(3).reshape(rows.shape)
        _draw_lines(start, stop, segments.volume, width, np.array(color, np.uint8), rgb)

    team.split(draw, 0, len(rgb), cost=4 * segments.shape[-1])
    return rgb.reshape(*segments.shape, 3)


@kernel
def _draw_lines(start: int, stop: int, volume: np.ndarray, width: int, color: np.ndarray, rgb: np.ndarray) -> None:
    """Colour `width` pixels across each change of label; an odd one out lies before the change."""
    _, height, length = volume.shape
    marks, red, green, blue = np.empty(length, np.bool_), color[0], color[1], color[2]
    for index in range(start, stop):
        plane, y = volume[index // height], index % height
        marks[:] = False
        for shift in range(-((width - 1) // 2), width // 2 + 1):
            if 0 <= y - shift < height - 1:
                _mark_changes(plane[y - shift], plane[y - shift + 1], marks)
            first = max(-shift, 0)
            _mark_changes(plane[y][first:], plane[y][first + 1 :], marks[first + shift :])
        row = rgb[index]
        for x in range(length):
            if marks[x]:
                row[x, 0], row[x, 1], row[x, 2] = red, green, blue


@helper
def _mark_changes(these: np.ndarray, those: np.ndarray, marks: np.ndarray) -> None:
    for x in range(min(len(those), len(marks))):
        marks[x] |= these[x] != those[x]
