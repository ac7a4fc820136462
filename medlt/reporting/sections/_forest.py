"""Sensitivity, specificity and AUROC in rows: a forest plot on the page and in a figure, and a table elsewhere."""

from collections.abc import Iterable
from dataclasses import replace

from medlt.metrics.intervals import Estimate
from medlt.metrics.overall import Figures
from medlt.reporting.blocks import Paragraph, Table, marked, note, stacked
from medlt.reporting.charts import Forest, ForestRow
from medlt.reporting.results import FEW_GROUPS
from medlt.reporting.wording import LABELS, NOT_COMPUTABLE, figure, out_of

PANELS = ("sensitivity", "specificity", "auroc")


def forest(rows: Iterable[tuple[str, str, Figures]], title: str, name: str, caption: str) -> Forest:
    """Each row has a heading, a label and figures."""
    drawn = []
    for heading, label, figures in rows:
        fewest = min(figures["sensitivity"].groups, figures["specificity"].groups)  # the smaller side limits an AUROC
        estimates = [figures["sensitivity"], figures["specificity"], replace(figures["auroc"], groups=fewest)]
        drawn.append(ForestRow(heading, label, estimates))
    caption += f" Lines are 95% intervals; a hollow dot rests on fewer than {FEW_GROUPS} independent cases."
    return Forest(title, [LABELS[each] for each in PANELS], drawn, FEW_GROUPS, name=name, caption=caption)


def forest_table(plot: Forest) -> Table:
    rows, above = [], None
    for heading, label, estimates in plot.rows:
        size = f"{estimates[0].n:,} / {estimates[1].n:,}"
        rows.append(["" if heading == above else heading, label, size, *map(_cell, PANELS, estimates)])
        above = heading
    dots = [[(own, own.groups < FEW_GROUPS) for own in row.estimates] for row in plot.rows]
    header = ["", "", "Positive / negative", *plot.panels]
    return Table(header, rows, text_columns=2, caption=plot.title, look="forest", drawn=dots)


def forest_note(units: str, groups: str) -> Paragraph:
    return note(
        f"“Positive / negative” counts the {units} with and without the condition. Ranges are 95% intervals. An "
        f"asterisk marks fewer than {FEW_GROUPS} {groups}: too few to judge."
    )


def _cell(name: str, found: Estimate) -> str:
    if not found.known:
        return marked("thin", NOT_COMPUTABLE if name == "auroc" else "no cases")
    value, interval = figure(name, found)
    if found.groups >= FEW_GROUPS:
        return stacked(value, interval)
    return marked("thin", f"{out_of(found) if name != 'auroc' else value}*")
