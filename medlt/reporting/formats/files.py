"""The files of each `--format`. Word and matplotlib are slow to import, so only their formats load them."""

from collections.abc import Callable, Iterable

from medlt.errors import MedltError, nearest
from medlt.files import csv_text
from medlt.reporting.blocks import plain
from medlt.reporting.cautions import warning_lines
from medlt.reporting.checklist import checklists
from medlt.reporting.document import Document
from medlt.reporting.formats import html, json, latex, markdown, xlsx
from medlt.reporting.manuscript import of_report, stamp_for

Files = dict[str, bytes]  # by their paths in the report's folder


def _word(document: Document) -> Files:
    from medlt.reporting.formats.word import to_docx

    return {"report.docx": to_docx(of_report(document))}


def _checklist(document: Document) -> Files:
    from medlt.reporting.formats.word import to_docx

    manuscript = checklists(document)
    return {"checklist.docx": to_docx(manuscript), "checklist.md": markdown.to_markdown(manuscript)}


def _figures(document: Document) -> Files:
    """Each as PDF, SVG and PNG, with its points as CSV."""
    from medlt.reporting.drawing import draw

    files: Files = {}
    stamp = stamp_for(document.results)
    for figure in document.figures:
        points = figure.points().assign(note=stamp) if stamp else figure.points()
        own = draw(figure, ["pdf", "svg", "png"], stamp) | {"csv": csv_text(points).encode()}
        files |= {f"figures/{figure.name}.{extension}": content for extension, content in own.items()}
    captions = [*warning_lines(document.results), *(f"{each.name}: {each.caption}" for each in document.figures)]
    return files | {"figures/captions.txt": ("\n\n".join(map(plain, captions)) + "\n").encode()}


_FORMATS: dict[str, Callable[[Document], Files]] = {
    "html": lambda document: {"report.html": html.render(document)},
    "xlsx": lambda document: {"report.xlsx": xlsx.render(document)},
    "json": lambda document: {"report.json": json.render(document)},
    "md": lambda document: {"report.md": markdown.render(document)},
    "tex": lambda document: {"report.tex": latex.render(document)},
    "docx": _word,
    "figures": _figures,
    "checklist": _checklist,
    "csv": lambda document: {},  # metrics.csv is always written
}
_OTHER_NAMES = {"markdown": "md", "latex": "tex", "word": "docx"}


def find_formats(names: Iterable[str]) -> list[Callable[[Document], Files]]:
    wanted = {_OTHER_NAMES.get(name.lower(), name.lower()) for name in names}
    if unknown := sorted(wanted.difference(_FORMATS)):
        advice = "For a PDF, print the HTML from a browser." if unknown[0] == "pdf" else nearest(unknown[0], _FORMATS)
        raise MedltError(f"Unknown --format '{unknown[0]}'. {advice}")
    return [render for name, render in _FORMATS.items() if name in wanted]
