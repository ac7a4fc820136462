"""Lengths of time, as `--time` takes them and as a plan gives them."""

import re

from medlt.errors import MedltError

_SECONDS = {"h": 3600, "m": 60, "s": 1}
_PART = r"(\d+(?:\.\d+)?|\.\d+)\s*(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"
_SHORTEST, _LONGEST = 10, 30 * 86_400


def parse_duration(text: str) -> float:
    """In seconds. A bare number is refused, since it could be any unit."""
    words = str(text).strip().lower()
    if not re.fullmatch(f"(?:{_PART})+", words):
        raise MedltError(f"--time: expected a number with its unit, such as 90s, 30m or 2h, found '{text}'.")
    seconds = sum(float(number) * _SECONDS[unit[0]] for number, unit in re.findall(_PART, words))
    if not _SHORTEST <= seconds <= _LONGEST:
        raise MedltError(f"--time: expected from {_SHORTEST}s to {_LONGEST // 3600}h, found '{text}'.")
    return seconds


def in_words(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"
