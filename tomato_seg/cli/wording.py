"""The words of the command's messages: errors and warnings of the API, and the summary of an image."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tomato_seg.cli import flags
from tomato_seg.methods import METHODS

_SUMMARISED = ("bandwidth", "color_threshold", "object_size", "tau", "min_size")
_MOST_BANDS_SHOWN = 4
_FLAGS = {str(flag.name): flag.opts[-1] for flag in flags.ALL}
# A name that is a plain word too counts only where the words around it show that the option is meant.
_OPTION = re.compile(
    rf"(?<![\w/.-])(?:(?:{'|'.join(name for name in _FLAGS if '_' in name)})(?![\w/.])"
    rf"|(?:{'|'.join(_FLAGS)})(?==| must be| must have| does not apply| replaces| picks| such as| needs ))"
)


def one_line(text: str) -> str:
    """Return `text` with line breaks and terminal controls, which file names and tags may hold, spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def with_flags(message: str) -> str:
    """Return a message of the API with its options spelled as flags."""
    message = _OPTION.sub(lambda name: _FLAGS[name[0]], message)
    return re.sub(r'(--[a-z-]+)=(?:"(\w+)"|\((\w+(?:, \w+)+)\)|(?=\w))', _flag_with_value, message)


def _flag_with_value(match: re.Match[str]) -> str:
    return f"{match[1]} {match[2] or (match[3] or '').replace(' ', '').upper()}"


def describe(error: BaseException, subject: Path | None = None) -> str:
    """Return the cause of an error in one line; the path of `subject` goes without saying."""
    if isinstance(error, OSError) and error.strerror:
        cause = with_flags(error.strerror[0].lower() + error.strerror[1:])
        return cause if error.filename is None or Path(error.filename) == subject else f"{error.filename}: {cause}"
    if isinstance(error, ValueError | MemoryError | OSError | ImportError):
        return with_flags(str(error)) or "out of memory"
    return f"{type(error).__name__}: {error}"


def summary(facts: Mapping[str, Any]) -> str:
    """Return the line about one finished image."""
    size, used = "x".join(map(str, reversed(facts["shape"]))), facts["parameters"]
    parts = [size if facts["frames"] == 1 else f"{facts['frames']} frames of {size}"]
    parts.append(f"{facts['segments']:,} segment{'s' * (facts['segments'] != 1)}")
    if used:
        parts.append(f"{facts['discarded']:.1%} discarded")
    if facts["masked"]:
        parts.append(f"{facts['masked']:.1%} {'background' if METHODS[used['method']].has_background else 'masked'}")
    if "tile_size" in facts:
        parts.append(f"tiles of {'x'.join(map(str, reversed(facts['tile_size'])))}")
    if facts.get("picture_step", 1) > 1:
        parts.append(f"pictures at 1/{facts['picture_step']} size")
    values = [f"{_FLAGS[name][2:]} {_rounded(used[name])}" for name in _SUMMARISED if used.get(name) is not None]
    line = (
        f"{', '.join(parts)}; {', '.join([used.get('method', 'existing labels'), *values])}; {facts['seconds']:.2f} s"
    )
    return f"{line} -> {', '.join(facts['outputs'].values())}" if facts["outputs"] else line


def _rounded(value: Any) -> str:
    if isinstance(value, tuple | list):  # One for each band.
        few = len(value) <= _MOST_BANDS_SHOWN
        return ",".join(map(_rounded, value)) if few else f"{_rounded(min(value))} to {_rounded(max(value))}"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def passed_over_text(counts: Mapping[str, int]) -> str:
    """Return a line about the files that are not part of the run, given their count by reason."""
    total, reasons = sum(counts.values()), ", ".join(f"{reason} ({count:,})" for reason, count in counts.items())
    return f"passed over {total:,} file{'s' * (total > 1)}: {reasons}"
