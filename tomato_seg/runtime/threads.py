"""Threads that live for one call.

numba's own `parallel=True` kills forked children or aborts under two Python threads, and a module-level pool hangs
after a fork. Kernels release the GIL, so plain threads run them side by side.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, Self, TypeVar

from tomato_seg.runtime.checks import check_count
from tomato_seg.runtime.cores import usable_cores
from tomato_seg.runtime.progress import check_callback

T = TypeVar("T")
R = TypeVar("R")

SMALLEST_SPAN = 1 << 15  # Less work than this is not worth waking a thread for.
HEAD_START = 20_000  # The caller works this long while the others wake, and then need not sleep until they finish.
LARGEST_SPAN = 1 << 19  # More than this leaves the cache, and delays a cancellation.


class Team:
    """The calling thread and `workers - 1` more, as a context manager.

    `progress` is called before each piece of work, from any of the threads, with `done`: the share of the job that its
    owner has marked as finished. An exception that it raises abandons the run.
    """

    def __init__(self, workers: int | None = None, progress: Callable[[float], object] | None = None) -> None:
        self.workers = usable_cores() if workers is None else check_count("workers", workers)
        check_callback("progress", progress)
        self.requested = workers
        self.done = 0.0
        self._progress = progress
        self._pool = ThreadPoolExecutor(max(self.workers - 1, 1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Return `function` of each item, in order."""
        jobs = list(enumerate(items))
        results: list[Any] = [None] * len(jobs)
        waiting = iter(jobs)

        def work() -> None:
            try:
                for index, item in waiting:
                    if self._progress:
                        self._progress(self.done)
                    results[index] = function(item)
            finally:
                jobs.clear()  # After an error or Ctrl-C, the other threads find nothing more to do.

        others = [self._pool.submit(work) for _ in range(min(self.workers, len(jobs)) - 1)]
        work()
        for other in others:
            if not other.cancel():  # On a busy machine it may not even have begun.
                other.result()
        return results

    def run(self, *jobs: Callable[[], Any]) -> list[Any]:
        """Return the results of unlike jobs, in order."""
        return self.map(lambda job: job(), jobs)

    def split(self, function: Callable[..., R], start: int, stop: int, *args: Any, cost: float = 1) -> list[R]:
        """Return `function(low, high, *args)` for spans that cover `start..stop`, in order.

        `cost` is the work in one step, where smoothing one pixel is about 1.
        """
        work = int((stop - start) * cost)
        count = min(max(min(self.workers, work // SMALLEST_SPAN), -(-work // LARGEST_SPAN)), stop - start)
        if count <= 1 and not self._progress:
            return [function(start, stop, *args)]
        count = max(count, 1)
        head = start + min(int(HEAD_START / cost), stop - start - count)
        edges = [start, *(head + (stop - head) * part // count for part in range(1, count + 1))]
        return self.map(lambda span: function(*span, *args), pairwise(edges))
