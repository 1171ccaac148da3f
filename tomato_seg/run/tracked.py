"""Giving the segmented time points of a series the ids of tracks."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from tomato_seg.image.method import Method
from tomato_seg.run.memory import Frame, interpret
from tomato_seg.tracking.object_tracker import ObjectTracker
from tomato_seg.tracking.region_tracker import RegionTracker

SUPERPIXELS = 200  # From this count on, most borders between regions are arbitrary.


def with_tracks(frames: Iterator[Frame], method: Method, options: Mapping[str, Any]) -> Iterator[Frame]:
    """Yield the frames with ids that last. Objects come a little late, since later frames decide on their splits."""
    if method.has_background:
        return _objects(frames)
    return _regions(frames, RegionTracker(superpixels=are_superpixels(method, options)))


def are_superpixels(method: Method, options: Mapping[str, Any]) -> bool:
    """Return whether these build and cut options give superpixels, whose tracks need no level above the cut."""
    count = options.get("n_segments") if method.count_option else None
    return count is not None and (count >= SUPERPIXELS or bool(options.get("compactness")))


def _regions(frames: Iterable[Frame], tracker: RegionTracker) -> Iterator[Frame]:
    for frame in frames:
        labels = tracker.follow(frame.tree, frame.cut, interpret(frame.image, **frame.settings.layout))
        yield frame._replace(cut=frame.cut._replace(labels=labels), lineage=tracker.lineage)


def _objects(frames: Iterator[Frame]) -> Iterator[Frame]:
    waiting: deque[Frame] = deque()
    for frame in chain(frames, [None]):
        if frame:
            if not waiting:
                tracker = ObjectTracker(frame.parameters.get("spacing"))
            tracker.add(frame.cut.labels, frame.tree.basins)
            waiting.append(frame)
        while waiting and (not frame or len(waiting) > tracker.delay):
            oldest = waiting.popleft()
            yield oldest._replace(cut=oldest.cut._replace(labels=tracker.take()), lineage=tracker.lineage)
