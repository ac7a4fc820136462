"""The HTML report: one file, with no scripts and nothing to fetch."""

from base64 import b64encode
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from medlt.console import printable
from medlt.metrics.conformal import groups_needed
from medlt.metrics.long_tail import BANDS
from medlt.metrics.subgroups import widest_gap
from medlt.reporting import charts, narrative, wording
from medlt.reporting.analysis import Analysis
from medlt.reporting.results import FEW_GROUPS, Results
from medlt.reporting.tables import footnotes

_ROWS_ON_FIRST_PAGE = 8
_LINES_ON_A_PAGE = 64
_FILTERS = ("counted", "decimal", "factor", "fine_percent", "inline", "level", "of_100", "limits_of_100", "percent")


def to_html(analysis: Analysis, *, images: bool) -> bytes:
    results = analysis.results
    history = results.run.read_history()
    kept_epochs = {model.fold or 0: model.epoch for model in results.info.models}
    return render(
        "report.html",
        analysis=analysis,
        results=results,
        images=images,
        needed=groups_needed(analysis.sensitivity),
        first_page=_first_page_classes(analysis),
        summary_zoom=min(_LINES_ON_A_PAGE / _summary_lines(analysis), 1) ** 0.7,  # smaller type also wraps less
        mistaken_for=_mistaken_for(analysis.scores.confusion),
        class_images=np.bincount(results.cases.labels, results.cases.images, len(results.codes)).astype(int),
        gap=widest_gap(analysis.subgroups, FEW_GROUPS),
        footnotes=footnotes(results, analysis.scores),
        mistakes=results.run.read_mistakes() if images else [],
        training=charts.training_charts(history, kept_epochs) if len(history) else [],
        class_counts=_counts(results.split, "label").reindex(results.codes, fill_value=0),
        **(_protocol_figures(results) if results.protocol else {}),
    )


def render(template: str, **values: Any) -> bytes:
    environment = Environment(
        loader=PackageLoader("medlt.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
    )
    environment.filters |= {name: getattr(wording, name) for name in (*_FILTERS, "plural")}
    environment.filters |= {"thousands": "{:,}".format, "base64": lambda content: b64encode(content).decode()}
    environment.globals |= {"charts": charts, "narrative": narrative, "wording": wording, "zip": zip}
    return environment.get_template(template).render(few_groups=FEW_GROUPS, **values).encode()


def _first_page_classes(analysis: Analysis) -> list[int]:
    """All classes in their own order or, when they would not fit, those that are found least often."""
    sensitivities = [figures["sensitivity"].value for figures in analysis.scores.classes]
    if len(sensitivities) <= _ROWS_ON_FIRST_PAGE:
        return list(range(len(sensitivities)))
    return np.argsort(sensitivities, kind="stable")[:_ROWS_ON_FIRST_PAGE].tolist()


def _summary_lines(analysis: Analysis) -> float:
    """A generous guess at the summary's printed height. CSS cannot shrink to fit, and the page has no scripts."""
    names, mistaken_for = analysis.results.names, _mistaken_for(analysis.scores.confusion)
    lines = 20.0 + sum(1.2 * ceil((len(warning.message) + 10) / 100) for warning in analysis.results.warnings)
    for index in _first_page_classes(analysis):
        others = sum(len(names[other]) + 4 for other in mistaken_for[index][0][:2])
        lines += 1.7 + max(ceil(len(names[index]) / 18) + 1, ceil((others + 22) / 24))
    stated = sum(bool(condition.stated_prevalence) for condition in analysis.conditions)
    return lines + max(14, 7 + 4 * min(stated, 3)) * (1.5 if analysis.questions[1:] else 1)


def _mistaken_for(confusion: np.ndarray) -> list[tuple[list[int], float]]:
    """For each class: the wrong answers that tie for most frequent, and the share of its cases that each takes."""
    wrong = confusion * (1 - np.eye(len(confusion), dtype=int))
    return [
        (np.flatnonzero(row == row.max()).tolist(), row.max() / total) if row.any() else ([], 0.0)
        for row, total in zip(wrong, confusion.sum(axis=1), strict=True)
    ]


def _counts(split: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Images in each part; with folds, of the first."""
    rows = split[split["fold"] == split["fold"].min()]
    counts = rows.groupby([*columns, "split"]).size().unstack(fill_value=0)
    return counts[[part for part in narrative.PARTS if part in counts]]


def _protocol_figures(results: Results) -> dict[str, Any]:
    split, features = results.split, results.run.read_feature_map()
    by_class = {}
    if features is not None:
        features["attribute"] = features["id"].map(split.drop_duplicates("id").set_index("id")["attribute"]).fillna("")
        by_class = {label: charts.feature_charts(rows) for label, rows in features.groupby("label")}
    cells = _counts(split, "label", "attribute_band", "attribute")
    return {
        "band_counts": _counts(split, "attribute_band").reindex(list(BANDS), fill_value=0),
        "cell_counts": cells.sort_values(cells.columns[0], ascending=False, kind="stable"),
        "feature_charts": by_class,
    }
