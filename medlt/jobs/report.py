"""`medlt.report`: from a finished run to the terminal table and the report's files."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pandas as pd

from medlt import console
from medlt.errors import listing
from medlt.files import write_bytes, write_csv
from medlt.reporting.analysis import Analysis
from medlt.reporting.document import Document
from medlt.reporting.formats import find_formats
from medlt.reporting.formats.terminal import show_sections
from medlt.reporting.privacy import older_page_contents, page_contents
from medlt.reporting.results import read_results
from medlt.reporting.sections.figures import metric_rows
from medlt.run.folder import Run


@dataclass(frozen=True)
class Report:
    metrics: pd.DataFrame  # as in metrics.csv
    files: list[Path]


@console.each_warning_once()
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

    metrics.csv is always written; `formats` adds any of html, xlsx, json, md, tex, docx, figures and checklist.
    `sensitivity` is the target of the operating points and conformal sets. `prevalence` maps the code of a class or
    question to its share in another clinic. `unit="group"` averages each lesion's or patient's images, and "worst"
    answers by the worst of them. `images=False` leaves out pictures, ids and paths.
    """
    wanted = find_formats([formats] if isinstance(formats, str) else formats)
    opened = Run.open(run)
    stated = {str(code): share for code, share in (prevalence or {}).items()}
    document = Document(Analysis(read_results(opened).per(unit), sensitivity, stated, images))
    show_sections(document.sections)

    contents: dict[Path, bytes] = {}
    for each in wanted:
        own = each.render(document)
        own = {f"report.{each.NAMES[0]}": own} if isinstance(own, bytes) else own
        contents |= {opened.report_folder / name: content for name, content in own.items()}
    metrics, metrics_file = pd.DataFrame(metric_rows(document.analysis)), opened.report_file("csv")
    write_csv(metrics_file, metrics)
    for path, content in contents.items():
        _set_edited_copy_aside(path)
        write_bytes(path, content)
    files = [metrics_file, *contents]
    _announce(files, opened.report_folder)
    page, command = opened.report_file("html"), shlex.join(["medlt", "report", str(opened.path), "--no-images"])
    if page in contents and images:
        console.say(f"{page.name} holds {page_contents(document.results)} For a page without them: {command}", "yellow")
    elif not images and (held := older_page_contents(page)):
        console.warn(f"An older page, {page}, still holds {held}. Delete it, or replace it: {command}")
    return Report(metrics, files)


def _set_edited_copy_aside(path: Path) -> None:
    """Authors fill in the gaps of a Word file where it lies."""
    if path.suffix != ".docx" or not path.is_file():
        return
    from medlt.reporting.word import was_edited

    if was_edited(path):
        kept = next(own for n in count(1) if not (own := path.with_stem(f"{path.stem}-edited-{n}")).exists())
        write_bytes(kept, path.read_bytes())
        console.warn(f"{path.name} had been edited. That version is kept as {kept}.")


def _announce(files: list[Path], folder: Path) -> None:
    for place in dict.fromkeys(path if path.parent == folder else path.parent for path in files):
        console.say(f"Wrote {place}")
        if older := sorted(path.name for path in place.glob("[!.]*") if path not in files):
            console.warn(f"{place} also holds files that this report did not write: {listing(older, 4)}.")
