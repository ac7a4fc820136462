"""Cells of an xlsx workbook that are merged down a column, as a patient's id often is."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)["']""")


def fill_merged(rows: Iterable[tuple[int, list[str]]], sheet_xml: bytes) -> Iterator[tuple[int, list[str]]]:
    """Give each row that has content the text of the merged cells that span it.

    openpyxl knows merged cells only if it builds every cell in memory, so they are looked up in the sheet's XML.
    """
    from openpyxl.utils import column_index_from_string

    starts = defaultdict(list)
    for letters, first, last in _MERGED.findall(sheet_xml):
        starts[int(first)].append((column_index_from_string(letters.decode()) - 1, int(last)))
    spans: dict[int, tuple[str, int]] = {}  # by column: the text, and the last row
    for number, cells in rows:
        spans = {column: (text, last) for column, (text, last) in spans.items() if last >= number}
        if spans and any(cells):
            cells += [""] * (max(spans) + 1 - len(cells))
            for column, (text, _) in spans.items():
                cells[column] = text
        spans |= {column: (cells[column], last) for column, last in starts.get(number, ()) if column < len(cells)}
        yield number, cells
