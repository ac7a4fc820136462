"""Terminal output: text is never read as markup, and progress is plain lines when piped."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.segment import Segment, Segments

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_SECONDS_BETWEEN_PLAIN_LINES = 30
_PIPED_WIDTH = 200
_given_warnings: ContextVar[set[str] | None] = ContextVar("given_warnings", default=None)


def _console(stderr: bool = False) -> Console:
    quiet = os.environ.get("RANK", "0") != "0"  # of several processes, one speaks
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False, quiet=quiet)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    return console


def _encodable(text: str, console: Console) -> str:
    """Redirected output on Windows is in a code page that lacks most characters."""
    return text.encode(console.encoding, "backslashreplace").decode(console.encoding)


def printable(text: object) -> str:
    """Text with the characters that could steer a terminal spelled out."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found.group())[1:-1], str(text))


def width() -> int:
    return _console().width


def say(text: str = "", style: str | None = None, stderr: bool = False) -> None:
    console = _console(stderr)
    console.print(_encodable(printable(text), console), style=style, soft_wrap=True)


def warn(text: str) -> None:
    if (given := _given_warnings.get()) is not None:
        if text in given:
            return
        given.add(text)
    say(f"Warning: {text}", style="yellow", stderr=True)


@contextmanager
def each_warning_once() -> Iterator[None]:
    token = _given_warnings.set(set() if (given := _given_warnings.get()) is None else given)
    try:
        yield
    finally:
        _given_warnings.reset(token)


def show(renderable: RenderableType) -> None:
    """Print a table or panel. Pass users' text through `printable` before it goes into a cell."""
    console = _console()
    pieces = (Segment(_encodable(text, console), style) for text, style, _ in console.render(renderable))
    console.print(Segments(pieces), crop=False)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number of units just done. It writes to stderr."""
    console, description = _console(stderr=True), printable(description)
    if console.is_terminal:
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
        with Progress(*columns, TimeRemainingColumn(), console=console, transient=True, refresh_per_second=2) as bar:
            task = bar.add_task(description, total=total)
            yield lambda units: bar.advance(task, units)
        return

    started = last_line = time.monotonic()
    done = 0

    def advance(units: int) -> None:
        nonlocal done, last_line
        done += units
        now = time.monotonic()
        if done and now - last_line >= _SECONDS_BETWEEN_PLAIN_LINES:
            last_line = now
            left = timedelta(seconds=round((now - started) * max(total - done, 0) / done))
            say(f"{description}: {done:,} of {total:,}, {left} left", stderr=True)

    yield advance
