import numpy as np
import pytest
from scipy import stats

from medlt.metrics.intervals import mean_over_classes, paired_difference, proportion, ratio


def share(hits, size):
    return proportion(np.arange(size) < hits, np.arange(size))


@pytest.mark.parametrize("size", [1, 2, 3, 10, 37, 300])
def test_one_image_per_group_gives_clopper_pearson(size):
    for hits in {0, 1, size // 2, size - 1, size}:
        found, expected = share(hits, size), stats.binomtest(hits, size).proportion_ci()
        assert (found.value, found.low, found.high) == pytest.approx((hits / size, *expected), abs=1e-9)


@pytest.mark.parametrize(("hits", "size"), [(1, 1), (3, 3), (0, 5), (21, 30)])
def test_copies_of_an_image_add_nothing(hits, size):
    groups = np.repeat(np.arange(size), 6)
    copied, single = proportion(groups < hits, groups), share(hits, size)
    assert (copied.low, copied.high) == pytest.approx((single.low, single.high))
    assert (copied.n, copied.groups) == (6 * size, size)


def test_many_groups_give_the_textbook_korn_graubard_interval():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(2000), rng.integers(1, 6, 2000))
    hits = rng.random(len(groups)) < rng.beta(2, 1, 2000)[groups]
    value = hits.mean()
    variance = sum((hits[groups == group] - value).sum() ** 2 for group in range(2000)) / len(hits) ** 2 * 2000 / 1999
    size = value * (1 - value) / variance * (stats.t.ppf(0.975, len(hits) - 1) / stats.t.ppf(0.975, 1999)) ** 2
    right, wrong = size * value, size * (1 - value)
    found = proportion(hits, groups)
    expected = stats.beta.ppf(0.025, right, wrong + 1), stats.beta.ppf(0.975, right + 1, wrong)
    assert (found.low, found.high) == pytest.approx(expected, abs=5e-5)  # ours adds one imagined case


def test_groups_never_narrow_an_interval():
    rng = np.random.default_rng(1)
    for _ in range(300):
        size = rng.integers(1, 40)
        hits = rng.random(size) < rng.random()
        grouped, plain = proportion(hits, rng.integers(0, rng.integers(1, 20), size)), share(hits.sum(), size)
        assert 0 <= grouped.low <= plain.low + 1e-12 and plain.high - 1e-12 <= grouped.high <= 1


def test_coverage_holds_for_ten_patients_with_alike_images():
    rng = np.random.default_rng(2)
    covered = []
    for _ in range(1500):
        groups = np.repeat(np.arange(10), rng.integers(1, 6, 10))
        found = proportion(rng.random(len(groups)) < rng.beta(0.8, 0.2, 10)[groups], groups)
        covered.append(found.low <= 0.8 <= found.high)
    assert np.mean(covered) >= 0.93


def test_no_cases_give_no_figure():
    assert not proportion(np.ones(3, bool), np.arange(3), np.zeros(3, bool)).known


def test_a_mean_keeps_the_doubt_about_a_small_perfect_class():
    groups = np.arange(1003)
    classes = [proportion(groups % 10 > 0, groups, groups < 1000), proportion(groups >= 0, groups, groups >= 1000)]
    mean = mean_over_classes(classes, groups)
    assert mean.value == pytest.approx(0.95)
    assert mean.low == pytest.approx((0.9 + classes[1].low) / 2, abs=0.01)


def test_a_ratio_agrees_with_the_log_method_in_large_samples():
    found = ratio(share(8000, 10_000), share(2000, 20_000))
    expected = stats.contingency.relative_risk(8000, 10_000, 2000, 20_000).confidence_interval()
    assert (found.value, found.low, found.high) == pytest.approx((8, *expected), rel=2e-3)


def test_ratios_at_zero():
    over_zero, of_zero = ratio(share(8, 10), share(0, 50)), ratio(share(0, 10), share(40, 50))
    assert over_zero.value == over_zero.high == np.inf and 1 < over_zero.low < 20
    assert of_zero.value == of_zero.low == 0 and 0.3 < of_zero.high < 1
    assert not ratio(share(0, 10), share(0, 10)).known


def test_a_paired_difference_agrees_with_the_paired_t_interval_in_large_samples():
    rng, groups = np.random.default_rng(3), np.arange(5000)
    first = rng.random(5000) < 0.7
    second = first ^ (rng.random(5000) < 0.2)
    found = paired_difference(proportion(first, groups), proportion(second, groups))
    expected = stats.ttest_rel(second * 1.0, first * 1.0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-4)


def test_a_few_disagreements_are_no_clear_difference():
    assert paired_difference(share(20, 30), share(20, 30)).high > 1 - 0.07 ** (1 / 30)  # or 30 could well agree
    assert paired_difference(share(20, 30), share(24, 30)).low < 0  # McNemar's exact p is 0.125
    assert paired_difference(share(20, 30), share(28, 30)).low > 0
