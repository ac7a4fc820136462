"""Which row of a table is its header."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from medlt.data.sources.walking import IMAGE_SUFFIXES
from medlt.errors import MedltError, listing

Row = tuple[int, list[str]]  # the line number and the cells
HeaderTest = Callable[[list[str]], int]


class NoHeaderError(MedltError):
    """The file has no row that the caller recognises as its header."""


class HeaderlessError(MedltError):
    """The first row is already about an image."""

    def __init__(self, path: Path, cells: list[str]) -> None:
        super().__init__(
            f"{path} has no header: its first row is data ({listing(map(repr, cells), 4)}). Add a first line "
            "that names the columns, with 'image' above the images and 'label' above the labels."
        )


class HeaderRow(NamedTuple):
    score: int
    line: int
    cells: list[str]


def best_header(rows: Iterable[Row], is_header: HeaderTest) -> HeaderRow:
    """The first row with the best score or, when none scores, the first of the widest."""

    def rank(row: HeaderRow) -> tuple[int, int]:
        return row.score, 0 if row.score else max(place for place, cell in enumerate(row.cells) if cell)

    headers = [
        HeaderRow(0 if _is_data(cells) else int(is_header(cells)), line, cells) for line, cells in rows if any(cells)
    ]
    return max(headers, key=rank, default=HeaderRow(0, 0, []))


def require_header(path: Path, header: HeaderRow, expected: str, any_header: bool) -> None:
    cells = [cell for cell in header.cells if cell]
    if not header.score and cells and cells[0].startswith(("{", "[{", "<")):
        raise NoHeaderError(f"{path}: expected a table, found JSON or XML. Save it as CSV, with a row for each image.")
    if _is_data(cells) and len(cells) > 1:
        raise HeaderlessError(path, cells)
    if not (header.score or (any_header and len(cells) > 1)):
        found = f"the columns {listing((repr(cell[:40]) for cell in cells), 30)}" if cells else "an empty table"
        raise NoHeaderError(f"{path}: found {found}. Expected {expected}.")


def _is_data(cells: list[str]) -> bool:
    """No heading is the name of an image or the path of a folder."""
    return any(cell.lower().endswith(IMAGE_SUFFIXES) or re.fullmatch(r".+[\\/].+[\\/]", cell) for cell in cells)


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
