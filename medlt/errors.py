"""The error that a user can mend, and help with wording it."""

from collections.abc import Iterable
from difflib import get_close_matches


class MedltError(Exception):
    """A mistake in the input or settings. The command line prints it without a traceback and exits 2."""


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence naming the closest valid name, or all of them when none is close."""
    names = {candidate.lower(): candidate for candidate in valid}
    close = get_close_matches(name.lower(), names, n=1)
    return f"Did you mean '{names[close[0]]}'?" if close else f"Expected one of: {listing(names.values(), 20)}."


def listing(items: Iterable[object], limit: int = 10) -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit:,} more" if len(texts) > limit else "")


def missing_extra(purpose: str, extra: str) -> MedltError:
    return MedltError(f"{purpose} needs the '{extra}' extra. In the medlt folder, run: pip install \".[{extra}]\"")
