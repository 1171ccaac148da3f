"""Running one task per tile on dask: on the active `distributed.Client`, or else on threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from typing import Any

from dask import threaded
from dask.base import get_scheduler

from tomato_seg.runtime.checks import check_count
from tomato_seg.runtime.cores import usable_cores
from tomato_seg.runtime.progress import Callback, Progress
from tomato_seg.tiled.graph import Task, constant, graph_of, task

FAN_IN = 4  # Partial results that one task adds up.


def _nothing(_: Any) -> None:
    return None


class Runner:
    """Computes passes over the tiles, and reports the share done. An exception from `progress` abandons the run."""

    def __init__(self, workers: int | None = None, progress: Callback | None = None) -> None:
        self.workers = usable_cores() if workers is None else check_count("workers", workers)
        self._is_chosen = workers is not None
        self.client = getattr(get_scheduler(), "__self__", None)  # An active client sets its `get` as the scheduler.
        self.progress = Progress(progress)
        self.part = self.progress.part

    def limit(self, threads: int) -> None:
        """Use no more than this many threads, unless the user has chosen their number."""
        if not self._is_chosen:
            self.workers = max(min(self.workers, threads), 1)

    def gather(self, tasks: Sequence[Task]) -> list[Any]:
        """Return the results of `tasks`."""
        return self._run([], tasks, tasks)[1]

    def keep(self, pairs: Sequence[Task]) -> tuple[list[Task], list[Any]]:
        """Run tasks that give two things each: one that stays with dask for later tasks, and one that is returned."""
        kept, fetched = ([task(itemgetter(place), pair) for pair in pairs] for place in (0, 1))
        return self._run(kept, fetched, fetched)

    def fold(self, add: Callable[..., Any], tasks: Sequence[Task], finish: Callable[[Any], Any]) -> tuple[Task, Any]:
        """Add up results a few at a time, so that few are held at once, and `keep` the pair that `finish` makes."""
        level = list(tasks)
        while len(level) > 1:
            level = [task(add, *level[at : at + FAN_IN]) for at in range(0, len(level), FAN_IN)]
        pair = task(finish, level[0])
        ticks = [task(_nothing, tile) for tile in tasks]
        [kept], [fetched, *_] = self._run([task(itemgetter(0), pair)], [task(itemgetter(1), pair), *ticks], ticks)
        return kept, fetched

    def _run(
        self, kept: Sequence[Task], fetched: Sequence[Task], counted: Sequence[Task]
    ) -> tuple[list[Task], list[Any]]:
        graph, keys = graph_of([*kept, *fetched]), [own.key for own in (*kept, *fetched)]
        waiting = {own.key for own in counted}

        def finished(key: Any, *_: Any) -> None:
            waiting.discard(key)
            self.progress(1 - len(waiting) / len(counted))

        if self.client is None:
            with ThreadPoolExecutor(self.workers) as pool:
                results = threaded.get(graph, keys, pool=pool, callbacks=[(None, None, None, finished, None)])
            return [constant(result) for result in results[: len(kept)]], list(results[len(kept) :])

        from distributed import as_completed

        # Nothing is scattered, so the scheduler can make again whatever a lost worker held.
        futures = self.client.get(graph, keys, sync=False)
        try:
            for future in as_completed(futures, loop=self.client.loop):
                if future.status == "error":
                    future.result()
                finished(future.key)
            held = [Task(future.key, future) for future in futures[: len(kept)]]
            return held, self.client.gather(futures[len(kept) :])
        except BaseException:
            self.client.cancel(futures)
            raise
