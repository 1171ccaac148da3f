"""Flags that name a channel: by its number, or by the name that the file or `--pattern` gives it."""

from collections.abc import Sequence
from typing import Any

from tomato_seg.outputs.base import Flags
from tomato_seg.outputs.cells import GROWING
from tomato_seg.runtime.options import as_flag


def with_channel_numbers(given: Flags, *namings: Sequence[str | None]) -> dict[str, Any]:
    """Return the flags with a number for each channel's name. Each of `namings` lists one image's channels."""

    def number(flag: str, channel: int | str) -> int:
        if isinstance(channel, int):
            return channel
        for names in namings:
            found = [place for place, name in enumerate(names) if name and name.casefold() == channel.casefold()]
            if len(found) == 1:
                return found[0]
        known = ", ".join(f"{place} is {name}" for names in namings for place, name in enumerate(names) if name)
        raise ValueError(f"{as_flag(flag)}: no single channel is called {channel!r}; {known or 'give its number'}")

    numbers: dict[str, Any] = {
        option.name: number(option.name, given[option.name]) for option in GROWING[:2] if option.name in given
    }
    if "channels" in given:
        numbers["channels"] = tuple(number("channels", channel) for channel in given["channels"])
    return {**given, **numbers}
