"""The options of any cut. Nothing here needs numba, so a wrong value is refused at once."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from tomato_seg.runtime.options import count, number
from tomato_seg.runtime.warn import warn

TAU = number(
    "tau",
    "LEVEL",
    'Merge below this level; larger gives fewer segments. "gap" cuts at the widest gap between prominences.',
    words=("gap",),
    finite=False,
)
N_SEGMENTS = count(
    "n_segments", "N", "Instead of tau: exactly this many segments, or the nearest count with a warning.", most=2**31
)
MIN_SIZE = count("min_size", "PIXELS", "The size of the smallest segment.", least=0)
MIN_HEIGHT = number("min_height", "HEIGHT", "Discard clusters whose peak is lower.", least=-math.inf, finite=False)
TREE_CUT = (TAU, N_SEGMENTS, MIN_SIZE, MIN_HEIGHT)

_IS_QUIET = ContextVar("is_quiet", default=False)


class Request(NamedTuple):
    """Checked cut options, with the defaults filled in. Exactly one of `tau` and `n_segments` is set."""

    tau: Any
    n_segments: int | None
    min_size: int
    min_height: float | None
    may_be_empty: bool = False  # whether it is an answer, and no mistake, that nothing is found

    @classmethod
    def of(cls, given: Mapping[str, Any], default_tau: float | str = 0, default_min_size: int = 1) -> "Request":
        """Return the request, or raise an error that names the wrong option."""
        tau, n_segments, min_size, min_height = (option.checked(given.get(option.name)) for option in TREE_CUT)
        if tau is not None and n_segments is not None:
            raise ValueError("give tau or n_segments, not both")
        if tau is None and n_segments is None:
            tau = default_tau
        return cls(tau, n_segments, min(max(default_min_size if min_size is None else min_size, 1), 2**62), min_height)

    def warn_if_missed(self, count: int) -> None:
        """Warn if a cut with `count` segments is not what was asked for."""
        if _IS_QUIET.get():
            return
        if count == 0 and not self.may_be_empty:
            low = "" if self.min_height is None else f" or min_height={self.min_height:g}"
            warn(f"every cluster was discarded; lower min_size={self.min_size}{low}")
        elif self.n_segments not in (None, count):
            warn(f"n_segments={self.n_segments} cannot be reached; the nearest count is {count}")


@contextmanager
def missed_cuts_ignored() -> Iterator[None]:
    """Silence `warn_if_missed` in this thread alone; the filters of `warnings` are shared by all."""
    token = _IS_QUIET.set(True)
    try:
        yield
    finally:
        _IS_QUIET.reset(token)
