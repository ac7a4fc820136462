"""Figures that set a study's cohorts side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from medlt.reporting.analysis import Condition
from medlt.reporting.charts import Figure, Panels
from medlt.reporting.sections._forest import forest
from medlt.reporting.sections.calibration import MOST_IN_A_FIGURE
from medlt.reporting.sections.curves import DECISION_CAPTION, Curves, decision_chart, roc_chart
from medlt.reporting.study.lineage import StudyRun

_MOST_IN_THE_FOREST = 8


def accuracy(runs: Sequence[StudyRun]) -> Iterator[Figure]:
    drawn, lacking = _drawn(runs, _MOST_IN_THE_FOREST)
    if rows := [(each.name, run.label, run.condition(each).figures) for each in drawn for run in runs]:
        yield forest(rows, "", "sensitivity", f"Diagnostic accuracy of the predicted label, by cohort.{lacking}")
    drawn, lacking = _drawn(runs, MOST_IN_A_FIGURE)
    if charts := [replace(roc_chart({r.label: own for r, own in _measured(runs, c)}), title=c.name) for c in drawn]:
        yield Panels(
            charts,
            name="roc",
            caption=f"ROC curves by cohort, with AUROC and its 95% interval. {Curves(runs[0].analysis).marks}{lacking}",
        )


def decision_curves(runs: Sequence[StudyRun]) -> Iterator[Figure]:
    (drawn, lacking), charts = _drawn(runs, MOST_IN_A_FIGURE), []
    for each in drawn:
        curves = {run.label: Curves(run.analysis).benefit(own) for run, own in _measured(runs, each)}
        charts.append(decision_chart(curves, each.name))
    if charts:
        yield Panels(charts, name="decision_curves", caption=DECISION_CAPTION + lacking)


def _drawn(runs: Sequence[StudyRun], most: int) -> tuple[list[Condition], str]:
    """The first run's conditions that get a panel, and a sentence on the others."""
    first = runs[0]
    wanted = list(dict.fromkeys(first.condition(each) for run in runs for each in run.analysis.featured))[:most]
    drawn = [each for each in first.analysis.conditions if each in wanted]
    text = Curves(first.analysis).not_drawn(drawn)
    if any(len(_measured(runs, each)) < len(runs) for each in drawn):
        text += " A cohort has no curve where it lacks positive or negative cases."
    return drawn, text


def _measured(runs: Sequence[StudyRun], condition: Condition) -> list[tuple[StudyRun, Condition]]:
    return [(run, own) for run in runs if (own := run.condition(condition)).auroc.known]
