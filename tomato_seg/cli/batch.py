"""Many images in one process: side by side as far as the memory allows, and none stopped by another's failure."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from threading import Condition, Event
from typing import Any

from tomato_seg.cli.checks import check_needs
from tomato_seg.cli.plan import Plan
from tomato_seg.cli.prompts import prompt_flags
from tomato_seg.cli.report import Report, describe
from tomato_seg.cli.shared_files import SharedFiles
from tomato_seg.cli.sources import Input
from tomato_seg.files.header import Header, Stored
from tomato_seg.files.memory import TRIFLE, available_bytes, bytes_to_read, bytes_to_segment, check_memory
from tomato_seg.files.read import open_image
from tomato_seg.methods import METHOD, METHODS
from tomato_seg.outputs.base import Job
from tomato_seg.runtime.extras import needs_extra
from tomato_seg.runtime.progress import Progress
from tomato_seg.runtime.threads import Team

LARGE_BYTES = 1 << 29  # Of one time point.


class MemoryBudget:
    """Makes an image wait while others hold the memory that it needs."""

    def __init__(self, window: int | None = None) -> None:
        self._window, self._held = window, 0
        self._released = Condition()

    @cached_property
    def total(self) -> int:
        """The memory that was available before the first large image."""
        return available_bytes()

    def needs_tiles(self, stored: Stored) -> bool:
        """Return whether an image is too large for memory, and could be segmented in tiles."""
        need = bytes_to_segment(stored.header, window=self._window)
        if need <= TRIFLE or need <= self.total:
            return False
        return stored.windows is not None or bytes_to_read(stored.header) <= self.total

    @contextmanager
    def reserve(self, header: Header, *, everything: bool = False) -> Iterator[bool]:
        """Hold an image's memory, or raise MemoryError if it can never fit. Yields whether no second one would fit."""
        need = self.total if everything else bytes_to_segment(header, window=self._window)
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


def _streamed_if_long(stored: Stored) -> Stored:
    header = stored.header
    is_long = header.count("T") > 1 and header.nbytes > TRIFLE and "?" not in header.axes
    return stored._replace(header=replace(header, is_streamed=True)) if is_long and stored.windows else stored


def _suits_tiles(plan: Plan, stored: Stored) -> bool:
    """Return whether tiles would spare much memory, and cost neither time nor a result."""
    is_one_pass = METHODS[plan.given.get("method", METHOD.default)].one_pass_option in plan.given
    is_large = stored.windows is not None and stored.header.nbytes / stored.header.count("T") > LARGE_BYTES
    needs_whole = prompt_flags(plan.given) or {"hierarchy", "background"} & plan.targets.needs
    return is_one_pass and is_large and not needs_whole and all(map(find_spec, ("dask", "zarr")))


def _check_tiles(plan: Plan, header: Header) -> None:
    check_needs(plan.given, on_tiles=True)
    try:
        import_module("tomato_seg.run.tiled")
    except ModuleNotFoundError as error:
        need = f"it needs about {bytes_to_segment(header) / 1e9:,.1f} GB of memory, or else tiles, for which {error}"
        raise ModuleNotFoundError(need, name=error.name) from error


def run_batch(plan: Plan, report: Report) -> None:
    """Segment every image of the plan. A whole image per thread also spreads the decoding and the writing."""
    budget = MemoryBudget(plan.options.get("window"))
    stopping, shared = Event(), SharedFiles(plan.targets.shared, plan.given)
    lanes = min(plan.workers, len(plan.inputs))

    def segment(image: Input, names: dict[str, str]) -> dict[str, Any]:
        if image.error:
            raise image.error
        opening = {**plan.opening, **image.opening}
        with open_image(image.files or image.path, **opening) as stored:
            stored = _streamed_if_long(stored)
            is_tiled = bool(plan.tile_size or "scheduler" in plan.given) or budget.needs_tiles(stored)
            is_tiled = is_tiled or _suits_tiles(plan, stored)
            if is_tiled:
                _check_tiles(plan, stored.header)
            names = names if plan.targets.shared or image.fields else {}
            job = Job(image.path, opening.get("scene"), stored.header, names, plan.given, is_tiled, plan.targets.shared)
            outputs = plan.targets.open(image.name, job)
            with (
                budget.reserve(stored.header, everything=is_tiled) as is_alone,
                report.progress_of(image, stopping, is_shown=is_tiled or "T" in stored.header.axes) as progress,
            ):
                report.announce_compiling()  # Only now, so that a refusal does not wait for numba.
                start = time.perf_counter()
                from tomato_seg.cli.job import run_job

                job.progress, job.workers = Progress(progress), plan.workers if is_alone else -(-plan.workers // lanes)
                facts, parts = run_job(image, stored, plan, job, outputs)
            report.done(image, facts | {"seconds": round(time.perf_counter() - start, 4)})
            return parts

    def process(numbered: tuple[int, Input]) -> None:
        number, image = numbered
        names = {"file": image.path.as_posix(), **image.fields}
        with report.about(image):
            try:
                shared.add(number, segment(image, names))
            except Exception as error:
                shared.add_failure(number, names, error, describe(error, image.path))
                raise

    with closing(shared):
        with Team(lanes) as team:
            try:
                team.map(process, enumerate(plan.inputs))
            finally:
                stopping.set()  # After Ctrl-C, the other threads drop their drafts.
        try:
            shared.save()
        except (OSError, ValueError) as error:
            report.fail_run(error)
