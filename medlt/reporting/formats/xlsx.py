"""The spreadsheet: the main table, a sheet for each table of unrounded figures, and the sections as shown."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from medlt.reporting.blocks import Heading, Paragraph, Table, plain
from medlt.reporting.document import Document
from medlt.reporting.sections import Row
from medlt.reporting.sections._paragraph import OPEN_POINTS, citations, methods_paragraph

Rows = Sequence[Sequence[Any]]
_WIDEST_COLUMN = 50


def render(document: Document) -> bytes:
    results, (top, table, overall, notes) = document.results, document.abstract()
    summary = [*([line] for line in top), [], table.header, *table.rows, [], *overall.rows, [], *([n] for n in notes)]
    methods = ["Methods", methods_paragraph(document.analysis), *OPEN_POINTS, *citations(results)]
    methods += map(" ".join, results.info.versions.items())
    shown = [row for own, blocks in document.text.items() for row in [[own.title or "Summary"], *rows_of(blocks)]]
    return workbook(summary, len(top) + 1, document.data, {"methods": [[line] for line in methods], "sections": shown})


def rows_of(blocks: Iterable[Heading | Paragraph | Table]) -> Iterator[Sequence[str]]:
    for block in blocks:
        yield from [block.header, *block.rows, []] if isinstance(block, Table) else [[block.text]]


def workbook(summary: Rows, header: int, data: Mapping[str, list[Row]], others: Mapping[str, Rows]) -> bytes:
    """`header` is the summary's row in bold."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font

    book, bold = Workbook(), Font(bold=True)
    book.remove(book.active)

    def add_sheet(name: str, rows: Rows, header: int = 0) -> None:
        sheet, widths = book.create_sheet(name), dict[str, int]()
        for number, row in enumerate(rows):
            cells = [WriteOnlyCell(sheet, plain(value) if isinstance(value, str) else value) for value in row]
            sheet.append(cells)
            for cell in cells:
                if is_text := isinstance(cell.value, str):
                    cell.data_type = "s"  # or "=1+1" would be stored as a formula
                elif isinstance(cell.value, float) and not cell.value.is_integer():
                    cell.number_format = "0.0000"
                if number == header:
                    cell.font = bold
                widths[cell.column_letter] = max(widths.get(cell.column_letter, 8), len(cell.value) if is_text else 0)
        for letter, longest in widths.items():
            sheet.column_dimensions[letter].width = min(longest + 2, _WIDEST_COLUMN)
        sheet.freeze_panes = None if header else "A2"

    add_sheet("summary", summary, header)
    for name, records in data.items():
        columns = list(dict.fromkeys(column for record in records for column in record))
        add_sheet(name, [columns, *(list(map(record.get, columns)) for record in records)])
    for name, rows in others.items():
        add_sheet(name, rows)
    book.save(file := io.BytesIO())
    return file.getvalue()
