"""Checks of option values, with errors that name the option."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def check_count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """Return `value` as an int, if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {value!r}")
    return int(value)


def check_number(
    name: str, value: Any, *, least: float = 0, most: float = math.inf, strict: bool = False, finite: bool = True
) -> float:
    """Return `value` as a float, if it is at least `least` (above it, if `strict`) and at most `most`."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (number > least if strict else number >= least) or (finite and math.isinf(number)):
        bound = f" {'above' if strict else 'of at least'} {least:g}" if math.isfinite(least) else ""
        raise ValueError(f"{name} must be a {'finite ' if finite else ''}number{bound}, not {value!r}")
    if number > most:
        raise ValueError(f"{name} must be at most {most:,g}, not {value!r}")
    return number


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value`, if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def check_flag(name: str, value: Any) -> bool:
    """Return `value` as a bool, if it is true or false."""
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)
