"""Where a run's time goes. Every moment belongs to exactly one phase, so the phases add up to the whole."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from medlt.run.schema import RunInfo


class _Stopwatch:
    def __init__(self) -> None:
        self.phase, self.since = "data", time.perf_counter()
        self.seconds: dict[str, float] = {}

    def switch(self, phase: str) -> str:
        before, now = self.phase, time.perf_counter()
        self.seconds[before] = self.seconds.get(before, 0) + now - self.since
        self.phase, self.since = phase, now
        return before


_running: ContextVar[_Stopwatch | None] = ContextVar("stopwatch", default=None)


@contextmanager
def timed() -> Iterator[None]:
    token = _running.set(_Stopwatch())
    try:
        yield
    finally:
        _running.reset(token)


@contextmanager
def phase(name: str) -> Iterator[None]:
    """Pause the enclosing timer while this one runs."""
    stopwatch = _running.get() or _Stopwatch()
    outer = stopwatch.switch(name)
    try:
        yield
    finally:
        stopwatch.switch(outer)


def add_time(info: RunInfo) -> None:
    """Add the seconds since the last call to the run's timings, so that a resumed run keeps its earlier time."""
    if stopwatch := _running.get():
        stopwatch.switch(stopwatch.phase)
        info.timings, stopwatch.seconds = dict(Counter(info.timings) + Counter(stopwatch.seconds)), {}
