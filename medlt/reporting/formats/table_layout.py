"""A table fitted to the width of a printed page, for Word and LaTeX."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from medlt.reporting.blocks import Table, styled

SMALL_TYPE = 0.82  # of the usual size
_LONGEST_UNBROKEN = 22  # characters
_BOLD = 1.2  # the width of a header's letters


class FittedTable(NamedTuple):
    rows: list[list[list[str]]]  # the plain lines of each cell, the header's first
    shares: list[float]  # of the page's width
    is_small: bool


def laid_out(table: Table, room: float) -> Iterator[FittedTable]:
    """For a page that holds `room` characters. Words and figures stay whole, and columns of text share what is left.

    To fit, intervals move beneath their values, then the type shrinks, and last the columns go on in another part.
    """
    for opening in ("(", "\n("):
        rows = [[_lines(cell, opening) for cell in row] for row in [table.header, *table.rows]]
        least, most = _widths(rows, table.text_columns)
        if np.maximum(least, np.minimum(most, _LONGEST_UNBROKEN + 8)).sum() <= room:
            break
    is_small, repeated = bool(least.sum() > room), list(range(table.text_columns))
    room, parts = room / SMALL_TYPE if is_small else room, [list(repeated)]
    can_part = all(len(row) == len(least) for row in rows)
    for column in range(table.text_columns, len(least)):
        if can_part and parts[-1] != repeated and least[[*parts[-1], column]].sum() > room:
            parts.append(list(repeated))
        parts[-1].append(column)
    for own in parts:
        wanted = np.sqrt(most[own] - least[own])  # so that one long text does not starve the others
        spare = wanted * max(room - least[own].sum(), 0) / max(wanted.sum(), 1)
        widths = np.minimum(least[own] + spare, most[own])
        cells = [[row[column] for column in own if column < len(row)] for row in rows]
        yield FittedTable(cells, list(widths / widths.sum()), is_small)


def _lines(cell: str, opening: str) -> list[str]:
    text = styled(cell, str, lambda look: (opening, ")") if look == "small" else ("", ""))
    return [" ".join(line.split()) for line in text.split("\n") if line.strip()]


def _widths(rows: list[list[list[str]]], text_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most that each column can use, with its margins."""
    least, most = np.full((2, len(rows[0])), 4.0)
    for number, row in enumerate(rows):
        for column, lines in enumerate(row if len(row) == len(least) else row[:-1]):
            for line in lines:
                is_figure = number and column >= text_columns and len(line) <= _LONGEST_UNBROKEN + 8
                unbroken = (
                    len(line) + line.count("%") if is_figure else min(max(map(len, line.split())), _LONGEST_UNBROKEN)
                )
                least[column] = max(least[column], 2 + unbroken * (1 if number else _BOLD))
                most[column] = max(most[column], least[column], 2 + len(line) if number else 0)
    return least, most
