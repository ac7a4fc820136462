"""The files of each `--format`. Word and matplotlib are slow to import, so only their formats load them."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from medlt.errors import MedltError, nearest
from medlt.files import csv_text
from medlt.reporting.blocks import plain
from medlt.reporting.cautions import warning_lines
from medlt.reporting.charts import Figure
from medlt.reporting.checklist import checklists
from medlt.reporting.document import Document
from medlt.reporting.formats import html, json, latex, markdown, xlsx
from medlt.reporting.manuscript import Manuscript, of_report, stamp_for

Files = dict[str, bytes]  # by their paths in the report's folder
Render = TypeVar("Render")


def word_file(manuscript: Manuscript) -> Files:
    from medlt.reporting.formats.word import to_docx

    return {"report.docx": to_docx(manuscript)}


def checklist_files(manuscript: Manuscript) -> Files:
    from medlt.reporting.formats.word import to_docx

    return {"checklist.docx": to_docx(manuscript), "checklist.md": markdown.to_markdown(manuscript)}


def figure_files(figures: list[Figure], stamp: str, warnings: list[str]) -> Files:
    """Each as PDF, SVG and PNG, with its points as CSV."""
    from medlt.reporting.drawing import draw

    files: Files = {}
    for figure in figures:
        points = figure.points().assign(note=stamp) if stamp else figure.points()
        own = draw(figure, ["pdf", "svg", "png"], stamp) | {"csv": csv_text(points).encode()}
        files |= {f"figures/{figure.name}.{extension}": content for extension, content in own.items()}
    captions = [*warnings, *(f"{each.name}: {each.caption}" for each in figures)]
    return files | {"figures/captions.txt": ("\n\n".join(map(plain, captions)) + "\n").encode()}


FORMATS: dict[str, Callable[[Document], Files]] = {
    "html": lambda document: {"report.html": html.render(document)},
    "xlsx": lambda document: {"report.xlsx": xlsx.render(document)},
    "json": lambda document: {"report.json": json.render(document)},
    "md": lambda document: {"report.md": markdown.render(document)},
    "tex": lambda document: {"report.tex": latex.render(document)},
    "docx": lambda document: word_file(of_report(document)),
    "figures": lambda own: figure_files(own.figures, stamp_for(own.results), warning_lines(own.results)),
    "checklist": lambda document: checklist_files(checklists(document)),
    "csv": lambda document: {},  # metrics.csv is always written
}
_OTHER_NAMES = {"markdown": "md", "latex": "tex", "word": "docx"}


def find_formats(names: Iterable[str], formats: Mapping[str, Render]) -> list[Render]:
    wanted = {_OTHER_NAMES.get(name.lower(), name.lower()) for name in names}
    if unknown := sorted(wanted.difference(formats)):
        advice = "For a PDF, print the HTML from a browser." if unknown[0] == "pdf" else nearest(unknown[0], formats)
        raise MedltError(f"Unknown --format '{unknown[0]}'. {advice}")
    return [render for name, render in formats.items() if name in wanted]
