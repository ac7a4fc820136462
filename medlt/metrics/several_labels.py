"""Figures for images that can each have any number of findings."""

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
