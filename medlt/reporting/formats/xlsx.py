"""The spreadsheet: the main table, a sheet for each table of unrounded figures, and the sections as shown."""

import io
from collections.abc import Sequence
from typing import Any

from medlt.reporting.blocks import Table, plain
from medlt.reporting.document import Document
from medlt.reporting.sections._paragraph import OPEN_POINTS, citations, methods_paragraph

_WIDEST_COLUMN = 50


def render(document: Document) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font

    book, bold = Workbook(), Font(bold=True)
    book.remove(book.active)

    def add_sheet(name: str, rows: Sequence[Sequence[Any]], header: int = 0) -> None:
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

    results, (top, table, overall, notes) = document.results, document.abstract()
    summary = [*([line] for line in top), [], table.header, *table.rows, [], *overall.rows, [], *([n] for n in notes)]
    add_sheet("summary", summary, header=len(top) + 1)
    for name, records in document.data.items():
        add_sheet(name, [list(records[0]), *(list(record.values()) for record in records)])
    methods = ["Methods", methods_paragraph(document.analysis), *OPEN_POINTS, *citations(results)]
    add_sheet("methods", [[line] for line in [*methods, *map(" ".join, results.info.versions.items())]])
    shown: list[Sequence[str]] = []
    for section, blocks in document.text.items():
        shown.append([section.title or "Summary"])
        for block in blocks:
            shown += [block.header, *block.rows, []] if isinstance(block, Table) else [[block.text]]
    add_sheet("sections", shown)
    book.save(file := io.BytesIO())
    return file.getvalue()
