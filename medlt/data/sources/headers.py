"""Which row of a table is its header."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from medlt.errors import MedltError, listing

Row = tuple[int, list[str]]  # the line number and the cells
HeaderTest = Callable[[list[str]], int]


class NoHeaderError(MedltError):
    """The file has no row that the caller recognises as its header."""


class HeaderRow(NamedTuple):
    score: int
    line: int
    cells: list[str]


def best_header(rows: Iterable[Row], is_header: HeaderTest) -> HeaderRow:
    """The first row with the best score or, when none scores, the first of the fullest."""
    headers = [HeaderRow(int(is_header(cells)), line, cells) for line, cells in rows if any(cells)]
    return max(headers, key=lambda h: (h.score, 0 if h.score else sum(map(bool, h.cells))), default=HeaderRow(0, 0, []))


def no_header(path: Path, guess: HeaderRow, expected: str) -> NoHeaderError:
    columns = listing((f"'{cell[:40]}'" for cell in guess.cells if cell), 30)
    found = f"the columns {columns}" if columns else "an empty table"
    return NoHeaderError(f"{path}: found {found}. Expected {expected}.")


def rejoined(headings: list[str]) -> list[str]:
    """`Size[x]` and `Size[y]` for an unquoted `Size[x,y]`, whose last piece would else pass for a column `y`."""
    names, stem = list(headings), None
    for place, name in enumerate(headings):
        if opened := re.fullmatch(r"(.*[\[(])[^\])]*", name):
            stem, first = opened[1], place
        elif stem and (closed := re.fullmatch(r"[^\[(]*([\])])", name)):
            pieces = [headings[first].removeprefix(stem), *headings[first + 1 : place], name[:-1]]
            names[first : place + 1], stem = [f"{stem}{piece}{closed[1]}" for piece in pieces], None
    return names
