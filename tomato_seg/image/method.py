"""What a method declares: its options, and what it cannot do. Nothing here needs numba."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, NamedTuple

from tomato_seg.core.request import Request
from tomato_seg.image.options import CUT, MARKERS
from tomato_seg.runtime.options import Option

# A method's own options, checked, as attributes. It also learns the `n_segments` and `min_size` of the cut, and whether
# that `is_only_cut`: it may then skip the levels above.
Options = SimpleNamespace
Refusal = tuple[str, str | None, str]  # An option; the word for it that is refused, or None for any value; and why.

PROMPTS = (MARKERS.name, "points", "background", "box")  # These take the place of a cut.
NO_DIAGRAM_ON_TILES: Refusal = ("tau", "gap", "needs the whole diagram, which is not kept on tiles; give a number")
NO_SCORE: Refusal = ("min_score", None, 'has no scores to compare; only method="peaks" gives them')
NO_COUNT_ON_TILES: Refusal = ("n_segments", None, "needs the whole hierarchy, which is not kept on tiles; give tau")


@dataclass(frozen=True)
class Method:
    """A way to turn an image into a hierarchy. Its pipeline is `build` in the module `build` of its package."""

    name: str
    title: str  # its job, as a menu names it
    summary: str
    options: tuple[Option, ...]
    has_background: bool = False  # whether it finds objects on a ground that it leaves out
    count_option: str | None = None  # the build option that makes the hierarchy fine enough for a count of segments
    one_pass_option: str | None = None  # the build option with which tiles are as quick as memory
    refuses: tuple[Refusal, ...] = field(default=(), repr=False)
    refuses_on_tiles: tuple[Refusal, ...] = field(default=(NO_DIAGRAM_ON_TILES, NO_COUNT_ON_TILES), repr=False)

    def checked_cut(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the cut options among `given`, or raise an error that names the wrong one."""
        cut = {option.name: option.checked(given.get(option.name)) for option in CUT}
        Request.of(cut)
        for name in [name for name in PROMPTS if given.get(name) is not None]:
            for other in [other for other, value in cut.items() if value is not None]:
                raise ValueError(f"give {name} or {other}, not both")
        self.refuse(cut, self.refuses)
        return cut

    def takes(self, name: str, value: Any) -> bool:
        """Return whether cuts may be given this value of an option."""
        return not any(name == refused and word in (None, value) for refused, word, _ in self.refuses)

    def refuse(self, given: Mapping[str, Any], refusals: tuple[Refusal, ...]) -> None:
        """Raise a ValueError for the first of `refusals` that applies."""
        for name, word, reason in refusals:
            value = given.get(name)
            if value is not None and (word is None or (isinstance(value, str) and value == word)):
                what = name if word is None else f'{name}="{word}"'
                raise ValueError(f'with method="{self.name}", {what} {reason}')


class Defaults(NamedTuple):
    """How an image is cut where the user does not say."""

    tau: float | str
    min_size: int
    small: str = "discard"
    connected: bool = False
    min_score: float | None = None  # None unless the height of a peak says how sure its object is

    def fill(self, cut: Mapping[str, Any]) -> tuple[Request, bool, bool]:
        """Return the request for checked options, whether small clusters merge, and whether segments are connected."""
        connected = self.connected if cut["connected"] is None else cut["connected"]
        request = Request.of(cut, self.tau, self.min_size)
        if self.min_score is not None:
            score = self.min_score if cut["min_score"] is None else cut["min_score"]
            request = request._replace(min_height=max(score, request.min_height or 0), may_be_empty=True)
        return request, (cut["small"] or self.small) == "merge", connected
