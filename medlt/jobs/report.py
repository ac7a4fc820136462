"""`medlt.report`: from a finished run to the terminal table and the report's files."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd

from medlt import console
from medlt.files import csv_text
from medlt.reporting.analysis import Analysis
from medlt.reporting.document import Document
from medlt.reporting.folder import write_report
from medlt.reporting.formats import html
from medlt.reporting.formats.files import FORMATS, Files, find_formats
from medlt.reporting.formats.terminal import show, show_sections
from medlt.reporting.privacy import page_contents, shareable
from medlt.reporting.results import read_results
from medlt.reporting.sections.figures import metric_rows
from medlt.reporting.study.document import Study
from medlt.reporting.study.files import STUDY_FORMATS, study_page
from medlt.reporting.study.lineage import study_runs
from medlt.run.folder import Run

_Rendered = tuple[pd.DataFrame, Files, Callable[[], bytes]]  # the metrics, the other files, and the page on demand


@dataclass(frozen=True)
class Report:
    metrics: pd.DataFrame  # as in metrics.csv
    files: list[Path]
    _page: Callable[[], bytes] = field(repr=False, compare=False)  # drawn only if it is shown

    def _repr_html_(self) -> str:
        """Jupyter shows this in place of the object."""
        return html.framed(self._page())


@console.each_warning_once()
def report(
    run: str | Path | None = None,
    *more: str | Path,
    formats: str | Iterable[str] = ("html",),
    sensitivity: float = 0.95,
    prevalence: Mapping[str, float] | None = None,
    unit: str = "image",
    order: str | Iterable[str] | None = None,
    rule: str | None = None,
    images: bool = False,
) -> Report:
    """Print the per-disease table of `run` (by default the latest), and write its report folder.

    Several runs make one study: a training run, and those that evaluated and calibrated its model. Its files go into
    `report/study/` of the first, and its metrics have a `cohort` column.
    metrics.csv is always written; `formats` adds any of html, xlsx, json, md, tex, docx, figures and checklist.
    `sensitivity` is the target of the operating points and conformal sets. `prevalence` maps the code of a class or
    question to its share in another clinic. `unit="group"` averages each lesion's or patient's images, and "worst"
    answers by the worst of them; `order` lists the classes from mildest to worst, where the run does not know that.
    `rule` answers by another decision rule than the run's.
    `images=True` adds pictures of mistakes, ids and paths to the HTML page.
    """
    names, opened = [formats] if isinstance(formats, str) else formats, [Run.open(own) for own in (run, *more)]
    stated = {str(code): share for code, share in (prevalence or {}).items()}
    results = (shareable(read_results(own).by_rule(rule)).per(unit, order) for own in opened)
    analyses = [Analysis(own, sensitivity, stated, images) for own in results]
    metrics, contents, page = _of_study(analyses, names) if more else _of_run(analyses[0], names)
    contents = {opened[0].report_file("csv").name: csv_text(metrics).encode()} | contents
    placed = {f"study/{name}" if more else name: content for name, content in contents.items()}
    files = write_report(opened[0].report_folder, placed, images)
    if images and "report.html" in contents:
        console.say(f"report.html {page_contents(*(own.results for own in analyses))}", "yellow")
    return Report(metrics, files, page)


def _of_run(analysis: Analysis, formats: Iterable[str]) -> _Rendered:
    wanted, document = find_formats(formats, FORMATS), Document(analysis)
    show_sections(document.sections)
    contents = {name: content for render in wanted for name, content in render(document).items()}
    return pd.DataFrame(metric_rows(analysis)), contents, partial(html.render, document)


def _of_study(analyses: list[Analysis], formats: Iterable[str]) -> _Rendered:
    wanted, study = find_formats(formats, STUDY_FORMATS), Study(study_runs(analyses))
    show(study.brief())
    contents = {name: content for render in wanted for name, content in render(study).items()}
    rows = (row | {"cohort": run.label} for run in study.runs for row in metric_rows(run.analysis))
    return pd.DataFrame(rows), contents, partial(study_page, study)
