"""Keeping a run within the memory: images wait for each other, a long series is streamed, a large image is tiled."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from threading import Condition

from tomato_seg.cli.checks import asks_for_tiles, check_tiles
from tomato_seg.files.header import Header, Stored
from tomato_seg.files.memory import TRIFLE, available_bytes, bytes_to_read, bytes_to_segment, check_memory
from tomato_seg.methods import METHOD, METHODS
from tomato_seg.outputs.base import Flags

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


def streamed_if_long(stored: Stored) -> Stored:
    """Return the image, to be read a time point at a time if it is a long series."""
    header = stored.header
    is_long = header.count("T") > 1 and header.nbytes > TRIFLE and "?" not in header.axes
    return stored._replace(header=replace(header, is_streamed=True)) if is_long and stored.windows else stored


def runs_on_tiles(stored: Stored, given: Flags, budget: MemoryBudget) -> bool:
    """Return whether an image is to be segmented on tiles, or raise an error if it must be and the flags forbid it."""
    header = stored.header
    if asks_for_tiles(given):
        return True
    if budget.needs_tiles(stored):
        try:
            check_tiles(given)
        except ModuleNotFoundError as error:
            need = f"it needs about {bytes_to_segment(header) / 1e9:,.1f} GB of memory, or else tiles, for which"
            raise ModuleNotFoundError(f"{need} {error}", name=error.name) from error
        return True
    # Where tiles cost no time, they spare a large image much memory. They must not cost a result either.
    is_one_pass = METHODS[given.get("method", METHOD.default)].one_pass_option in given
    if is_one_pass and stored.windows is not None and header.nbytes / header.count("T") > LARGE_BYTES:
        with suppress(ValueError, ModuleNotFoundError):
            check_tiles(given)
            return True
    return False
