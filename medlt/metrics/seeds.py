"""One figure over several training seeds, all scored on the same cases."""

from collections.abc import Sequence
from dataclasses import replace
from math import hypot, nan, sqrt

import numpy as np

from medlt.metrics.intervals import UNSEEN_DISAGREEMENTS, Estimate, paired_difference, student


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
