"""A distance between colours that is given in the unit of each channel. Nothing here needs numba."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from tomato_seg.runtime.checks import check_number
from tomato_seg.runtime.options import Option, numbers


class PerChannel(tuple[float, ...]):
    """One number for each channel. It scales and prints as a single number does."""

    def __mul__(self, factor: Any) -> "PerChannel":
        return PerChannel(value * factor for value in self)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> "PerChannel":
        return PerChannel(value / divisor for value in self)

    def __format__(self, spec: str) -> str:
        return ",".join(format(value, spec) for value in self)


def per_channel(values: Iterable[float]) -> float | PerChannel:
    """Return the values, or just one if all are equal."""
    every = PerChannel(map(float, values))
    return every[0] if len(set(every)) == 1 else every


def distance(name: str, metavar: str, help: str, **bounds: Any) -> Option:
    """Declare a number within the `bounds` of `check_number`, or a positive one for each channel."""
    check = partial(_check, **bounds)
    return Option(name, help, "float or sequence of float", check=check, parse=numbers, metavar=metavar)


def _check(name: str, value: Any, **bounds: Any) -> float | PerChannel:
    if isinstance(value, str | bytes) or not hasattr(value, "__len__") or len(value) == 0:
        return check_number(name, value, **bounds)
    return per_channel(check_number(name, one, **(bounds if len(value) == 1 else {"strict": True})) for one in value)
