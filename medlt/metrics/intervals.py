"""95% intervals that count independent groups and keep their width at a perfect score.

`groups` is always an array of small whole numbers, one per case. docs/statistics.md explains each method.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import inf, isnan, nan, sqrt

import numpy as np
from scipy.special import betaincinv, stdtrit

_TAIL = 0.025
UNSEEN_DISAGREEMENTS = 2  # Bonett and Price's. With fewer, coverage falls under 93% when all go one way
TINY_CLASS = 2  # groups: so few show no spread of their own


@dataclass(frozen=True)
class Estimate:
    """A figure and its interval. All three are NaN when the figure cannot be computed."""

    value: float = nan
    low: float = nan
    high: float = nan
    n: int = 0  # the cases that it rests on
    groups: int = 0
    # For combining figures: how far each group moves the value, and the number of independent cases to assume
    # when the data shows no spread.
    influence: np.ndarray = field(default_factory=lambda: np.zeros(1), repr=False, compare=False)
    assumed_size: float = field(default=nan, repr=False, compare=False)

    @property
    def known(self) -> bool:
        return not isnan(self.value)

    def mapped(self, function: Callable[[float], float], slope: float = nan) -> "Estimate":
        """The figure on another scale. `function` is monotone, with `slope` at the value."""
        low, high = sorted((function(self.low), function(self.high)))
        return replace(self, value=function(self.value), low=low, high=high, influence=self.influence * slope)

    def complement(self) -> "Estimate":
        return self.mapped(lambda share: 1 - share, -1)


def clopper_pearson(share: float, size: float, tail: float = _TAIL) -> tuple[float, float]:
    hits, misses = share * size, (1 - share) * size
    low = betaincinv(hits, misses + 1, tail) if hits > 0 else 0
    high = betaincinv(hits + 1, misses, 1 - tail) if misses > 0 else 1
    return float(low), float(high)


def count_groups(groups: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(groups)))


def kish_size(groups: np.ndarray) -> float:
    """The effective sample size if the cases of one group always agree."""
    return len(groups) ** 2 / float(np.square(np.bincount(groups)).sum())


def effective_size(value: float, influence: np.ndarray, assumed_size: float) -> float:
    """The size of a simple sample that would be as precise: value (1 − value) / variance.

    One imagined case is added above and below the line, so that the result moves smoothly to `assumed_size` as
    errors become too rare to show their spread.
    """
    return (value * (1 - value) + 1 / assumed_size) / (float(np.square(influence).sum()) + 1 / assumed_size**2)


def proportion(hits: np.ndarray, groups: np.ndarray, among: np.ndarray | None = None, one_of: int = 1) -> Estimate:
    """The mean of `hits` (each from 0 to 1) over the cases in `among`, with Korn and Graubard's interval.

    `one_of` widens it so that this many intervals hold together (Bonferroni).
    """
    among = np.ones(len(hits), bool) if among is None else among
    cases = int(among.sum())
    if not cases:
        return Estimate()
    value = float(hits[among].mean())
    influence = np.bincount(groups, among * (hits - value)) / cases
    independent, worst = count_groups(groups[among]), kish_size(groups[among])
    size = min(effective_size(value, influence, worst), cases)
    few_groups = (student(cases) / student(independent)) ** 2 if independent > 1 else 0
    size = max(size * few_groups, min(size, worst))
    return Estimate(value, *clopper_pearson(value, size, _TAIL / one_of), cases, independent, influence, worst)


def bounded(value: float, influence: np.ndarray, assumed_size: float, groups: np.ndarray) -> Estimate:
    """Any other figure between 0 and 1, treated as a proportion of its effective size."""
    value = min(max(value, 0.0), 1.0)
    limits = clopper_pearson(value, effective_size(value, influence, assumed_size))
    return Estimate(value, *limits, len(groups), count_groups(groups), influence, assumed_size)


def mean_over_classes(estimates: Sequence[Estimate], groups: np.ndarray) -> Estimate:
    """The mean of the known figures; on each side, the wider of two intervals.

    The mean's own variance sees that classes share groups and errors, but is blind to a small class with a perfect
    score. Adding the classes' margins in quadrature (Zou and Donner's MOVER) has the opposite strengths.
    """
    known = [estimate for estimate in estimates if estimate.known]
    if not known:
        return Estimate()
    values, lows, highs, sizes = np.array([(e.value, e.low, e.high, e.assumed_size) for e in known]).T
    influence = sum((e.influence for e in known), np.zeros(1)) / len(known)
    mean = bounded(float(values.mean()), influence, len(known) / sqrt(np.mean(sizes**-2.0)), groups)
    low = mean.value - float(np.linalg.norm(values - lows)) / len(known)
    high = mean.value + float(np.linalg.norm(highs - values)) / len(known)
    low, high = max(min(mean.low, low), 0), min(max(mean.high, high), 1)
    return replace(mean, low=low, high=high, influence=mean_influence(known))


def mean_influence(estimates: Sequence[Estimate]) -> np.ndarray:
    """For a difference of means over classes, with each class's spread corrected for its size by n / (n − 1)."""
    sizes = [max(each.assumed_size, 2) if each.groups > TINY_CLASS else inf for each in estimates]
    corrected = (each.influence / sqrt(1 - 1 / size) for each, size in zip(estimates, sizes, strict=True))
    return sum(corrected, np.zeros(1)) / len(estimates)


def ratio(top: Estimate, bottom: Estimate) -> Estimate:
    """The ratio of two independent proportions, by Donner and Zou's MOVER. It is infinite over a zero."""
    if not (top.known and bottom.known) or top.value == bottom.value == 0:
        return Estimate()

    def lower_limit(a: Estimate, b: Estimate) -> float:
        product, a_term = a.value * b.value, a.low * (2 * a.value - a.low)
        root = sqrt(max(product**2 - a_term * b.high * (2 * b.value - b.high), 0))
        return a_term / (product + root) if a_term > 0 else 0.0

    value, inverse = top.value / bottom.value if bottom.value else inf, lower_limit(bottom, top)
    high = 1 / inverse if inverse else inf
    return Estimate(value, lower_limit(top, bottom), high, top.n + bottom.n, top.groups + bottom.groups)


def paired_difference(
    first: Estimate, second: Estimate, unseen: float = UNSEEN_DISAGREEMENTS, limit: float = 1
) -> Estimate:
    """`second` minus `first`, for two figures between 0 and `limit` on the same cases and groups.

    The variance allows for `unseen` more cases on which they differ by 1.
    """
    if not (first.known and second.known):
        return Estimate()
    size = min(first.assumed_size, second.assumed_size)
    variance = float(np.square(second.influence - first.influence).sum()) + unseen / size**2
    value, margin = second.value - first.value, student(max(size, 2)) * sqrt(variance)
    return Estimate(value, max(value - margin, -limit), min(value + margin, limit), first.n, first.groups)


def student(size: float) -> float:
    """The standard errors in a 95% margin, for a mean of `size` values."""
    return float(stdtrit(size - 1, 1 - _TAIL))
