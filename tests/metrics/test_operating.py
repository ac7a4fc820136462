import numpy as np
import pytest
from scipy.stats import norm

from medlt.metrics.cases import first_of_each
from medlt.metrics.operating import KnownCases, choose_operating_point
from tests.metrics.synthetic_cases import make_cases, random_cases


def sick(scores, **more):
    return make_cases(np.ones(len(scores), int), np.column_stack([1 - scores, scores]), **more)


@pytest.mark.parametrize("target", [0.01, 0.5, 0.8, 0.95])
def test_the_threshold_reaches_the_target_on_validation_cases_without_waste(target):
    for seed in range(10):
        cases = random_cases(seed)
        cases = cases[first_of_each(cases.groups)]
        truth = cases.truth([1, 2]) == 1
        found = choose_operating_point(cases, [0], [1, 2], target).calls(cases, [1, 2])[truth]
        assert target <= found.mean() <= target + 2 / truth.sum()


def test_each_fold_has_its_own_threshold():
    scores = np.r_[np.linspace(0.1, 0.4, 19), np.linspace(0.6, 0.9, 19)]
    point = choose_operating_point(sick(scores, folds=np.repeat([1, 2], 19)), [1, 2], [1], 0.95)
    assert point.thresholds == {1: 0.1, 2: 0.6}
    assert point.calls(sick(np.array([0.5, 0.5]), folds=[1, 2]), [1]).tolist() == [True, False]


def test_many_images_of_few_groups_cannot_set_it():
    point = choose_operating_point(sick(np.linspace(0, 1, 90), groups=np.arange(90) // 10), [0], [1], 0.95)
    assert (point.thresholds, point.validation_groups, point.supported_sensitivity) == ({}, 9, 0.9)


@pytest.mark.parametrize("groups", [19, 30, 60, 200])
@pytest.mark.parametrize(("mean_size", "alike"), [(1, 0), (2, 1), (2, 0.7), (5, 1), (5, 0.5)])
def test_new_images_reach_the_target_on_average_when_a_groups_images_score_alike(groups, mean_size, alike):
    random, thresholds = np.random.default_rng(0), []
    for _ in range(600):
        group = np.repeat(np.arange(groups), random.geometric(1 / mean_size, groups))
        scores = alike**0.5 * random.normal(size=groups)[group] + (1 - alike) ** 0.5 * random.normal(size=len(group))
        thresholds.append(KnownCases.of(scores, group).threshold(0.95))
    found = norm.sf(thresholds)
    assert 0.95 - 2.5 * found.std() / len(found) ** 0.5 <= found.mean() < 0.96 + 1.1 / groups
