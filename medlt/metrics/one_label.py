"""Figures that make sense only when each image has exactly one label."""

from collections.abc import Sequence
from math import sqrt

import numpy as np

from medlt.metrics.cases import Cases
from medlt.metrics.curves import calibration_error
from medlt.metrics.grades import cut_figures, distance_figures
from medlt.metrics.intervals import Estimate, bounded, kish_size, proportion
from medlt.metrics.overall import Performance, mean_figure, score_classes


def score(cases: Cases, *, grades: Sequence[int] | None = None) -> Performance:
    """`grades` places the classes on an ordinal scale."""
    classes, groups = score_classes(cases), cases.groups
    overall = {
        "balanced_accuracy": mean_figure(classes, "sensitivity", groups),
        "accuracy": proportion(cases.labels == cases.predicted, groups),
        "macro_f1": mean_figure(classes, "f1", groups),
        "macro_auroc": mean_figure(classes, "auroc", groups),
        "mcc": matthews_correlation(cases),
        **({"quadratic_kappa": quadratic_kappa(cases, grades)} | distance_figures(cases, grades) if grades else {}),
        "brier": brier(cases),
        "calibration_error": calibration_error(*likeliest(cases), groups),
    }
    for index in range(1, len(grades or ())):
        classes[index] |= cut_figures(cases, index)
    return Performance(classes, overall)


def confusion_matrix(cases: Cases) -> np.ndarray:
    """True classes down, predicted across."""
    cells = np.bincount(cases.labels * cases.classes + cases.predicted, minlength=cases.classes**2)
    return cells.reshape(cases.classes, -1)


def likeliest(cases: Cases) -> tuple[np.ndarray, np.ndarray]:
    """Whether the class with the largest probability is right, and that probability."""
    return cases.probabilities.argmax(axis=1) == cases.labels, cases.probabilities.max(axis=1)


def brier(cases: Cases) -> Estimate:
    """As in scikit-learn: from 0 to 1 for two classes, and from 0 to 2 for more."""
    halves = np.square(cases.probabilities - cases.truths).sum(axis=1) / 2
    influence = np.bincount(cases.groups, halves - halves.mean()) / len(cases)
    half = bounded(float(halves.mean()), influence, kish_size(cases.groups), cases.groups)
    return half if cases.classes == 2 else half.mapped(lambda value: 2 * value, 2)


def matthews_correlation(cases: Cases) -> Estimate:
    true, called = _shares(cases)
    true_spread, called_spread = 1 - true @ true, 1 - called @ called
    if min(true_spread, called_spread) <= 0:
        return Estimate()
    scale, right = sqrt(true_spread * called_spread), cases.labels == cases.predicted
    value = (right.mean() - true @ called) / scale
    pull = (right - called[cases.labels] - true[cases.predicted]) / scale
    pull += value * (true[cases.labels] / true_spread + called[cases.predicted] / called_spread)
    return _agreement(value, pull, true_spread, cases.groups)


def quadratic_kappa(cases: Cases, grades: Sequence[int]) -> Estimate:
    true, called = _shares(cases)
    places = np.array(grades)
    costs = np.square((places[:, None] - places) / max(np.ptp(places), 1))
    incurred, by_chance = costs[cases.labels, cases.predicted], true @ costs @ called
    if by_chance <= 0:
        return Estimate()
    chance_pull = (costs @ called)[cases.labels] + (true @ costs)[cases.predicted]
    pull = (incurred.mean() * chance_pull / by_chance - incurred) / by_chance
    return _agreement(1 - incurred.mean() / by_chance, pull, by_chance, cases.groups)


def _shares(cases: Cases) -> tuple[np.ndarray, np.ndarray]:
    true, called = (np.bincount(side, minlength=cases.classes) / len(cases) for side in (cases.labels, cases.predicted))
    return true, called


def _agreement(value: float, pull: np.ndarray, chance_disagreement: float, groups: np.ndarray) -> Estimate:
    """A figure from −1 to 1, given each case's effect on it. One error costs a perfect score 1 / (n × chance)."""
    influence = np.bincount(groups, pull - pull.mean()) / len(groups)
    half = bounded(float(1 + value) / 2, influence / 2, 2 * chance_disagreement * kish_size(groups), groups)
    return half.mapped(lambda share: 2 * share - 1, 2)
