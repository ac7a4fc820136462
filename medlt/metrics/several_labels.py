"""Figures for images that can each have any number of findings."""

import numpy as np

from medlt.metrics.cases import Cases
from medlt.metrics.overall import Performance, mean_figure, score_classes

MEANS = {  # each overall figure, and the figure of a finding that it averages
    "macro_auroc": "auroc",
    "mean_average_precision": "average_precision",
    "mean_sensitivity": "sensitivity",
    "mean_specificity": "specificity",
    "macro_f1": "f1",
}


def score(cases: Cases) -> Performance:
    classes = score_classes(cases)
    return Performance(classes, {mean: mean_figure(classes, name, cases.groups) for mean, name in MEANS.items()})


def co_occurrence(cases: Cases) -> tuple[np.ndarray, np.ndarray]:
    """The cases with both findings, and their share of those with the row's for which the column's is known."""
    present, known = (cases.truths == 1).astype(float), ~np.isnan(cases.truths)
    both = present.T @ present
    return both.astype(int), both / (present.T @ known).clip(1)
