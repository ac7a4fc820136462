"""Differences between two models on the same cases, over one seed or several. docs/statistics.md explains them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import hypot, inf, nan, sqrt

import numpy as np
from scipy.special import logit
from scipy.stats import rankdata

from medlt.metrics.cases import Cases
from medlt.metrics.grades import MEAN_ERROR
from medlt.metrics.intervals import (
    TINY_CLASS,
    UNSEEN_DISAGREEMENTS,
    Estimate,
    count_groups,
    kish_size,
    mean_influence,
    paired_difference,
    student,
)

LOG_LOSS = "balanced_log_loss"
_SUREST = 1e-6
_STEEPEST = 0.25  # the most that a probability moves with its log odds
_PER_SQUARED_RANK = 12  # so that the full allowance is for two models whose ranks are unrelated


@dataclass(frozen=True)
class Distance:
    """The distance between two models' outputs over all cases, which bounds how they may differ on a rare class.

    Each array has an entry per class.
    """

    disagreements: np.ndarray  # cases with another answer, by either decision
    log_odds: np.ndarray  # the mean absolute difference
    squared_log_odds: np.ndarray
    squared_ranks: np.ndarray  # of ranks from 0 to 1
    groups: int

    @classmethod
    def between(cls, first: Cases, second: Cases) -> "Distance":
        both = np.stack([first.probabilities, second.probabilities])
        disagreements = ((first.calls != second.calls) | (first.own_calls != second.own_calls)).sum(axis=0)
        if np.isin(both, (0, 1)).all(axis=(1, 2)).any():  # bare answers do not show how near they came to differing
            far = np.ones(first.classes)
            return cls(disagreements, far, far, far, groups=1)
        moved = np.subtract(*logit(both.clip(_SUREST, 1 - _SUREST)))
        reordered = np.subtract(*rankdata(both, axis=1))
        squares = np.square(moved).mean(axis=0), np.square(reordered / len(first)).mean(axis=0)
        return cls(disagreements, np.abs(moved).mean(axis=0), *squares, first.group_count)

    def unseen(self, metric: str, size: float, classes: Sequence[int] | None) -> float:
        """How many cases to allow for on which the models differ wholly, in a figure worth `size` cases."""
        own = slice(None) if classes is None else list(classes)
        if metric == LOG_LOSS:
            return UNSEEN_DISAGREEMENTS * (float(self.squared_log_odds.mean()) + 1 / self.groups)
        if metric.endswith("auroc"):
            expected = _PER_SQUARED_RANK * self.squared_ranks[own].mean() + UNSEEN_DISAGREEMENTS / self.groups
        else:
            share = _STEEPEST * self.log_odds[own].mean() + UNSEEN_DISAGREEMENTS / self.groups
            expected = self.disagreements[own].sum() + size * share
        return min(float(expected), UNSEEN_DISAGREEMENTS)


def difference(
    metric: str,
    first: Sequence[Estimate],
    second: Sequence[Estimate],
    distances: Sequence[Distance],
    classes: Sequence[int] | None = None,
) -> Estimate:
    """`second` minus `first`. Each list has an entry per seed. `classes` are those that the figure is about."""
    size = min(each.assumed_size for each in [*first, *second])
    unseen = float(np.mean([distance.unseen(metric, size, classes) for distance in distances]))
    return difference_over_seeds(first, second, unseen, inf if metric in (LOG_LOSS, MEAN_ERROR) else 1)


def spread(values: Sequence[float]) -> float:
    """The standard deviation, which one seed cannot show."""
    return float(np.std(values, ddof=1)) if len(values) > 1 else nan


def difference_over_seeds(
    first: Sequence[Estimate], second: Sequence[Estimate], unseen: float = UNSEEN_DISAGREEMENTS, limit: float = 1
) -> Estimate:
    """The mean of `second` minus the mean of `first`. The interval covers the cases and, of two or more, the seeds."""
    by_seed = [b.value - a.value for a, b in zip(first, second, strict=True)]
    over_cases = paired_difference(_mean(first), _mean(second), unseen, limit)
    if len(by_seed) == 1 or not over_cases.known:
        return over_cases
    # Each margin keeps its own degrees of freedom: pooling them covers too seldom with two or three seeds.
    value, over_seeds = over_cases.value, student(len(by_seed)) * spread(by_seed) / sqrt(len(by_seed))
    below, above = hypot(value - over_cases.low, over_seeds), hypot(over_cases.high - value, over_seeds)
    return replace(over_cases, low=max(value - below, -limit), high=min(value + above, limit))


def _mean(estimates: Sequence[Estimate]) -> Estimate:
    influence = sum((estimate.influence for estimate in estimates), np.zeros(1)) / len(estimates)
    value = float(np.mean([estimate.value for estimate in estimates]))
    return replace(estimates[0], value=value, low=nan, high=nan, influence=influence)


def balanced_log_loss(losses: np.ndarray, groups: np.ndarray) -> Estimate:
    """From `Task.class_losses`. It has no interval of its own, since a few cases of a rare class can rule it."""
    strata = []
    for own in losses.T:
        if (inside := ~np.isnan(own)).any():
            value, members = float(own[inside].mean()), groups[inside]
            influence = np.bincount(groups, np.where(inside, own - value, 0)) / len(members)
            size = kish_size(members)
            strata.append(Estimate(value, groups=count_groups(members), influence=influence, assumed_size=size))
    if not strata:
        return Estimate()
    value = float(np.mean([each.value for each in strata]))
    between = [(each.value - value) / len(strata) for each in strata if each.groups <= TINY_CLASS]
    size = len(strata) / float(np.sqrt(np.mean([each.assumed_size**-2.0 for each in strata])))
    influence = np.r_[mean_influence(strata), between]
    return Estimate(value, n=len(groups), groups=count_groups(groups), influence=influence, assumed_size=size)
