"""`medlt.compare`: runs side by side on the same cases, with paired intervals on their differences."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from medlt import console
from medlt.errors import MedltError
from medlt.files import write_csv
from medlt.reporting.comparison import comparison_blocks, comparison_rows, score_decisions
from medlt.reporting.formats.terminal import show
from medlt.reporting.pairing import pair
from medlt.reporting.results import read_results
from medlt.run.folder import Run


@dataclass(frozen=True)
class Comparison:
    """`table` has a row per run, decision, class and metric. Differences are from the first run."""

    table: pd.DataFrame


def compare(*runs: str | Path, unit: str = "image", out: str | Path | None = None) -> Comparison:
    """Print each run against the first, per disease. The runs must have scored the same cases.

    `unit="group"` pools each lesion's or patient's images. `out` names a new CSV file for all the figures.
    """
    if len(runs) < 2:
        raise MedltError(f"Expected two runs or more to compare, found {len(runs)}.")
    if out is not None and (Path(out).exists() or Path(out).suffix.lower() != ".csv"):
        raise MedltError(f"--out {out}: expected a new file ending in .csv.")
    paired = [results.per(unit) for results in pair([read_results(Run.open(run)) for run in runs])]
    scores = score_decisions(paired)
    show(comparison_blocks(paired, scores))
    table = pd.DataFrame(comparison_rows(paired, scores))
    if out is not None:
        write_csv(Path(out), table)
        console.say(f"Wrote {out}")
    return Comparison(table)
