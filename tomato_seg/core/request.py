"""The cut options, checked. Nothing here needs numba, so a wrong value is refused at once."""

import math
from typing import Any, NamedTuple

from tomato_seg.runtime.checks import check_count, check_number


class Request(NamedTuple):
    """Checked cut options, with the defaults filled in. Exactly one of `tau` and `n_segments` is set."""

    tau: float | str | None
    n_segments: int | None
    min_size: int
    min_height: float | None


def check_request(
    tau: Any,
    n_segments: Any,
    min_size: Any,
    min_height: Any,
    *,
    default_tau: float | str = 0,
    default_min_size: int = 1,
) -> Request:
    """Return the cut options as a `Request`, or raise an error that names the wrong one."""
    if n_segments is not None:
        if tau is not None:
            raise ValueError("give tau or n_segments, not both")
        n_segments = check_count("n_segments", n_segments, most=2**31)
    elif tau is None:
        tau = default_tau
    elif not (isinstance(tau, str) and tau == "gap"):
        tau = check_number("tau", tau, finite=False)
    if min_height is not None:
        min_height = check_number("min_height", min_height, least=-math.inf, finite=False)
    min_size = default_min_size if min_size is None else check_count("min_size", min_size, least=0)
    return Request(tau, n_segments, min(max(min_size, 1), 2**62), min_height)
