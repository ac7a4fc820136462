"""Dates as clinics' tables write them. Where day and month could be either way round, both readings are given."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import date, timedelta

import pandas as pd

from medlt.errors import MedltError, listing

_YEAR_FIRST = re.compile(
    r"(\d{4})(?:[-/.]|年)(\d\d?)(?:[-/.]|月)(\d\d?)(?:[T ,日].*)?|(\d{4})(\d\d)(\d\d)(?:[T ]?\d{4,6}.*)?"
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?:[T ,].*)?")
_NAMED_MONTH = re.compile(r"(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec")
_SPREADSHEET_DAYS = re.compile(r"[3-5]\d{4}(?:[.,]\d+)?")  # 1982 to 2064
_CENTURY_TURNS = 69  # for years of two digits, as POSIX has it
_SPREADSHEET_START = date(1899, 12, 30)


def texts_from_day(texts: set[str], value: str, column: str, unreadable: set[str]) -> tuple[set[str], date]:
    """Those of a column's texts that are dated `value` or later, and that day."""
    if not (days := readings(texts)):
        found = listing(map(repr, sorted(unreadable)), 3) or "the day first in some cells and the month first in others"
        raise MedltError(f"--hold-out: expected dates under '{column}', found {found}. Write them as 2024-01-31.")
    start = f"{value}-01-01"[:10] if re.fullmatch(r"\d{4}(-\d\d)?", value) else value
    # A day that could be read either way follows the table, if the table itself is clear.
    pairs = [(each, each[start]) for each in readings([*texts, start])] or [
        (each, since[start]) for each in days for since in readings([start])
    ]
    if not pairs:
        raise MedltError(f"--hold-out: '{column}' holds dates, so expected a day such as 2024-01-31, found '{value}'.")
    outcomes = {(frozenset(text for text in texts if each[text] >= since), since) for each, since in pairs}
    if len(outcomes) > 1:
        where = f"'{value}'" if len({since for _, since in outcomes}) > 1 else f"the dates under '{column}'"
        raise MedltError(f"--hold-out: in {where}, either the day or the month could come first. Write 2024-01-31.")
    later, since = outcomes.pop()
    if not later:
        raise MedltError(f"--hold-out: no image is dated {since} or later under '{column}'.")
    return set(later), since


def readings(texts: Collection[str]) -> list[dict[str, date]]:
    """The date of every text, with the day before the month and with the month before the day, where each fits all."""
    found = [{text: as_date(text, day_first) for text in texts} for day_first in (True, False)]
    return [{text: day for text, day in each.items() if day} for each in found if all(each.values())]


def as_date(text: str, day_first: bool) -> date | None:
    with suppress(ValueError, OverflowError):
        if found := _YEAR_FIRST.fullmatch(text):
            return date(*(int(number) for number in found.groups() if number))
        if found := _YEAR_LAST.fullmatch(text):
            first, second, year = int(found[1]), int(found[3]), int(found[4])
            day, month = (first, second) if day_first or found[2] == "." else (second, first)
            return date(year if year > 99 else year + (2000 if year < _CENTURY_TURNS else 1900), month, day)
        if _SPREADSHEET_DAYS.fullmatch(text):
            return _SPREADSHEET_START + timedelta(int(text[:5]))
        if _NAMED_MONTH.search(text) and len(re.findall(r"\d+", text)) > 1:
            return pd.Timestamp(text).date()
    return None
