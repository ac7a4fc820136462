"""The tables that every run has: the per-disease and overall figures as text, and metrics.csv."""

from collections.abc import Mapping

import pandas as pd

from medlt.metrics.intervals import Estimate
from medlt.metrics.overall import Figures, Scores
from medlt.reporting.results import FEW_GROUPS, Results
from medlt.reporting.wording import HEADLINE_FIGURES, LABELS, MAIN_FIGURES, NOT_COMPUTABLE, figure, inline, plural


def main_table(results: Results, scores: Scores) -> list[list[str]]:
    """A header, then a row per disease. An asterisk marks too few cases."""
    has_groups = results.info.has_groups
    counts = ["Images", plural(results.group_noun).capitalize()][: 1 + has_groups]
    rows = [["Disease", *counts, *(LABELS[name] for name in MAIN_FIGURES)]]
    for index, (code, name, figures) in enumerate(zip(results.codes, results.names, scores.classes, strict=True)):
        images, groups = results.cases.images[results.cases.labels == index].sum(), figures["sensitivity"].groups
        title = (name if name == code else f"{name} ({code})") + " *" * (groups < FEW_GROUPS)
        counts = [f"{images:,}", f"{groups:,}"][: 1 + has_groups]
        rows.append([title, *counts, *(inline(figure(metric, figures[metric])) for metric in MAIN_FIGURES)])
    return rows


def headline_table(scores: Scores) -> list[list[str]]:
    names = [name for name in HEADLINE_FIGURES if name in scores.overall]
    return [[LABELS[name], inline(figure(name, scores.overall[name]))] for name in names]


def footnotes(results: Results, scores: Scores) -> list[str]:
    """Those that the main table needs."""
    notes = []
    if any(figures["sensitivity"].groups < FEW_GROUPS for figures in scores.classes):
        notes.append(f"* Fewer than {FEW_GROUPS} {plural(results.group_noun)}: too few to judge.")
    if not all(figures[name].known for figures in scores.classes for name in MAIN_FIGURES):
        notes.append(f"{NOT_COMPUTABLE}: cannot be computed from these cases, and left out of the overall means.")
    return notes


def metrics_table(results: Results, classes: Mapping[str, Figures], overall: Figures) -> pd.DataFrame:
    """`class, metric, value, low, high, n`. No metric of a class shares its name with an overall one."""
    marks = {
        "synthetic_data": results.info.card.synthetic,
        "validation_figures": not results.tested,
        "per_group_figures": results.unit == "group",
    }
    overall = overall | {name: Estimate(1, 1, 1, len(results.cases)) for name, applies in marks.items() if applies}
    rows = [
        (code, metric, estimate.value, estimate.low, estimate.high, estimate.n)
        for code, figures in [*classes.items(), ("overall", overall)]
        for metric, estimate in figures.items()
    ]
    return pd.DataFrame(rows, columns=["class", "metric", "value", "low", "high", "n"])
