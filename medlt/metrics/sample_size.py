"""How many cases a proportion needs for its 95% interval to be narrow enough."""

from math import ceil

from scipy.optimize import brentq

from medlt.metrics.intervals import Estimate, clopper_pearson

_MOST_CASES = 1e9


def groups_needed(estimate: Estimate, margin: float) -> int:
    """For both limits to lie within `margin` of the value, if more groups tell as much as those so far did."""
    reached = max(estimate.value - estimate.low, estimate.high - estimate.value)
    return ceil(estimate.groups * cases_needed(estimate.value, margin) / cases_needed(estimate.value, reached) - 1e-6)


def cases_needed(share: float, margin: float) -> float:
    """Independent cases, by Clopper and Pearson's interval."""

    def excess(size: float) -> float:
        low, high = clopper_pearson(share, size)
        return max(share - low, high - share) - margin

    return float(brentq(excess, 1e-3, _MOST_CASES))
