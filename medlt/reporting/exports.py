"""The report as a spreadsheet and as JSON, and its main table as Markdown and LaTeX."""

import io
import json
import re
from collections.abc import Iterable, Sequence
from html import escape
from math import isfinite
from typing import Any

import pandas as pd

from medlt.console import printable
from medlt.reporting import narrative
from medlt.reporting.analysis import Analysis
from medlt.reporting.records import all_tables
from medlt.reporting.tables import footnotes, headline_table, main_table
from medlt.reporting.wording import DISCLAIMER

_WIDEST_COLUMN = 50
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after \\ they would be read as its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "–": "--"}
)


def to_json(analysis: Analysis) -> bytes:
    results = analysis.results
    content = {
        "format_version": 1,
        "dataset": results.title,
        "method": results.method,
        "synthetic": results.info.card.synthetic,
        "split": results.part,
        "unit": results.unit,
        "group_noun": results.group_noun,
        "target_sensitivity": analysis.sensitivity,
        "disclaimer": DISCLAIMER,
        "warnings": [{"kind": warning.kind, "message": warning.message} for warning in results.warnings],
        "notes": narrative.caveats(results),
        "methods": narrative.methods_paragraph(analysis),
        "for_the_authors": narrative.FOR_THE_AUTHORS,
        "citations": narrative.citations(analysis),
        "versions": results.info.versions,
    }
    tables = {name: _records(table) for name, table in all_tables(analysis).items()}
    return json.dumps(content | tables, indent=1, allow_nan=False).encode() + b"\n"


def to_xlsx(analysis: Analysis) -> bytes:
    from openpyxl import Workbook
    from openpyxl.styles import Font

    book = Workbook()
    book.remove(book.active)

    def add_sheet(name: str, rows: Sequence[Sequence[Any]], header: int = 0) -> None:
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([printable(value) if isinstance(value, str) else value for value in row])
        for column in sheet.iter_cols():
            for cell in column:
                if isinstance(cell.value, str):
                    cell.data_type = "s"  # or "=1+1" would be stored as a formula
                elif isinstance(cell.value, float) and not cell.value.is_integer():
                    cell.number_format = "0.0000"
            longest = max(len(cell.value) if isinstance(cell.value, str) else 8 for cell in column)
            sheet.column_dimensions[column[0].column_letter].width = min(longest + 2, _WIDEST_COLUMN)
            column[header].font = Font(bold=True)
        sheet.freeze_panes = None if header else "A2"

    results = analysis.results
    top = [[line] for line in (_caption(analysis), *_warnings(analysis), None)]
    summary = [*main_table(results, analysis.scores), [], *headline_table(analysis.scores), []]
    add_sheet("summary", [*top, *summary, *([note] for note in _notes(analysis))], header=len(top))
    for name, table in all_tables(analysis).items():
        add_sheet(name, [list(table), *(list(record.values()) for record in _records(table))])
    open_points = [f"[Authors: state {point}.]" for point in narrative.FOR_THE_AUTHORS]
    versions = [f"{name} {version}" for name, version in results.info.versions.items()]
    methods = ["Methods", narrative.methods_paragraph(analysis), *open_points, *narrative.citations(analysis)]
    add_sheet("methods", [[line] for line in methods + versions])
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def to_markdown(analysis: Analysis) -> bytes:
    top, notes = [_caption(analysis), *_warnings(analysis)], [_headline(analysis), *_notes(analysis)]
    return markdown(top, main_table(analysis.results, analysis.scores), notes)


def markdown(headings: Iterable[str], table: Iterable[Sequence[str]], notes: Iterable[str]) -> bytes:
    def text(raw: str) -> str:
        return escape(re.sub(r"[\\`*_\[\]|$~#]", r"\\\g<0>", _one_line(raw)), quote=False)

    header, *rows = ([text(cell) for cell in row] for row in table)
    lines = "\n".join(f"| {' | '.join(row)} |" for row in [header, [":--", *["--:"] * (len(header) - 1)], *rows])
    return _joined([*(f"**{text(line)}**" for line in headings), lines, *map(text, notes)], "\n\n")


def to_latex(analysis: Analysis) -> bytes:
    def text(raw: str) -> str:
        return _one_line(raw).translate(_LATEX)

    header, *rows = (" & ".join(map(text, row)) + r" \\" for row in main_table(analysis.results, analysis.scores))
    lines = [
        r"% Needs \usepackage{booktabs} and \usepackage{graphicx}.",
        r"\begin{table*}",
        rf"\caption{{{text(' '.join([_caption(analysis), *_warnings(analysis)]))}}}",
        r"\resizebox{\linewidth}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * header.count(' & ')}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}}",
        rf"\par\smallskip{{\footnotesize {text(' '.join([_headline(analysis), *_notes(analysis)]))}\par}}",
        r"\end{table*}",
    ]
    return _joined(lines, "\n")


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """What is undefined or infinite becomes empty."""
    return [
        {name: None if isinstance(value, float) and not isfinite(value) else value for name, value in record.items()}
        for record in table.to_dict("records")
    ]


def _caption(analysis: Analysis) -> str:
    results = analysis.results
    return f"{results.title}: {results.method}. {results.size}; figures per {results.unit_noun}, with 95% intervals."


def _warnings(analysis: Analysis) -> list[str]:
    return [f"Warning: {warning.message}" for warning in analysis.results.warnings]


def _headline(analysis: Analysis) -> str:
    return "; ".join(" ".join(row) for row in headline_table(analysis.scores)) + "."


def _notes(analysis: Analysis) -> list[str]:
    return [*footnotes(analysis.results, analysis.scores), *narrative.caveats(analysis.results), DISCLAIMER]


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _joined(parts: Iterable[str], separator: str) -> bytes:
    return (separator.join(parts) + "\n").encode()
