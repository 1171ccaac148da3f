"""Many images in one process: side by side as far as the memory allows, and none stopped by another's failure."""

import math
import time
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from importlib import import_module
from threading import Event
from typing import Any

from tomato_seg.cli.channels import with_channel_numbers
from tomato_seg.cli.memory import MemoryBudget, runs_on_tiles, streamed_if_long
from tomato_seg.cli.plan import Plan
from tomato_seg.cli.report import Report
from tomato_seg.cli.shared_files import SharedFiles
from tomato_seg.cli.sources import Input
from tomato_seg.cli.wording import describe
from tomato_seg.files.read import open_image
from tomato_seg.outputs.base import Job
from tomato_seg.runtime.extras import needs_extra
from tomato_seg.runtime.progress import Progress
from tomato_seg.runtime.threads import Team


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


def run_batch(plan: Plan, report: Report) -> None:
    """Segment every image of the plan. A whole image per thread also spreads the decoding and the writing."""
    budget = MemoryBudget(plan.options.get("window"))
    stopping, shared = Event(), SharedFiles(plan.targets.shared, plan.given)
    side_by_side = min(plan.workers, len(plan.inputs))

    def segment(image: Input, names: dict[str, str]) -> dict[str, Any]:
        if image.error:
            raise image.error
        opening = {**plan.opening, **image.opening}
        with open_image(image.files or image.path, **opening) as stored:
            stored = streamed_if_long(stored)
            given = with_channel_numbers(plan.given, stored.header.channel_names, image.channel_names or ())
            is_tiled = runs_on_tiles(stored, given, budget)
            names = names if plan.targets.shared or image.fields else {}
            job = Job(image.path, opening.get("scene"), stored.header, names, given, is_tiled, plan.targets.shared)
            outputs = plan.targets.open(image.name, job)
            with (
                budget.reserve(stored.header, everything=is_tiled) as is_alone,
                report.progress_of(image, stopping, is_shown=is_tiled or "T" in stored.header.axes) as progress,
            ):
                report.announce_compiling()  # Only now, so that a refusal does not wait for numba.
                start = time.perf_counter()
                from tomato_seg.cli.job import run_job

                job.progress = Progress(progress)
                job.workers = plan.workers if is_alone else math.ceil(plan.workers / side_by_side)
                facts, parts = run_job(image, stored, replace(plan, given=given), job, outputs)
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

    if (
        side_by_side > 1
    ):  # Threads that enter a package by different modules at once can deadlock, and in numba they do.
        import_module("tomato_seg.cli.job")
    with closing(shared):
        with Team(side_by_side) as team:
            try:
                team.map(process, enumerate(plan.inputs))
            finally:
                stopping.set()  # After Ctrl-C, the other threads drop their drafts.
        try:
            shared.save()
        except (OSError, ValueError) as error:
            report.fail_run(error)
