"""Many images in one process: side by side as far as the memory allows, and none stopped by another's failure."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from threading import Condition, Event
from typing import Any

from tomato_seg.cli.plan import Plan
from tomato_seg.cli.report import Report
from tomato_seg.files.header import Header, Stored
from tomato_seg.files.memory import TRIFLE, available_bytes, bytes_to_read, bytes_to_segment, check_memory
from tomato_seg.files.read import open_image
from tomato_seg.runtime.extras import needs_extra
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

    def needs_tiles(self, stored: Stored) -> bool:
        """Return whether an image is too large for memory, and could be segmented in tiles."""
        need = bytes_to_segment(stored.header)
        if need <= TRIFLE or need <= self.total:
            return False
        return stored.windows is not None or bytes_to_read(stored.header) <= self.total

    @contextmanager
    def reserve(self, header: Header, *, everything: bool = False) -> Iterator[bool]:
        """Hold an image's memory, or raise MemoryError if it can never fit. Yields whether no second one would fit."""
        need = self.total if everything else bytes_to_segment(header)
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


def connect(address: str | None) -> AbstractContextManager[object]:
    """Return a context in which tiles run on the dask scheduler at `address`, if there is one."""
    if address is None:
        return nullcontext()
    with needs_extra("tiled"):
        from distributed import Client

    try:
        return Client(address)
    except (OSError, ValueError) as error:
        raise ValueError(f"--scheduler {address}: no dask scheduler answers there ({error})") from error


def _tiled_job(header: Header) -> Callable[..., dict[str, Any]]:
    try:
        with needs_extra("tiled"):
            from tomato_seg.cli.tiled_job import segment_in_tiles
    except ModuleNotFoundError as error:
        need = f"it needs about {bytes_to_segment(header) / 1e9:,.1f} GB of memory, or else tiles, for which {error}"
        raise ModuleNotFoundError(need, name=error.name) from error
    return segment_in_tiles


def run_batch(plan: Plan, report: Report) -> None:
    """Segment every image of the plan. A whole image per thread also spreads the decoding and the writing."""
    budget, stopping = MemoryBudget(), Event()
    lanes = min(plan.workers, len(plan.sources))

    def checkpoint() -> None:
        if stopping.is_set():
            raise KeyboardInterrupt

    def process(source: Path) -> None:
        with report.about(source), open_image(source, **plan.opening) as stored:
            is_tiled = bool(plan.tile_size or plan.scheduler) or budget.needs_tiles(stored)
            name, scene = plan.sources[source], plan.opening.get("scene")
            paths = plan.targets.for_image(name, stored.header, scene, is_tiled=is_tiled)
            with budget.reserve(stored.header, everything=is_tiled) as is_alone:
                report.announce_compiling()  # Only now, so that a refusal does not wait for numba.
                start = time.perf_counter()
                if is_tiled:
                    with report.progress_of(source, checkpoint) as progress:
                        facts = _tiled_job(stored.header)(stored, paths, plan, progress)
                else:
                    from tomato_seg.cli.job import segment_file

                    workers = plan.workers if is_alone else -(-plan.workers // lanes)
                    facts = segment_file(stored, paths, plan, workers, checkpoint)
                report.done(source, facts | {"seconds": round(time.perf_counter() - start, 4)})

    with Team(lanes) as team:
        try:
            team.map(process, plan.sources)
        finally:
            stopping.set()  # After Ctrl-C, the other threads drop their drafts.
