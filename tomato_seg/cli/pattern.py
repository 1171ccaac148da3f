"""`--pattern`: which files are the channels, slices and time points of one image, and what names that image."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

AXES = ("t", "z", "c")
_TOKEN = re.compile(r"\{([A-Za-z]\w*)(?::([1-9]\d?))?\}|(\*)|([^{}*]+)")


def natural(text: str) -> list[Any]:
    """Return a key by which `s2` comes before `s10`."""
    parts = re.split(r"([0-9]{1,99})", text)
    return [[int(part) if at % 2 else part.casefold() for at, part in enumerate(parts)], text]


class Gathered(NamedTuple):
    """The files of one image."""

    fields: dict[str, str]
    first: Path
    stem: str  # what names its results
    files: Any  # in nested lists, with a level for each of `axes`
    axes: str
    channel_names: tuple[str, ...] | None
    error: str | None


class Pattern:
    """A file name with `{fields}`, `{fields:WIDTH}` and `*`, such as `{well}_s{site}_w{c}.tif`."""

    def __init__(self, text: str) -> None:
        self.text, tokens = text, list(_TOKEN.finditer(text))
        if not text or sum(len(token[0]) for token in tokens) != len(text):
            raise ValueError(f"a field is a name in braces, such as {{well}} or {{row:1}}; {text!r} has something else")
        if any(a[1] and not a[2] and b[1] and not b[2] for a, b in pairwise(tokens)):
            raise ValueError("two fields need a separator between them, or a width such as {row:1}")
        names: list[str] = []
        expression = ""
        for name, width, star, literal in (token.groups() for token in tokens):
            if name is None:
                expression += "[^/]*?" if star else re.escape(literal)
            elif name in names:
                expression += f"(?P={name})"
            else:
                expression += f"(?P<{name}>[^/]{f'{{{width}}}' if width else '+?'})"
                names.append(name)
        self._expression = re.compile(expression, re.DOTALL)
        self.fields = [name for name in names if name not in AXES]
        self.axes = [axis for axis in AXES if axis in names]
        self.depth = text.count("/")  # How many levels of subfolders it speaks of.

    def match(self, path: Path) -> re.Match[str] | None:
        return self._expression.fullmatch("/".join(path.parts[-1 - self.depth :]))

    def gather(self, paths: Iterable[Path]) -> Iterator[Gathered]:
        """Yield the images that these matching files make, in the natural order of their folders and fields."""
        images: dict[tuple[str, ...], dict[tuple[str, ...], list[Path]]] = {}
        for path in paths:
            values: Any = self.match(path)
            key = (str(path.parents[self.depth]), *(values[name] for name in self.fields))
            images.setdefault(key, {}).setdefault(tuple(values[axis] for axis in self.axes), []).append(path)
        owns = {key: [frozenset(values) for values in zip(*planes, strict=True)] for key, planes in images.items()}
        tallies: list[Any] = [Counter(sets) for sets in zip(*owns.values(), strict=True)]
        # Some microscopes number the slice and the time point even where there is just one.
        flat = {axis for axis, tally in zip(self.axes, tallies, strict=False) if max(map(len, tally)) == 1} - {"c"}
        for key in sorted(images, key=lambda key: list(map(natural, key))):
            expected = [_in_order(_expected(*each)) for each in zip(self.axes, owns[key], tallies, strict=True)]
            fields = dict(zip(self.fields, key[1:], strict=True))
            yield self._image(Path(key[0]), fields, images[key], expected, flat)

    def _image(
        self,
        folder: Path,
        fields: dict[str, str],
        planes: Mapping[tuple[str, ...], list[Path]],
        expected: list[Any],
        flat: set[str],
    ) -> Gathered:
        def nested(place: tuple[str, ...]) -> Any:
            if len(place) == len(expected):
                return planes[place][0]
            parts = [nested((*place, value)) for value in expected[len(place)]]
            return parts[0] if self.axes[len(place)] in flat else parts

        errors = []
        for place in product(*expected):
            if place not in planes:
                errors.append(f"{folder / self._fill(fields | dict(zip(self.axes, place, strict=True)))} is missing")
            elif len(planes[place]) > 1:
                errors.append(
                    f"{planes[place][0]} and {planes[place][1]} are the same plane; tell them apart by a field"
                )
        error = errors[0] + f", and {len(errors) - 1} more" * (len(errors) > 1) if errors else None
        first = next(planes[place][0] for place in product(*expected) if place in planes)
        return Gathered(
            fields,
            first,
            self._stem(fields) or folder.resolve().name,
            None if error else nested(()),
            "".join(axis for axis in self.axes if axis not in flat).upper(),
            tuple(expected[-1]) if "c" in self.axes else None,
            error,
        )

    def _fill(self, values: Mapping[str, str], text: str | None = None) -> str:
        return _TOKEN.sub(lambda token: values.get(token[1], token[0]), self.text if text is None else text)

    def _stem(self, fields: Mapping[str, str]) -> str:
        """Return the pattern without its suffix and what is gathered: `A01_s1` for `A01_s1_w{c}.tif`."""
        text = re.sub(r"(\.ome|\.nii)?\.\w+$", "", self.text)
        text = re.sub(r"[-_. ]*([A-Za-z]*\{[tzc](:\d+)?\}|\*)", "", text)
        return self._fill(fields, text).replace("/", "_").strip("-_. ")


def _in_order(values: frozenset[str]) -> list[str]:
    """Sort naturally, or by size if these are all numbers, such as -1.5 and 0.25. A hyphen before each is no sign."""
    is_signed = not all(value.startswith("-") for value in values)
    ordered = sorted(values, key=natural)
    if all(re.fullmatch(r"[-+]?[0-9]+(\.[0-9]+)?", value) for value in values):
        ordered.sort(key=lambda value: float(value) if is_signed else -float(value))
    return ordered


def _expected(axis: str, own: frozenset[str], tally: Counter[frozenset[str]]) -> frozenset[str]:
    """Return the places along an axis that an image should have, given those of every image."""
    if axis == "c":  # A channel has the same number in every image.
        return own.union(*tally)
    usual = max(tally, key=lambda values: (tally[values], len(values)))
    if own < usual:  # Stacks may end at different depths, unless most end at the same.
        last = max(map(natural, usual if 2 * tally[usual] > tally.total() else own))
        own = frozenset(value for value in usual if natural(value) <= last)
    if all(re.fullmatch("[0-9]{1,9}", value) for value in own):
        numbers, width = set(map(int, own)), min(map(len, own))
        if len(span := range(min(numbers), max(numbers) + 1)) <= 4 * len(numbers) / 3:  # They count, but for a few.
            return own | {f"{number:0{width}}" for number in span if number not in numbers}
    return own
