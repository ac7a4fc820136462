"""The figures of every class, and those of the model as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from medlt.metrics.cases import Cases
from medlt.metrics.curves import calibration_error
from medlt.metrics.detection import auroc, average_precision, detection
from medlt.metrics.intervals import Estimate, bounded, kish_size, mean_over_classes, proportion

Figures = dict[str, Estimate]  # by the names in metrics.csv


@dataclass(frozen=True)
class Scores:
    classes: list[Figures]
    overall: Figures
    confusion: np.ndarray  # true classes down, predicted across


def score(cases: Cases, *, grades: Sequence[int] | None = None) -> Scores:
    """Means over classes leave out a class with no cases. `grades` places the classes on an ordinal scale."""
    classes = [_class_figures(cases, index) for index in range(cases.classes)]
    confusion = np.zeros((cases.classes, cases.classes), int)
    np.add.at(confusion, (cases.labels, cases.predicted), 1)

    def macro(name: str) -> Estimate:
        return mean_over_classes([figures[name] for figures in classes], cases.groups)

    overall = {
        "balanced_accuracy": balanced_accuracy([figures["sensitivity"] for figures in classes], cases.groups),
        "accuracy": proportion(cases.labels == cases.predicted, cases.groups),
        "macro_f1": macro("f1"),
        "macro_auroc": macro("auroc"),
        "mcc": matthews_correlation(cases),
        **({"quadratic_kappa": quadratic_kappa(cases, grades)} if grades else {}),
        "brier": brier(cases),
        "calibration_error": calibration_error(cases),
    }
    return Scores(classes, overall, confusion)


def _class_figures(cases: Cases, index: int) -> Figures:
    truth, scores = cases.labels == index, cases.probabilities[:, index]
    return vars(detection(truth, cases.predicted == index, cases.groups)) | {
        "auroc": auroc(truth, scores, cases.groups),
        "average_precision": average_precision(truth, scores, cases.groups),
    }


def balanced_accuracy(sensitivities: list[Estimate], groups: np.ndarray) -> Estimate:
    known = [estimate for estimate in sensitivities if estimate.known]
    mean = mean_over_classes(known, groups)
    if not known or min(estimate.groups for estimate in known) > 2:
        return mean
    # One or two groups cannot show a class's spread, so the mean is held to the precision of a plain proportion.
    plain = bounded(mean.value, np.sqrt([mean.value * (1 - mean.value) / mean.assumed_size]), mean.assumed_size, groups)
    return replace(mean, low=min(mean.low, plain.low), high=max(mean.high, plain.high))


def brier(cases: Cases) -> Estimate:
    """As in scikit-learn: from 0 to 1 for two classes, and from 0 to 2 for more."""
    errors = cases.probabilities.copy()
    errors[np.arange(len(cases)), cases.labels] -= 1
    halves = np.square(errors).sum(axis=1) / 2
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
