"""The kinds of value that flags take."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import click


class NumberOrWord(click.ParamType):
    """A number, or one of a few words with a meaning of their own."""

    name = "value"

    def __init__(self, number: click.ParamType, words: Mapping[str, Any]) -> None:
        self.number, self.words = number, words

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        word = str(value).lower()
        return self.words[word] if word in self.words else self.number.convert(value, param, ctx)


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


def join_numbers(arguments: list[str], flags: Collection[str]) -> list[str]:
    """Turn `--spacing 2 1 1` into `--spacing 2,1,1`, since a click option takes a fixed count of words."""
    joined: list[str] = []
    for argument in arguments:
        if len(joined) > 1 and joined[-2] in flags and re.fullmatch(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?,?", argument):
            joined[-1] = f"{joined[-1].removesuffix(',')},{argument}"
        else:
            joined.append(argument)
    return joined
