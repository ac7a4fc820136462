"""Figures for one yes-or-no question: a disease against the rest, or a clinical grouping.

`truth` is 1 or true for a case with the condition, 0 or false for one without, and NaN where that is unknown.
"""

from dataclasses import dataclass
from math import isinf

import numpy as np

from medlt.metrics.intervals import (
    Estimate,
    bounded,
    clopper_pearson,
    count_groups,
    effective_size,
    kish_size,
    proportion,
    ratio,
)


@dataclass(frozen=True)
class Detection:
    sensitivity: Estimate
    specificity: Estimate
    ppv: Estimate
    npv: Estimate
    f1: Estimate

    @property
    def positive_likelihood_ratio(self) -> Estimate:
        return ratio(self.sensitivity, self.specificity.complement())

    @property
    def negative_likelihood_ratio(self) -> Estimate:
        return ratio(self.sensitivity.complement(), self.specificity)

    def ppv_at(self, prevalence: float) -> Estimate:
        return _after_test(prevalence, self.positive_likelihood_ratio)

    def npv_at(self, prevalence: float) -> Estimate:
        return _after_test(prevalence, self.negative_likelihood_ratio).complement()


def detection(
    truth: np.ndarray, calls: np.ndarray, groups: np.ndarray, complete: np.ndarray | None = None
) -> Detection:
    """The figures that depend on prevalence count only the cases known in `complete`, as `Cases.complete_truth`."""
    complete = truth if complete is None else complete
    sick, well, right = complete == 1, complete == 0, truth == calls
    return Detection(
        sensitivity=proportion(right, groups, truth == 1),
        specificity=proportion(right, groups, well),
        ppv=proportion(right, groups, calls & (sick | well)),
        npv=proportion(right, groups, ~calls & (sick | well)),
        f1=_f1(proportion(right, groups, sick | (calls & well))) if sick.any() else Estimate(),
    )


def auroc(truth: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> Estimate:
    """With DeLong's variance summed within groups, as Obuchowski does."""
    sick, well = truth == 1, truth == 0
    if not (sick.any() and well.any()):
        return Estimate()
    outranks = _share_below(scores[sick], scores[well])
    outranked = 1 - _share_below(scores[well], scores[sick])
    value = float(outranks.mean())
    pull = np.zeros(len(truth))
    pull[sick], pull[well] = (outranks - value) / len(outranks), (outranked - value) / len(outranked)
    # Near a perfect score, Hanley and McNeil's variance is that of a proportion of this size.
    assumed_size = 2 / (1 / kish_size(groups[sick]) + 1 / kish_size(groups[well]))
    return bounded(value, np.bincount(groups, pull), assumed_size, groups[sick | well])


def average_precision(truth: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> Estimate:
    """Never taken as more precise than a proportion of the positive cases' groups, over which it is a mean."""
    sick, well = truth == 1, truth == 0
    if not (sick.any() and well.any()):
        return Estimate()
    own = np.sort(scores[sick])
    hits, false_alarms = (len(side) - side.searchsorted(own) for side in (own, np.sort(scores[well])))
    precision = hits / (hits + false_alarms)
    value, place = float(precision.mean()), own.searchsorted(scores, "right")
    # A case counts in the precision at each positive case that it reaches: a hit raises it, a false alarm lowers it.
    raises, lowers = (np.r_[0, np.cumsum(side / (hits + false_alarms))][place] for side in (1 - precision, precision))
    pull = sick * (precision[place - 1] - value + raises) - well * lowers
    influence, size = np.bincount(groups, pull) / len(own), kish_size(groups[sick])
    limits = clopper_pearson(value, min(size, effective_size(value, influence, size)))
    return Estimate(value, *limits, len(own), count_groups(groups[sick]), influence, size)


def _f1(overlap: Estimate) -> Estimate:
    """F1 is a rising function of a true proportion, TP / (TP + FP + FN), and takes its interval from there."""
    return overlap.mapped(lambda share: 2 * share / (1 + share), 2 / (1 + overlap.value) ** 2)


def _share_below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each score, the share of `others` below it. A tie counts half."""
    others = np.sort(others)
    return (np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")) / (2 * len(others))


def _after_test(prevalence: float, likelihood_ratio: Estimate) -> Estimate:
    """The probability of disease, by Bayes' rule."""
    odds = prevalence / (1 - prevalence)
    return likelihood_ratio.mapped(lambda factor: 1.0 if isinf(factor) else odds * factor / (1 + odds * factor))
