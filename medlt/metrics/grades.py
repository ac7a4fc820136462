"""Figures for classes that are grades of one scale, from the mildest to the worst."""

from collections.abc import Sequence

import numpy as np

from medlt.metrics.cases import Cases
from medlt.metrics.detection import auroc, detection
from medlt.metrics.intervals import bounded, kish_size, proportion
from medlt.metrics.overall import Figures

CUT = "or_worse_"  # begins the name of a figure for "this grade or worse"
CUT_FIGURES = ("sensitivity", "specificity", "ppv", "npv", "auroc")
MEAN_ERROR = "mean_absolute_error"


def distance_figures(cases: Cases, grades: Sequence[int]) -> Figures:
    """The mean error is in grades. Its interval is that of a share of the scale's length."""
    places, groups = np.array(grades), cases.groups
    errors, length = np.abs(places[cases.labels] - places[cases.predicted]), max(int(np.ptp(places)), 1)
    influence = np.bincount(groups, errors - errors.mean()) / (len(cases) * length)
    share = bounded(float(errors.mean()) / length, influence, kish_size(groups), groups)
    return {
        MEAN_ERROR: share.mapped(lambda value: length * value, length),
        "within_one_grade": proportion(errors <= 1, groups),
    }


def cut_figures(cases: Cases, index: int) -> Figures:
    """For the grade at `index` and all worse ones, against the milder."""
    truth, risks = cases.labels >= index, cases.probabilities[:, index:].sum(axis=1)
    found = vars(detection(truth, cases.predicted >= index, cases.groups)) | {
        "auroc": auroc(truth, risks, cases.groups)
    }
    return {CUT + name: found[name] for name in CUT_FIGURES}
