"""From the labels of each time point to labels that are the ids of tracks.

Whether two tracks are one object or two is put to a vote among five time points, so a split or a merge that lasts one
or two of them is outvoted. Flat labels keep their segments all the same, but such a split is no division.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.image.measure import as_segments
from tomato_seg.image.paint import relabel
from tomato_seg.image.pixels import check_spacing
from tomato_seg.runtime.threads import Team
from tomato_seg.tracking import mending
from tomato_seg.tracking.lineage import Lineage
from tomato_seg.tracking.linker import Linker, Links
from tomato_seg.tracking.objects import SIZE, measure
from tomato_seg.tracking.tracks import LONGEST_GAP

MOST_UNEVEN = 1.1  # The logarithm of the ratio of two daughters' sizes. A smaller piece starts a track with no parent.


class Linked(NamedTuple):
    """One time point, linked."""

    links: Links
    hosts: dict[int, int]  # the label that holds each track, by its serial
    origins: dict[int, int]  # of the tracks that have just split from another
    couples: list[tuple[int, int]]  # two tracks in one label

    def shapes(self, *serials: int) -> np.ndarray:
        return self.links.shapes.take(np.searchsorted(self.links.tracks["serial"], serials))


class Waiting(NamedTuple):
    """The labels of a time point that has been linked, but has no ids yet."""

    volume: np.ndarray
    limit: int  # its labels are below this
    basins: np.ndarray | None


class ObjectTracker:
    """Takes time points with `add`, and gives each back from `take`, best `delay` time points later."""

    delay = LONGEST_GAP

    def __init__(self, spacing: Sequence[float] | None = None) -> None:
        self.lineage = Lineage()
        self._given_spacing, self._team = spacing, Team(1)
        self._window: deque[Linked] = deque(maxlen=2 * LONGEST_GAP + 1)
        self._waiting: deque[Waiting] = deque()
        self._ids: dict[int, int] = {}  # by serial; 0 for a track that is to get a new one
        self._mothers: dict[int, int] = {}  # the mother's id, by the serial of each daughter that has no id yet

    def add(self, labels: Any, basins: np.ndarray | None = None) -> None:
        """Link the next time point. With the `basins` of its hierarchy, its segments may be joined and parted."""
        segments = as_segments(labels)
        if not self._window:
            self._start(segments.shape)
        elif segments.shape != self._shape:
            raise ValueError(f"all time points must have one shape, not {self._shape} and then {segments.shape}")
        present, objects = measure(segments.volume, len(segments.ids), self._spacing)
        links = self._linker.link(objects)
        serials, hosts, origins = links.tracks["serial"], present[links.tracks["host"]], links.tracks["origin"]
        fresh, order = (origins > 0) & (links.tracks["age"] <= LONGEST_GAP), np.argsort(hosts, kind="stable")
        shared = np.flatnonzero(np.diff(hosts[order]) == 0)
        couples = _zipped(serials[order[shared]], serials[order[shared + 1]])
        self._window.append(
            Linked(links, dict(_zipped(serials, hosts)), dict(_zipped(serials[fresh], origins[fresh])), couples)
        )
        volume = segments.volume.copy() if np.may_share_memory(segments.volume, labels) else segments.volume
        self._waiting.append(
            Waiting(volume, len(segments.ids), None if basins is None else basins.reshape(volume.shape))
        )

    def take(self) -> np.ndarray:
        """Return the labels of the oldest time point that is waiting."""
        now, *later = islice(self._window, len(self._window) - len(self._waiting), None)
        volume, count, basins = self._waiting.popleft()
        hosts, table = dict(now.hosts), np.zeros(count + len(now.couples), np.int32)
        joined = [] if basins is None else list(self._mend(now, hosts, volume, basins, count))
        self._divide(now, hosts, later)
        losers = {self._loser(now, *couple) for couple in now.couples if hosts[couple[0]] == hosts[couple[1]]}
        for serial in sorted(hosts.keys() - losers, key=hosts.__getitem__):
            self._ids[serial] = self._ids.get(serial) or self.lineage.new_id(self._mothers.pop(serial, 0))
            table[hosts[serial]] = self._ids[serial]
        for piece, whole in reversed(joined):
            table[piece] = table[whole]
        self.lineage.close_time_point(table[table > 0])
        if len(self._ids) > 4 * len(hosts):
            self._ids = {serial: self._ids.get(serial, 0) for linked in self._window for serial in linked.hosts}
        return relabel(volume, table, self._team).reshape(self._shape)

    def _start(self, shape: tuple[int, ...]) -> None:
        spacing, shape3 = np.array(check_spacing(self._given_spacing, len(shape))), (1, 1, *shape)[-3:]
        axes = 2 + (shape3[0] > 1)
        self._shape, self._spacing = shape, np.append([1.0, 1.0], spacing[-axes:] / spacing[-axes:].min())[-3:]
        self._linker = Linker(self._spacing * shape3, axes)

    def _are_one(self, first: int, second: int) -> bool:
        """Return the vote of the window. Tracks are also one before they split, and after one has ended in a merge."""
        votes, are_one = 0, any(linked.origins.get(second) == first for linked in self._window)
        for linked in self._window:
            own, other = linked.hosts.get(first), linked.hosts.get(second)
            if own and other:
                are_one = own == other
                votes += 1 if are_one else -1
            elif own or other:
                votes += are_one
        return votes > 0 if votes else not self._ids.get(second)

    def _mend(
        self, now: Linked, hosts: dict[int, int], volume: np.ndarray, basins: np.ndarray, free: int
    ) -> Iterator[tuple[int, int]]:
        """Part the merges that are outvoted, into labels from `free` on; yield the labels of such splits."""
        for label, (first, second) in enumerate(now.couples, free):
            if not self._are_one(first, second):
                pixels = mending.part(volume, basins, hosts[first], now.shapes(first, second), self._spacing)
                if len(pixels[0]):
                    volume[pixels] = hosts[second] = label
        pairs = {(origin, serial) for serial, origin in now.origins.items()}
        for first, second in sorted(pairs.union(*(linked.couples for linked in self._window))):
            if first in hosts and second in hosts and not self._ids.get(second) and self._are_one(first, second):
                crop = volume[mending.box_around(now.shapes(first, second), self._spacing)]
                is_shared = any(serial in couple for couple in now.couples for serial in (first, second))
                if not is_shared and mending.touch(crop, hosts[first], hosts[second], self._team):
                    yield hosts.pop(second), hosts[first]

    def _divide(self, now: Linked, hosts: dict[int, int], later: list[Linked]) -> None:
        """Make daughters of two parts of like size that stay apart, and are seen again if any time point follows."""
        mothers = {}
        for serial, origin in now.origins.items():
            if self._ids.get(serial) or not self._ids.get(origin) or serial not in hosts or origin not in hosts:
                continue
            pairs = ((own.get(serial), own.get(origin)) for own in (hosts, *(linked.hosts for linked in later)))
            apart = [first != second for first, second in pairs if first and second]
            is_lasting = all(apart) and len(apart) > bool(later)
            if is_lasting and np.ptp(now.shapes(serial, origin)["looks"][:, SIZE]) < MOST_UNEVEN:
                mothers[serial] = mothers[origin] = self._ids[origin]
        self._mothers |= mothers
        self._ids |= dict.fromkeys(mothers, 0)

    def _loser(self, now: Linked, *couple: int) -> int:
        """Return which of two tracks in one segment does not give it its id."""
        rows = np.searchsorted(now.links.tracks["serial"], couple)
        ranks = _zipped(~now.links.tracks["ends"][rows], now.links.shapes["looks"][rows, SIZE])
        return min(couple, key=lambda serial: (self._ids.get(serial, 0) > 0, ranks[couple.index(serial)]))


def _zipped(first: np.ndarray, second: np.ndarray) -> list[tuple[Any, Any]]:
    return list(zip(first.tolist(), second.tolist(), strict=True))
