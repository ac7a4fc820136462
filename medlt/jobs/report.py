"""`medlt.report`: from a finished run to the terminal table and the report's files."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from medlt import console
from medlt.errors import MedltError, nearest
from medlt.files import write_bytes, write_csv
from medlt.reporting import exports
from medlt.reporting.analysis import Analysis, analyse
from medlt.reporting.formats.terminal import show_analysis
from medlt.reporting.page import to_html
from medlt.reporting.records import all_metrics
from medlt.reporting.results import read_results
from medlt.run.folder import Run

_FORMATS = ("html", "xlsx", "json", "md", "tex", "csv")
_ALIASES = {"markdown": "md", "latex": "tex"}


@dataclass(frozen=True)
class Report:
    metrics: pd.DataFrame  # as in metrics.csv
    files: list[Path]


def report(
    run: str | Path | None = None,
    *,
    formats: str | Iterable[str] = ("html",),
    sensitivity: float = 0.95,
    prevalence: Mapping[str, float] | None = None,
    unit: str = "image",
    images: bool = True,
) -> Report:
    """Print the per-disease table of `run` (by default the latest), and write its report folder.

    metrics.csv is always written; `formats` adds any of html, xlsx, json, md and tex. `sensitivity` is the target of
    the operating points and conformal sets. `prevalence` maps the code of a class or question to its share in another
    clinic. `unit="group"` pools each lesion's or patient's images. `images=False` leaves out pictures, ids and paths.
    """
    wanted = _extensions([formats] if isinstance(formats, str) else formats)
    opened = Run.open(run)
    analysis = analyse(read_results(opened).per(unit), sensitivity, prevalence or {})
    show_analysis(analysis)

    renderers: dict[str, Callable[[Analysis], bytes]] = {
        "html": partial(to_html, images=images),
        "xlsx": exports.to_xlsx,
        "json": exports.to_json,
        "md": exports.to_markdown,
        "tex": exports.to_latex,
    }
    contents = {opened.report_file(name): render(analysis) for name, render in renderers.items() if name in wanted}
    metrics, metrics_file = all_metrics(analysis), opened.report_file("csv")
    write_csv(metrics_file, metrics)
    for path, content in contents.items():
        write_bytes(path, content)
    files = [metrics_file, *contents]
    for path in files:
        console.say(f"Wrote {path}")
    return Report(metrics, files)


def _extensions(formats: Iterable[str]) -> set[str]:
    wanted = {_ALIASES.get(name.lower(), name.lower()) for name in formats}
    if unknown := sorted(wanted - set(_FORMATS)):
        advice = "For a PDF, print the HTML from a browser." if unknown[0] == "pdf" else nearest(unknown[0], _FORMATS)
        raise MedltError(f"Unknown --format '{unknown[0]}'. {advice}")
    return wanted
