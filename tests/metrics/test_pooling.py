from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from medlt.metrics.pooling import Pooling, RankedPooling
from tests.metrics.synthetic_cases import make_cases, random_cases

WORST_FIRST = np.array([3, 2, 1, 0])


def largest(cases):
    return cases.probabilities == cases.probabilities.max(axis=1, keepdims=True)


def test_the_mean_takes_every_image_of_a_patient_and_the_truth_is_the_worst_label():
    probabilities = [[0.6, 0.4], [0.6, 0.4], [0.6, 0.4], [0.0, 1.0], [0.8, 0.2]]
    metadata = {"sex": ["", "f", "f", "f", "m"], "site": ["arm", "leg", "arm", "ear", "ear"]}
    cases = make_cases([0, 0, 0, 1, 0], probabilities, groups=[0, 0, 0, 0, 1], **metadata)
    pooled = RankedPooling(cases, np.array([1, 0])).by_mean(largest)
    assert pooled.probabilities == pytest.approx(np.array([[0.45, 0.55], [0.8, 0.2]]))
    assert (pooled.labels.tolist(), pooled.images.tolist()) == ([1, 0], [4, 1])
    assert (pooled.predicted.tolist(), pooled.own_calls.argmax(1).tolist()) == ([1, 0], [0, 0])
    assert pooled.metadata.to_dict("list") == {"sex": ["f", "m"], "site": ["", "ear"]}


def test_the_worse_eye_gives_the_grade_and_the_risk():
    eyes = replace(random_cases(0), groups=np.arange(300) // 2)
    pooled = RankedPooling(eyes, WORST_FIRST).by_worst()
    for of in (lambda own: own.labels, lambda own: own.predicted, lambda own: own.scores([2, 3])):
        assert of(pooled) == pytest.approx(of(eyes).reshape(-1, 2).max(axis=1))
    assert pooled.probabilities.sum(axis=1) == pytest.approx(1) and pooled.probabilities.min() >= 0


@pytest.mark.parametrize("kind", [Pooling, partial(RankedPooling, worst_first=WORST_FIRST)])
@pytest.mark.parametrize("pool", [Pooling.by_worst, lambda own: own.by_mean(largest)])
def test_no_answer_depends_on_a_label(kind, pool):
    cases = replace(random_cases(0), groups=np.arange(300) // 3)
    first, second = (pool(kind(replace(cases, truths=own))) for own in (cases.truths, random_cases(1).truths))
    for name in ("probabilities", "calls", "own_calls"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))


def test_a_patient_has_each_finding_of_any_image_and_lacks_it_only_if_all_are_known_to():
    cases = make_cases([0, 0], [[0.9, 0.2, 0.1], [0.3, 0.6, 0.2]], groups=[0, 0])
    pooled = Pooling(replace(cases, truths=np.array([[1, 0, 0], [np.nan, np.nan, 0]]))).by_worst()
    np.testing.assert_array_equal(pooled.truths, [[1, np.nan, 0]])
    assert (pooled.probabilities.tolist(), pooled.calls.tolist()) == ([[0.9, 0.6, 0.2]], [[True, True, False]])
