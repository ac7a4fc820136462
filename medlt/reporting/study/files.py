"""A study in each `--format`."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from medlt.reporting.blocks import Block, Box, Heading, Paragraph, Table, strong
from medlt.reporting.charts import Figure
from medlt.reporting.checklist import filled_checklists
from medlt.reporting.document import Document
from medlt.reporting.formats import html, latex, markdown, xlsx
from medlt.reporting.formats.files import Files, checklist_files, figure_files, word_file
from medlt.reporting.manuscript import Manuscript, Numbered
from medlt.reporting.sections import Row
from medlt.reporting.sections.mistakes import Mistakes
from medlt.reporting.study.document import Study
from medlt.reporting.study.facts import study_facts


class _PageSection(NamedTuple):
    name: str
    title: str


def study_page(study: Study) -> bytes:
    """The manuscript, with its figures as SVG."""
    from medlt.reporting.drawing import draw

    paper, blocks = study.manuscript, list[Block]([Heading(study.title, look="title")])
    contents = {_PageSection("summary", ""): blocks}
    for part in paper.parts:
        if isinstance(part, Heading) and part.look == "section":
            blocks = contents.setdefault(_PageSection(re.sub(r"\W", "-", part.text.lower()), part.text), [])
        elif not isinstance(part, Numbered):
            blocks.append(part)
        else:
            caption = Paragraph(f"{strong(f'{part.kind} {part.number}.')} {part.caption}", look="caption")
            if isinstance(part.content, Table):
                blocks += [caption, part.content]
            else:
                drawing = draw(part.content, ["svg"], paper.stamp)["svg"].decode()
                blocks.append(Box([caption], look="drawing", drawn=drawing[drawing.index("<svg") :]))
    for number, run in enumerate(study.runs, 1):
        if run.analysis.images and run.results.mistakes:
            contents[_PageSection(f"mistakes-{number}", f"Mistakes: {run.label}")] = [*Mistakes(run.analysis).blocks()]
    return html.page(study.runs[0].results, contents)


def _without_figures(paper: Manuscript) -> Manuscript:
    return replace(
        paper, parts=[own for own in paper.parts if not (isinstance(own, Numbered) and own.kind == "Figure")]
    )


def _data(study: Study) -> dict[str, list[Row]]:
    tables: dict[str, list[Row]] = defaultdict(list)
    for run in study.runs:
        for name, rows in Document(run.analysis).data.items():
            tables[name] += [{"cohort": run.label} | row for row in rows]
    return tables


def _json(study: Study) -> Files:
    about = {"format_version": 1, "warnings": study.warnings, "methods": study.methods, "citations": study.citations}
    return {"report.json": json.dumps(about | _data(study), indent=1, allow_nan=False).encode() + b"\n"}


def _spreadsheet(study: Study) -> Files:
    summary = [[study.title], *xlsx.rows_of(study.manuscript.text)]
    return {"report.xlsx": xlsx.workbook(summary, 0, _data(study), {})}


def _figures(study: Study) -> Files:
    figures = [own.content for own in study.manuscript.numbered if isinstance(own.content, Figure)]
    return figure_files(figures, study.manuscript.stamp, study.warnings)


STUDY_FORMATS: dict[str, Callable[[Study], Files]] = {
    "html": lambda study: {"report.html": study_page(study)},
    "xlsx": _spreadsheet,
    "json": _json,
    "md": lambda study: {"report.md": markdown.to_markdown(study.manuscript)},
    "tex": lambda study: {"report.tex": latex.to_latex(_without_figures(study.manuscript))},
    "docx": lambda study: word_file(study.manuscript),
    "figures": _figures,
    "checklist": lambda study: checklist_files(
        filled_checklists(study.title, study.warnings, study_facts(study), True)
    ),
    "csv": lambda study: {},
}
