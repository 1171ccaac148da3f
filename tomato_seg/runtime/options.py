"""What an option is: one declaration, from which its check, its flag, its field in napari and its docstring follow."""

import inspect
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from tomato_seg.runtime.checks import check_choice, check_count, check_flag, check_number

P = ParamSpec("P")
R = TypeVar("R")


def as_flag(name: str) -> str:
    """Return a name of the API as the command spells it."""
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True)
class Option:
    """An option takes its default, one of its `words`, a value that passes `check`, or an array if `is_array`."""

    name: str
    help: str
    type: str  # as a docstring gives it
    default: Any = None  # None stands for a value that is chosen from the image, or for none
    words: tuple[str, ...] = ()
    check: Callable[[str, Any], Any] | None = None  # returns the value as a plain Python one
    parse: Callable[[str], Any] | None = None  # from what a user types
    metavar: str = ""
    is_array: bool = False  # The command takes a file for it, and a series may have an array for each time point.
    load: Callable[[str], object] | None = None  # Fetches what a word or a folder names, so that a run can fail early.

    @property
    def flag(self) -> str:
        return as_flag(self.name)

    @property
    def is_switch(self) -> bool:
        return self.check is check_flag

    def is_default(self, value: Any) -> bool:
        return value is self.default or (isinstance(value, str | bool) and value == self.default)

    def checked(self, value: Any) -> Any:
        """Return `value`, or raise a ValueError that names this option."""
        if value is self.default:
            return value
        if getattr(value, "shape", None) == ():  # A narrow NumPy scalar would overflow in what is computed from it.
            value = value.item()
        if self.is_default(value) or (isinstance(value, str) and value in self.words):
            return value
        if self.is_array and not isinstance(value, str | None):
            return value  # Its shape is checked against the image.
        if self.check is None and not self.words:
            raise ValueError(f"{self.name} must be an array, not {value!r}")
        return self.check(self.name, value) if self.check else check_choice(self.name, value, self.words)

    def from_text(self, text: str) -> Any:
        """Return the checked value that a user typed."""
        if text.lower() in self.words or self.parse is None:
            return self.checked(text.lower())
        try:
            value = self.parse(text)
        except ValueError:
            value = text  # The check says what it should have been.
        return self.checked(value)


def number(name: str, metavar: str, help: str, *, words: tuple[str, ...] = (), **bounds: Any) -> Option:
    """Declare a number within the `bounds` of `check_number`."""
    kind = " or ".join(["float", *(f'"{word}"' for word in words)])
    return Option(name, help, kind, None, words, partial(check_number, **bounds), float, metavar)


def count(name: str, metavar: str, help: str, **bounds: Any) -> Option:
    """Declare a whole number within the `bounds` of `check_count`."""
    return Option(name, help, "int", check=partial(check_count, **bounds), parse=int, metavar=metavar)


def choice(name: str, words: Iterable[str], help: str, *, default: str | None, or_array: bool = False) -> Option:
    """Declare one of a few words."""
    words = tuple(words)
    kind = "{" + ", ".join(f'"{word}"' for word in words) + "}" + " or array" * or_array
    return Option(name, help, kind, default, words, is_array=or_array)


def switch(name: str, help: str, *, default: bool | None) -> Option:
    """Declare an option that is on or off."""
    return Option(name, help, "bool", default, check=check_flag)


def array(name: str, kind: str, help: str) -> Option:
    """Declare an array that goes with the image."""
    return Option(name, help, kind, is_array=True)


def numbers(text: str) -> tuple[float, ...]:
    """Return the numbers in `text`, which has commas or spaces between them."""
    return tuple(map(float, text.replace(",", " ").split()))


def public(*options: Option) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Mark a public function: its docstring gains the help of `options`, and a mistyped keyword gets a suggestion."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        code = inspect.unwrap(function).__code__
        names = frozenset(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])

        @wraps(function)
        def checked(*args: P.args, **kwargs: P.kwargs) -> R:
            for name in kwargs.keys() - names:
                hint = "".join(f"; did you mean {near!r}?" for near in get_close_matches(name, names, 1, 0.5))
                raise TypeError(f"{function.__name__}() got an unexpected keyword argument {name!r}{hint}")
            return function(*args, **kwargs)

        before, returns, after = inspect.cleandoc(function.__doc__ or "").partition("\nReturns\n")
        checked.__doc__ = "".join([before, *map(_entry, options), returns, after])
        return checked

    return decorate


def _entry(option: Option) -> str:
    default = "optional" if option.default is None else f"default {option.default!r}"
    return f"{option.name} : {option.type}, {default}\n{textwrap.indent(option.help, '    ')}\n"
