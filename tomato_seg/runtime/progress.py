"""The share of a job that is done."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Callback = Callable[[float], object]


def check_callback(name: str, value: object) -> object:
    """Return `value`, if it is None or can be called."""
    if not (value is None or callable(value)):
        raise ValueError(f"{name} must be a function of the share done, not {value!r}")
    return value


class Progress:
    """Turns the shares of nested parts of a job into one share that rises from 0 to 1."""

    def __init__(self, callback: Callback | None = None) -> None:
        check_callback("progress", callback)
        self.callback = callback
        self._span, self._done = (0.0, 1.0), 0.0

    def __call__(self, share: float) -> None:
        """Report that this share of the current part is done. An exception from the callback abandons the job."""
        if self.callback:
            low, high = self._span
            self._done = max(self._done, float(high - (1 - share) * (high - low)))  # A part may have to be repeated.
            self.callback(self._done)

    @contextmanager
    def part(self, start: float, stop: float) -> Iterator[None]:
        """Count the block as the share from `start` to `stop` of the enclosing part."""
        low, high = outer = self._span
        self._span = (low + start * (high - low), high - (1 - stop) * (high - low))
        try:
            yield
            self(1)
        finally:
            self._span = outer
