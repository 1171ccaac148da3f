"""Estimates that a series shares, so that no time point is treated unlike those before it. Nothing here needs numba."""

from collections import deque

MEMORY = 5  # Time points.


class Steady:
    """What a method has estimated in the time points of one scene. With a single image, it returns what it is given."""

    def __init__(self) -> None:
        self._estimates: deque[dict[str, float]] = deque([{}], maxlen=MEMORY)

    def advance(self) -> None:
        """Go on to the next time point."""
        self._estimates.append({})

    def median(self, name: str, estimate: float) -> float:
        """Return the median of the last few estimates, which follows a trend and ignores a stray time point."""
        values = sorted(self._with(name, estimate))
        return values[len(values) // 2]

    def highest(self, name: str, estimate: float) -> float:
        """Return the highest estimate so far."""
        self._estimates[-1][name] = max(self._with(name, estimate))
        return self._estimates[-1][name]

    def _with(self, name: str, estimate: float) -> list[float]:
        self._estimates[-1][name] = estimate
        return [own[name] for own in self._estimates if name in own]
