"""Many images in one process: side by side as far as the memory allows, and none stopped by another's failure."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from threading import Condition, Event

from tomato_seg.cli.plan import Plan
from tomato_seg.cli.report import Report
from tomato_seg.files.header import Header
from tomato_seg.files.memory import TRIFLE, available_bytes, bytes_to_segment, check_memory
from tomato_seg.files.read import open_image
from tomato_seg.runtime.threads import Team


class MemoryBudget:
    """Makes an image wait while others hold the memory that it needs."""

    def __init__(self) -> None:
        self._held = 0
        self._released = Condition()

    @cached_property
    def total(self) -> int:
        """The memory that was available before the first large image."""
        return available_bytes()

    @contextmanager
    def reserve(self, header: Header) -> Iterator[bool]:
        """Hold an image's memory, or raise MemoryError if it can never fit. Yields whether no second one would fit."""
        need = bytes_to_segment(header)
        if need <= TRIFLE:
            yield False
            return
        with self._released:
            check_memory(need, header, self.total)
            self._released.wait_for(lambda: self._held + need <= self.total)
            self._held += need
        try:
            yield 2 * need > self.total
        finally:
            with self._released:
                self._held -= need
                self._released.notify_all()


def run_batch(plan: Plan, report: Report) -> None:
    """Segment every image of the plan. A whole image per thread also spreads the decoding and the writing."""
    budget, stopping = MemoryBudget(), Event()
    lanes = min(plan.workers, len(plan.sources))

    def checkpoint() -> None:
        if stopping.is_set():
            raise KeyboardInterrupt

    def process(source: Path) -> None:
        with report.about(source), open_image(source, **plan.opening) as stored:
            paths = plan.targets.for_image(plan.sources[source], stored.header)
            with budget.reserve(stored.header) as is_alone:
                from tomato_seg.cli.job import segment_file  # Only now, so that a refusal does not wait for numba.

                report.announce_compiling()
                start = time.perf_counter()
                workers = plan.workers if is_alone else -(-plan.workers // lanes)
                facts = segment_file(stored, paths, plan, workers, checkpoint)
                report.done(source, facts | {"seconds": round(time.perf_counter() - start, 4)})

    with Team(lanes) as team:
        try:
            team.map(process, plan.sources)
        finally:
            stopping.set()  # After Ctrl-C, the other threads drop their drafts.
