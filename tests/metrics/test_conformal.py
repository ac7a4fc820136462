import numpy as np
import pytest

from medlt.metrics.conformal import fit_conformal, groups_needed
from tests.metrics.synthetic_cases import random_cases


def test_groups_needed():
    assert [groups_needed(level) for level in (0.3, 0.8, 0.9, 0.95, 0.99)] == [1, 4, 9, 19, 99]


def test_each_class_is_covered_at_the_level():
    test, coverage = random_cases(999, size=6000, classes=3), []
    for seed in range(150):
        fitted = random_cases(seed, classes=3)
        sets = fit_conformal(fitted.probabilities, fitted.labels, fitted.groups, 0.9).sets(test.probabilities)
        coverage.append([sets[test.labels == index, index].mean() for index in range(3)])
    assert np.mean(coverage, axis=0) == pytest.approx([0.905] * 3, abs=0.02)


def test_a_class_with_too_few_groups_is_never_ruled_out():
    labels = np.repeat([0, 1], [19, 54])
    groups = [f"a{i}" for i in range(19)] + [f"b{i // 3}" for i in range(54)]  # 54 images of 18 patients
    fitted = fit_conformal(np.eye(3)[labels] * 0.7 + 0.1, labels, groups, 0.95)
    assert fitted.groups.tolist() == [19, 18, 0] and fitted.too_few.tolist() == [False, True, True]
    new = np.array([[0.5, 0.0, 0.5]])
    assert fitted.sets(new).tolist() == [[False, True, True]]
