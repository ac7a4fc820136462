import numpy as np
import pytest
from scipy import stats

from medlt.metrics.intervals import paired_difference, proportion
from medlt.metrics.seeds import difference_over_seeds


def runs(shares, cases):
    return [proportion(np.arange(cases) < share * cases, np.arange(cases)) for share in shares]


def test_with_very_many_cases_it_is_the_paired_t_interval_over_seeds():
    first, second = [0.5, 0.6, 0.55], [0.62, 0.61, 0.7]
    found = difference_over_seeds(runs(first, 200_000), runs(second, 200_000))
    assert (found.low, found.high) == pytest.approx(
        tuple(stats.ttest_rel(second, first).confidence_interval()), abs=1e-4
    )


@pytest.mark.parametrize("seeds", [1, 4])
def test_seeds_that_agree_do_not_multiply_the_cases(seeds):
    first, second = runs([0.5, 0.6], 50)
    found, once = difference_over_seeds([first] * seeds, [second] * seeds), paired_difference(first, second)
    assert (found.value, found.low, found.high) == pytest.approx((0.1, once.low, once.high))
