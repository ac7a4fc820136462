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
from medlt.reporting.formats.files import find_formats
from medlt.reporting.formats.terminal import show_sections
from medlt.reporting.privacy import page_contents, shareable
from medlt.reporting.results import read_results
from medlt.reporting.sections.figures import metric_rows
from medlt.run.folder import Run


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
    *,
    formats: str | Iterable[str] = ("html",),
    sensitivity: float = 0.95,
    prevalence: Mapping[str, float] | None = None,
    unit: str = "image",
    order: str | Iterable[str] | None = None,
    rule: str | None = None,
    images: bool = False,
) -> Report:
    """Print the per-disease table of `run` (by default the latest), and write its report folder.

    metrics.csv is always written; `formats` adds any of html, xlsx, json, md, tex, docx, figures and checklist.
    `sensitivity` is the target of the operating points and conformal sets. `prevalence` maps the code of a class or
    question to its share in another clinic. `unit="group"` averages each lesion's or patient's images, and "worst"
    answers by the worst of them; `order` lists the classes from mildest to worst, where the run does not know that.
    `rule` answers by another decision rule than the run's.
    `images=True` adds pictures of mistakes, ids and paths to the HTML page.
    """
    wanted = find_formats([formats] if isinstance(formats, str) else formats)
    opened = Run.open(run)
    stated = {str(code): share for code, share in (prevalence or {}).items()}
    document = Document(
        Analysis(shareable(read_results(opened).by_rule(rule)).per(unit, order), sensitivity, stated, images)
    )
    show_sections(document.sections)

    metrics = pd.DataFrame(metric_rows(document.analysis))
    contents = {opened.report_file("csv").name: csv_text(metrics).encode()}
    for render in wanted:
        contents |= render(document)
    files = write_report(opened.report_folder, contents, images)
    if images and "report.html" in contents:
        console.say(f"report.html {page_contents(document.results)}", "yellow")
    return Report(metrics, files, partial(html.render, document))
