import numpy as np
import pytest
import torch
from scipy.special import softmax

from medlt.tasks.graded import Graded

TASK = Graded(list("abcd"), [0, 1, 2, 5])


def cases(seed, shares, size=600):
    """Calibrated probabilities of a noisy reading of the grade, and the truths."""
    random = np.random.default_rng(seed)
    labels = random.choice(4, size, p=shares)
    reading = labels + random.normal(size=size)
    return softmax(np.log(shares) - (reading[:, None] - np.arange(4)) ** 2 / 2, axis=1), np.eye(4)[labels]


@pytest.mark.parametrize("seed", range(3))
def test_the_ordinal_rule_gives_rare_grades_as_often_as_they_occur_and_never_less_than_the_median(seed):
    probabilities, truths = cases(seed, [0.55, 0.3, 0.12, 0.03])
    thresholds = TASK.choose_thresholds(probabilities, truths, "ordinal")
    answers = TASK.decide(probabilities, thresholds, "ordinal").argmax(1)
    assert answers.tolist() == [max(k for k in range(4) if own[k:].sum() >= thresholds[k]) for own in probabilities]
    assert np.bincount(answers)[2:].tolist() == truths.sum(0)[2:].tolist()
    assert (answers >= (probabilities.cumsum(1) <= 0.5).sum(1)).all()


def test_a_rare_mildest_grade_is_given_too():
    probabilities, truths = cases(0, [0.05, 0.35, 0.4, 0.2])
    calls = TASK.decide(probabilities, TASK.choose_thresholds(probabilities, truths, "ordinal"), "ordinal")
    assert calls[:, 0].sum() == truths[:, 0].sum() > (probabilities[:, 0] > 0.5).sum()


def test_a_grade_with_no_validation_case_must_be_likelier_than_not():
    probabilities, truths = cases(0, [0.4, 0.3, 0.2, 0.1])
    milder = truths[:, 3] == 0
    assert TASK.choose_thresholds(probabilities[milder], truths[milder], "ordinal")[3] == 0.5


def test_the_expected_rule_takes_the_grade_nearest_to_the_mean():
    probabilities, _ = cases(0, [0.25] * 4)
    nearest = np.abs((probabilities @ TASK.grades)[:, None] - TASK.grades).argmin(1)
    assert (TASK.decide(probabilities, 1, "expected").argmax(1) == nearest).all() and len(set(nearest)) == 4


@pytest.mark.parametrize("rule", TASK.rules)
def test_tensors_get_the_answers_of_arrays(rule):
    probabilities, truths = cases(0, shares := [0.4, 0.3, 0.2, 0.1])
    cutoffs = TASK.choose_thresholds(probabilities, truths, rule) or shares
    answers = TASK.answers(torch.tensor(probabilities), torch.tensor(cutoffs, dtype=torch.float64), rule)
    assert answers.tolist() == TASK.decide(probabilities, cutoffs, rule).argmax(1).tolist()
