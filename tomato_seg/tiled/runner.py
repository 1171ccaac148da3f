"""Running one task per tile on dask: on the active `distributed.Client`, or else on threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from typing import Any
from uuid import uuid4

import dask
from dask.base import get_scheduler
from dask.delayed import Delayed

from tomato_seg.runtime.checks import check_count
from tomato_seg.runtime.threads import usable_cores

Progress = Callable[[float], object]
FAN_IN = 4  # Partial results that one task adds up.


def task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    """Return a delayed call. Arguments that are not delayed themselves are opaque: dask does not search them."""
    holes = {place: argument for place, argument in enumerate(arguments) if isinstance(argument, Delayed)}
    fixed = [None if place in holes else argument for place, argument in enumerate(arguments)]
    call = partial(_call, function, fixed, list(holes))
    name = getattr(function, "__name__", "tile").strip("_")  # What a dashboard shows.
    return dask.delayed(call, pure=False)(*holes.values(), dask_key_name=f"{name}-{uuid4().hex}")


def _call(function: Callable[..., Any], fixed: list[Any], places: list[int], *values: Any) -> Any:
    given = dict(zip(places, values, strict=True))
    return function(*(given.get(place, argument) for place, argument in enumerate(fixed)))


def constant(value: Any) -> Delayed:
    """Return `value` as one node of a graph, so that a worker receives it once for all the tasks that use it."""
    return task(_same, value)


def _same(value: Any) -> Any:
    return value


def _nothing(_: Any) -> None:
    return None


class Runner:
    """Computes passes over the tiles, and reports the share done. An exception from `progress` abandons the run."""

    def __init__(self, workers: int | None = None, progress: Progress | None = None) -> None:
        self.workers = usable_cores() if workers is None else check_count("workers", workers)
        self._is_chosen = workers is not None
        self.client = getattr(get_scheduler(), "__self__", None)  # An active client sets its `get` as the scheduler.
        self._progress = progress
        self._span = (0.0, 1.0)
        self._done = 0.0

    def limit(self, threads: int) -> None:
        """Use no more than this many threads, unless the user has chosen their number."""
        if not self._is_chosen:
            self.workers = max(min(self.workers, threads), 1)

    @contextmanager
    def part(self, start: float, stop: float) -> Iterator[None]:
        """Count the passes in the block as the share from `start` to `stop` of the enclosing part."""
        low, high = outer = self._span
        self._span = (low + start * (high - low), low + stop * (high - low))
        try:
            yield
            self._report(1)
        finally:
            self._span = outer

    def gather(self, tasks: Sequence[Delayed]) -> list[Any]:
        """Return the results of `tasks`."""
        return self._run([], tasks, tasks)[1]

    def keep(self, pairs: Sequence[Delayed]) -> tuple[list[Delayed], list[Any]]:
        """Run tasks that give two things each: one that stays with dask for later tasks, and one that is returned."""
        kept, fetched = ([task(itemgetter(place), pair) for pair in pairs] for place in (0, 1))
        return self._run(kept, fetched, fetched)

    def fold(
        self, add: Callable[..., Any], tasks: Sequence[Delayed], finish: Callable[[Any], Any]
    ) -> tuple[Delayed, Any]:
        """Add up results a few at a time, so that few are held at once, and `keep` the pair that `finish` makes."""
        level = list(tasks)
        while len(level) > 1:
            level = [task(add, *level[at : at + FAN_IN]) for at in range(0, len(level), FAN_IN)]
        pair = task(finish, level[0])
        ticks = [task(_nothing, tile) for tile in tasks]
        [kept], [fetched, *_] = self._run([task(itemgetter(0), pair)], [task(itemgetter(1), pair), *ticks], ticks)
        return kept, fetched

    def _report(self, share: float) -> None:
        low, high = self._span
        self._done = max(self._done, float(low + share * (high - low)))  # A pass may have to be repeated.
        if self._progress:
            self._progress(self._done)

    def _run(
        self, kept: Sequence[Delayed], fetched: Sequence[Delayed], counted: Sequence[Delayed]
    ) -> tuple[list[Delayed], list[Any]]:
        waiting = {delayed.key for delayed in counted}

        def finished(key: Any, *_: Any) -> None:
            waiting.discard(key)
            self._report(1 - len(waiting) / len(counted))

        if self.client is None:
            with ThreadPoolExecutor(self.workers) as pool:
                hooks = [(None, None, None, finished, None)]
                results = dask.compute(*kept, *fetched, scheduler="threads", pool=pool, callbacks=hooks)
            return [constant(result) for result in results[: len(kept)]], list(results[len(kept) :])

        from distributed import as_completed, futures_of

        # Nothing is scattered, so the scheduler can make again whatever a lost worker held.
        running = self.client.persist([*kept, *fetched])
        futures = [futures_of(delayed)[0] for delayed in running[len(kept) :]]
        try:
            for future in as_completed(futures, loop=self.client.loop):
                if future.status == "error":
                    future.result()
                finished(future.key)
            return running[: len(kept)], self.client.gather(futures)
        except BaseException:
            self.client.cancel(running)
            raise
