"""`medlt report`."""

from pathlib import Path
from typing import Annotated

import typer

from medlt.errors import MedltError

_RUNS = "A run folder. For a study's one report: a training run, and the runs that evaluate and calibrate its model."
_UNITS = (
    "Give figures per image; per lesion or patient, averaging its images (group); or by its worst image, such as the "
    "worse eye (worst)."
)
_FORMATS = "html, xlsx, json, md, tex, docx, figures or checklist. Repeat it for several."
Unit = Annotated[str, typer.Option(metavar="image|group|worst", help=_UNITS)]
_ORDER = "For --unit: the classes from mildest to worst, where the run has no grades."
Order = Annotated[str | None, typer.Option(metavar="CODE,CODE,...", help=_ORDER)]
_RULES = "The decision rule: balanced, accuracy or, for grades, ordinal or expected."
Rule = Annotated[str | None, typer.Option(help=_RULES, show_default="the run's own")]


def report(
    runs: Annotated[list[Path] | None, typer.Argument(help=_RUNS, show_default="the latest under runs/")] = None,
    formats: Annotated[list[str] | None, typer.Option("--format", help=_FORMATS, show_default="html")] = None,
    sensitivity: Annotated[float, typer.Option(help="The target for operating points and conformal sets.")] = 0.95,
    prevalence: Annotated[
        list[str] | None,
        typer.Option(metavar="CODE=P", help="How common a disease or question is in your clinic, such as MEL=0.02."),
    ] = None,
    unit: Unit = "image",
    order: Order = None,
    rule: Rule = None,
    images: Annotated[bool, typer.Option(help="Add pictures of mistakes, ids and paths to the HTML page.")] = False,
) -> None:
    """Report how well each disease is caught."""
    stated = _parse_prevalence(prevalence or [])

    import medlt

    medlt.report(
        *(runs or []),
        formats=formats or ["html"],
        sensitivity=sensitivity,
        prevalence=stated,
        unit=unit,
        order=order,
        rule=rule,
        images=images,
    )


def _parse_prevalence(pairs: list[str]) -> dict[str, float]:
    stated: dict[str, float] = {}
    for pair in pairs:
        code, _, text = (part.strip() for part in pair.rpartition("="))
        if code in stated:
            raise MedltError(f"--prevalence: expected one value for {code}, found two.")
        try:
            stated[code] = float(text)
        except ValueError:
            code = ""
        if not code:
            raise MedltError(f"--prevalence: expected CODE=P, such as MEL=0.02, found '{pair}'.")
    return stated
