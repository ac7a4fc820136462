import numpy as np
import pytest
from sklearn.metrics import log_loss

from medlt.tasks.single_label import SingleLabel

TASK = SingleLabel(["-ve", "NA", "007"])


def test_cells_become_truths_and_back_and_any_other_text_is_unknown():
    truths = TASK.truths(["007", "-ve", "7", ""])
    assert truths[:2].tolist() == [[0, 0, 1], [1, 0, 0]] and np.isnan(truths[2:]).all()
    assert TASK.cells(truths[:2] == 1).tolist() == ["007", "-ve"]
    assert TASK.truths([]).shape == (0, 3)
    assert TASK.probability_columns == ["p_-ve", "p_NA", "p_007"]


def test_probabilities_follow_the_temperature_and_offsets():
    found = TASK.probabilities(np.log([[1.0, 4.0, 9.0]]), 2, np.log([3, 1, 1]))
    np.testing.assert_allclose(found, [[3 / 8, 2 / 8, 3 / 8]])


@pytest.mark.parametrize(("rule", "expected"), [("balanced", "NA"), ("accuracy", "-ve")])
def test_the_balanced_rule_weighs_a_probability_by_its_prevalence(rule, expected):
    calls = TASK.decide(np.array([[0.7, 0.2, 0.1]]), [0.67, 0.11, 0.22], rule)
    assert TASK.cells(calls).tolist() == [expected] and calls.sum() == 1


@pytest.mark.parametrize("labels", [[0] * 7 + [1, 1, 2], [0] * 7 + [2] * 3])
def test_balanced_losses_sum_to_the_log_loss_with_classes_weighed_alike(labels):
    probabilities, prevalence = np.random.default_rng(0).dirichlet([1, 1, 1], 10), np.array([0.6, 0.3, 0.1])
    even = probabilities / prevalence / (probabilities / prevalence).sum(1, keepdims=True)
    expected = log_loss(labels, even, sample_weight=[1 / labels.count(label) for label in labels], labels=[0, 1, 2])
    assert TASK.balanced_losses(probabilities, np.eye(3)[labels], prevalence).sum() == pytest.approx(expected)
