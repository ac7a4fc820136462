import numpy as np
import pytest
from scipy.stats import binomtest

from medlt.metrics.intervals import proportion
from medlt.metrics.sample_size import cases_needed, groups_needed


@pytest.mark.parametrize(("found", "cases"), [(50, 100), (60, 75), (36, 36), (0, 12), (190, 200)])
def test_it_inverts_scipys_exact_interval(found, cases):
    limits = binomtest(found, cases).proportion_ci()
    assert cases_needed(found / cases, np.abs(np.subtract(limits, found / cases)).max()) == pytest.approx(cases)


def test_a_perfect_score_needs_36_patients_however_many_images_each_has():
    assert 0.025 ** (1 / 35) < 0.9 < 0.025 ** (1 / 36)
    for images in (1, 3):
        assert groups_needed(proportion(np.ones(10 * images), np.repeat(np.arange(10), images)), 0.1) == 36


def test_more_are_needed_just_when_the_interval_is_too_wide():
    random, answers = np.random.default_rng(0), set()
    for _ in range(200):
        groups = random.integers(0, random.integers(1, 200), random.integers(1, 300))
        found = proportion(
            random.random(200)[groups] + 0.1 * random.random(len(groups)) < 1.1 * random.random(), groups
        )
        is_wide = max(found.value - found.low, found.high - found.value) > 0.1
        assert (groups_needed(found, 0.1) > found.groups) == is_wide
        answers.add(is_wide)
    assert answers == {True, False}
