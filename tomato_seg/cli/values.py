"""The kinds of value that flags take."""

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import click

from tomato_seg.runtime.options import Option, numbers


class OptionValue(click.ParamType):
    """The value of an option of the API, checked as there. Where that is an array, it is the path of a file."""

    name = "value"

    def __init__(self, option: Option) -> None:
        self.option = option

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        option = self.option
        if option.load and Path(value).is_dir() and Path(value).suffix != ".zarr":
            return option.checked(value)
        if option.is_array and value.lower() not in option.words:
            if option.words and not Path(value).exists():
                kinds = ", ".join([*option.words, *["a folder"] * bool(option.load)])
                raise ValueError(f"{option.flag} must be {kinds} or a file, not {value!r}")
            return Path(value)
        checked = option.from_text(value)
        return "none" if checked is None else checked  # None would mean that the flag was not given.


class Numbers(click.ParamType):
    """Numbers with commas between them."""

    name = "numbers"

    def __init__(self, number: Callable[[str], Any]) -> None:
        self.number = number

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return tuple(self.number(part) for part in value.split(","))
        except ValueError:
            self.fail(f"{value!r} is not a list of {'whole ' * (self.number is int)}numbers with commas between them")


def takes_numbers(flag: click.Parameter) -> bool:
    """Return whether a flag takes several numbers."""
    return isinstance(flag.type, Numbers) or (isinstance(flag.type, OptionValue) and flag.type.option.parse is numbers)


def join_numbers(arguments: list[str], flags: Collection[str]) -> list[str]:
    """Turn `--spacing 2 1 1` into `--spacing 2,1,1`, since a click option takes a fixed count of words."""
    joined: list[str] = []
    for argument in arguments:
        if len(joined) > 1 and joined[-2] in flags and re.fullmatch(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?,?", argument):
            joined[-1] = f"{joined[-1].removesuffix(',')},{argument}"
        else:
            joined.append(argument)
    return joined
