"""Giving the segmented time points of a series the ids of tracks."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

from tomato_seg.run.memory import Frame, interpret
from tomato_seg.tracking.object_tracker import ObjectTracker
from tomato_seg.tracking.region_tracker import RegionTracker


def with_tracks(frames: Iterator[Frame], *, are_objects: bool) -> Iterator[Frame]:
    """Yield the frames with ids that last. Objects come a little late, since later frames decide on their splits."""
    return _objects(frames) if are_objects else _regions(frames)


def _regions(frames: Iterable[Frame]) -> Iterator[Frame]:
    tracker = RegionTracker()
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
