"""Silence for decoders, which remark on harmless oddities."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

_silenced = ContextVar("silenced", default=False)


class _WhileSilenced:
    """Takes the place of a warning filter's regular expression, and matches only in a silenced thread."""

    def match(self, _message: str) -> bool:
        return _silenced.get()


@contextmanager
def quietly() -> Iterator[None]:
    """Ignore the warnings of this thread alone. `catch_warnings` would swap the filters of every thread."""
    filters: Any = warnings.filters
    entry, token = ("ignore", _WhileSilenced(), Warning, None, 0), _silenced.set(True)
    filters.insert(0, entry)
    try:
        yield
    finally:
        _silenced.reset(token)
        with suppress(ValueError):  # another thread has reset the filters
            filters.remove(entry)
