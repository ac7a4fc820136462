"""`medlt.report`: from a finished run to the terminal table and the report's files."""

from pathlib import Path

from medlt import console
from medlt.files import write_csv
from medlt.metrics.overall import score
from medlt.reporting.results import read_results
from medlt.reporting.tables import metrics_table
from medlt.reporting.terminal import show_scores
from medlt.run import Run


def report(run: str | Path | None = None, *, unit: str = "image", **later: object) -> None:
    results = read_results(Run.open(run)).per(unit)
    scores = score(results.cases, ordinal=results.info.card.ordinal)
    show_scores(results, scores)
    path = results.run.report_file("csv")
    write_csv(path, metrics_table(results, dict(zip(results.codes, scores.classes, strict=True)), scores.overall))
    console.say(f"Wrote {path}")
