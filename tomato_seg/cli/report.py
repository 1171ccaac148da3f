"""What the command prints: summaries on standard output, and all else on standard error."""

import math
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cached_property
from threading import Event, RLock
from typing import TYPE_CHECKING, Any, Self, TextIO

from tomato_seg.cli.wording import describe, one_line, passed_over_text, summary, with_flags

if TYPE_CHECKING:
    from tomato_seg.cli.sources import Input

_current_warnings: ContextVar[list[str] | None] = ContextVar("current_warnings", default=None)


def _identity(image: "Input") -> dict[str, Any]:
    return {"input": str(image.path)} | ({"fields": image.fields} if image.fields else {})


def _plain(value: Any) -> Any:
    """Return `value` in types that strict JSON has; infinity becomes the word that the flags take."""
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


class Report:
    """The messages and the progress bar of a run, as a context manager. Any thread may call it."""

    def __init__(self, total: int, passed_over: Mapping[str, int], *, quiet: bool, as_json: bool) -> None:
        self.total, self.passed_over, self.quiet, self.as_json = total, passed_over, quiet, as_json
        self.failures, self.is_incomplete = 0, False
        self._lock = RLock()
        self._exits = ExitStack()
        self._finished = 0
        self._is_listening = False

    def __enter__(self) -> Self:
        self._exits.enter_context(warnings.catch_warnings())
        warnings.simplefilter("always", UserWarning)  # The same warning may hold for several images.
        warnings.showwarning = self._warn
        if self.passed_over:
            self._note(passed_over_text(self.passed_over))
        if self.total > 1 and self._bar:
            self._images = self._bar.add_task("Segmenting", total=self.total, count=f"0/{self.total}")
        return self

    @cached_property
    def _bar(self) -> Any:
        """The progress bars, from their first use on; None if nobody would see them."""
        if self.quiet or not sys.stderr.isatty():
            return None
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

        name, count = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[count]}")
        bar = Progress(
            *(name, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), count),
            console=Console(stderr=True, soft_wrap=True),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        return self._exits.enter_context(bar)

    @contextmanager
    def progress_of(self, image: "Input", stopping: Event, *, is_shown: bool) -> Iterator[Callable[[float], None]]:
        """Yield a function that takes the share done of one image, and abandons it once `stopping` is set."""
        bar = self._bar if is_shown else None
        row = bar and bar.add_task(one_line(image.path.name), total=1, count="")

        def show(share: float) -> None:
            if stopping.is_set():
                raise KeyboardInterrupt
            if bar:
                bar.update(row, completed=share)

        try:
            yield show
        finally:
            if bar:
                bar.remove_task(row)

    def __exit__(self, interruption: object, *_: object) -> None:
        self._exits.close()
        if self.failures and self.total > 1 and not interruption:
            self._print(f"{self.failures} of {self.total} images failed", sys.stderr)

    @contextmanager
    def about(self, image: "Input") -> Iterator[None]:
        """Attach this thread's warnings to an image, and report its failure instead of raising it."""
        messages: list[str] = []
        token = _current_warnings.set(messages)
        try:
            yield
        except BrokenPipeError:  # Nobody reads the summaries any more.
            raise
        except Exception as error:
            with self._lock:
                self.failures += 1
            self._print(f"error: {image}: {describe(error, image.path)}", sys.stderr)
            self._print_json({**_identity(image), "error": describe(error, image.path)})
        finally:
            _current_warnings.reset(token)
        if self.total > 1 and self._bar:
            with self._lock:
                self._finished += 1
                self._bar.update(self._images, completed=self._finished, count=f"{self._finished}/{self.total}")

    def done(self, image: "Input", facts: Mapping[str, Any]) -> None:
        """Report a finished image, from within `about`."""
        messages = list(dict.fromkeys(_current_warnings.get() or ()))
        for message in messages:
            self._print(f"warning: {image}: {message}", sys.stderr)
        self._print_json({**_identity(image), **facts, "warnings": messages})
        if not self.quiet and not self.as_json:
            self._print(f"{image}: {summary(facts)}", sys.stdout)

    def fail_run(self, error: Exception) -> None:
        """Report a failure that is no one image's."""
        self.is_incomplete = True
        self._print(f"error: {describe(error)}", sys.stderr)

    def announce_compiling(self) -> None:
        """From now on, say so once if numba compiles instead of loading from its cache."""
        from numba.core import event

        notes = ["compiling for this machine, which takes some seconds; later runs use the cache"]
        note = self._note

        class Listener(event.Listener):
            def on_start(self, _: object) -> None:  # Under numba's lock.
                if notes:
                    note(notes.pop())

            def on_end(self, _: object) -> None:
                pass

        with self._lock:
            if not self._is_listening:
                self._is_listening = True
                self._exits.enter_context(event.install_listener("numba:compile", Listener()))

    def _warn(self, message: Warning | str, *_: Any, **__: Any) -> None:
        if (messages := _current_warnings.get()) is None:
            self._print(f"warning: {with_flags(str(message))}", sys.stderr)
        else:
            messages.append(with_flags(str(message)))

    def _note(self, text: str) -> None:
        if not self.quiet:
            self._print(text, sys.stderr)

    def _print_json(self, record: Mapping[str, Any]) -> None:
        if self.as_json:
            import json

            self._print(json.dumps(_plain(record), allow_nan=False), sys.stdout)

    def _print(self, line: str, stream: TextIO) -> None:
        encoding = stream.encoding or "utf-8"
        with self._lock:
            print(one_line(line).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
