"""ROC, precision-recall, reliability and decision curves, from the cases whose truth is known."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from medlt.metrics.calibration import log_odds
from medlt.metrics.intervals import Estimate, count_groups, proportion, student

_BINS = 10
_POINTS = 150  # enough to draw a curve, however many cases there are
_RISK_THRESHOLDS = np.arange(1, 51) / 100


class Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray


class Bin(NamedTuple):
    stated: float  # the mean probability
    observed: Estimate


@dataclass(frozen=True)
class DecisionCurve:
    """Net benefit, in true positives per case, of acting when the risk reaches each threshold."""

    prevalence: float
    thresholds: np.ndarray
    model: np.ndarray
    act_on_all: np.ndarray


def roc(truth: np.ndarray, scores: np.ndarray) -> Curve:
    hits, false_alarms = _counts_by_threshold(truth, scores)
    return _thinned(np.r_[0, false_alarms / false_alarms[-1]], np.r_[0, hits / hits[-1]])


def precision_recall(truth: np.ndarray, scores: np.ndarray) -> Curve:
    hits, false_alarms = _counts_by_threshold(truth, scores)
    return _thinned(hits / hits[-1], hits / (hits + false_alarms))


def reliability(truth: np.ndarray, scores: np.ndarray, groups: np.ndarray, jointly: bool = False) -> list[Bin]:
    """Bins of equal width; empty ones are left out. `jointly` gives intervals that hold for all bins at once."""
    bins = np.searchsorted(np.linspace(0, 1, _BINS + 1)[1:-1], scores)
    members = [bins == index for index in np.unique(bins)]
    one_of = len(members) if jointly else 1
    return [Bin(float(scores[inside].mean()), proportion(truth, groups, inside, one_of)) for inside in members]


def calibration_error(truth: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> Estimate:
    """The mean gap between a probability and how often it comes true.

    The limits are the least and the most that the gap could be with every bin anywhere in its joint interval.
    """
    bins = reliability(truth, scores, groups, jointly=True)
    if not bins:
        return Estimate()
    stated, seen, low, high, n = np.array([(p, e.value, e.low, e.high, e.n) for p, e in bins]).T
    gaps = [abs(seen - stated), abs(np.clip(stated, low, high) - stated), np.maximum(high - stated, stated - low)]
    value, least, most = (float(gap @ n / n.sum()) for gap in gaps)
    return Estimate(value, least, most, len(truth), count_groups(groups))


def calibration_line(truth: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> tuple[Estimate, Estimate]:
    """The intercept and slope of a logistic regression of the truth on the stated log odds; ideally 0 and 1.

    The intercept is fitted with the slope held at 1. There is no slope where a threshold separates the cases fully.
    """
    stated, ones = log_odds(scores), np.ones((len(truth), 1))
    if min(count_groups(groups[truth]), count_groups(groups[~truth])) < 2:
        return Estimate(), Estimate()
    overlap = stated[truth].min() < stated[~truth].max() and stated[~truth].min() < stated[truth].max()
    slope = _last_coefficient(np.c_[ones, stated], 0, truth, groups) if overlap else Estimate()
    return _last_coefficient(ones, stated, truth, groups), slope


def _last_coefficient(design: np.ndarray, offset: np.ndarray | int, truth: np.ndarray, groups: np.ndarray) -> Estimate:
    """Of a logistic regression. Its variance is the model's or the cluster-robust one, whichever is larger."""

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = design @ weights + offset
        return -log_expit(np.where(truth, fitted, -fitted)).sum(), design.T @ (expit(fitted) - truth)

    weights = minimize(cost, np.zeros(design.shape[1]), jac=True).x
    fitted, independent = expit(design @ weights + offset), count_groups(groups)
    covariance = np.linalg.pinv(design.T * (fitted * (1 - fitted)) @ design)[-1]
    influence = np.bincount(groups, design @ covariance * (truth - fitted))
    value, margin = (
        float(weights[-1]),
        student(independent) * float(np.sqrt(max(covariance[-1], influence @ influence))),
    )
    return Estimate(value, value - margin, value + margin, len(truth), independent)


def decision_curve(truth: np.ndarray, risks: np.ndarray, prevalence: float) -> DecisionCurve:
    def share_reaching(own: np.ndarray) -> np.ndarray:
        return 1 - np.searchsorted(np.sort(own), _RISK_THRESHOLDS) / len(own)

    harm = (1 - prevalence) * _RISK_THRESHOLDS / (1 - _RISK_THRESHOLDS)
    model = prevalence * share_reaching(risks[truth]) - harm * share_reaching(risks[~truth])
    return DecisionCurve(prevalence, _RISK_THRESHOLDS, model, prevalence - harm)


def shift_risks(risks: np.ndarray, old_prevalence: float | np.ndarray, new_prevalence: float) -> np.ndarray:
    """The same evidence, as a probability at another prevalence."""
    risks = np.clip(risks, 0, 1)
    for_it = risks * new_prevalence / old_prevalence
    return for_it / (for_it + (1 - risks) * (1 - new_prevalence) / (1 - old_prevalence))


def _counts_by_threshold(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hits and false alarms at each score, from the highest. Importing scikit-learn takes longer than the report."""
    known = ~np.isnan(truth)
    rank = np.unique(-scores[known], return_inverse=True)[1]
    return np.bincount(rank, truth[known] == 1).cumsum(), np.bincount(rank, truth[known] == 0).cumsum()


def _thinned(x: np.ndarray, y: np.ndarray) -> Curve:
    """Points at even steps along the curve."""
    if len(x) <= _POINTS:
        return Curve(x, y)
    travelled = np.r_[0, np.hypot(np.diff(x), np.diff(y)).cumsum()]
    kept = np.unique(np.r_[np.searchsorted(travelled, np.linspace(0, travelled[-1], _POINTS)[:-1]), len(x) - 1])
    return Curve(x[kept], y[kept])
