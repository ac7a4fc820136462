"""`medlt.compare`: runs side by side on the same cases, with paired intervals on their differences."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from medlt import console
from medlt.errors import MedltError, listing
from medlt.files import csv_text, write_bytes
from medlt.reporting.comparison import PairedRuns
from medlt.reporting.comparison_text import comparison_blocks, comparison_manuscript, overlaid_roc
from medlt.reporting.formats.latex import to_latex
from medlt.reporting.formats.terminal import show
from medlt.reporting.manuscript import stamp_for
from medlt.reporting.pairing import pair_per
from medlt.reporting.privacy import shareable
from medlt.reporting.results import read_results
from medlt.run.folder import Run

_ENDINGS = (".csv", ".docx", ".tex", ".pdf", ".svg", ".png")


@dataclass(frozen=True)
class Comparison:
    """`table` has a row per run, decision, class or question, and metric. Differences are from the first run."""

    table: pd.DataFrame


@console.each_warning_once()
def compare(
    *runs: str | Path,
    unit: str = "image",
    order: str | Iterable[str] | None = None,
    sensitivity: float = 0.95,
    out: str | Path | Iterable[str | Path] | None = None,
) -> Comparison:
    """Print each run against the first, per clinical question and disease. They are paired on the cases they share.

    `unit`, `order` and `sensitivity` are as for `medlt.report`. `out` names one new file or several: .csv for all the
    figures, .docx or .tex for the tables of a paper, and .pdf, .svg or .png for the overlaid ROC curves.
    """
    if len(runs) < 2:
        raise MedltError(f"Expected two runs or more to compare, found {len(runs)}.")
    paths = [Path(each) for each in ([out] if isinstance(out, str | Path) else out or ())]
    for path in paths:
        if path.exists() or path.suffix.lower() not in _ENDINGS:
            raise MedltError(f"--out {path}: expected a new file ending in one of {listing(_ENDINGS)}.")
    paired = PairedRuns(pair_per([shareable(read_results(Run.open(run))) for run in runs], unit, order), sensitivity)
    show(list(comparison_blocks(paired)))
    table = pd.DataFrame(paired.rows())
    for path in paths:
        write_bytes(path, _content(path.suffix.lower()[1:], paired, table))
        console.say(f"Wrote {path}")
    return Comparison(table)


def _content(extension: str, paired: PairedRuns, table: pd.DataFrame) -> bytes:
    if extension == "csv":
        return csv_text(table).encode()
    if extension == "tex":
        return to_latex(comparison_manuscript(paired, with_figures=False))
    from medlt.reporting.drawing import draw
    from medlt.reporting.formats.word import to_docx

    if extension == "docx":
        return to_docx(comparison_manuscript(paired))
    if not (curves := overlaid_roc(paired)).charts:
        raise MedltError("There is no ROC curve to draw: that needs cases both with and without a disease.")
    return draw(curves, [extension], stamp_for(paired.runs[0]))[extension]
