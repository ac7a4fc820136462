import numpy as np
import pytest
from scipy.special import softmax

from medlt.metrics.calibration import fit_calibration
from medlt.tasks.single_label import SingleLabel

TASK = SingleLabel(["a", "b", "c"])
PREVALENCE, UNIFORM = np.array([0.7, 0.25, 0.05]), np.full(3, 1 / 3)


def sample(shares, size=20_000):
    """Labels, and the exact log likelihood of each class up to a constant."""
    rng = np.random.default_rng(0)
    labels = rng.choice(3, size, p=shares)
    return labels, 1.5 * (1.5 * np.eye(3)[labels] + rng.normal(size=(size, 3)))


@pytest.mark.parametrize("declared", [PREVALENCE, UNIFORM])
@pytest.mark.parametrize("validation_shares", [PREVALENCE, UNIFORM])
def test_overconfident_logits_become_the_posterior_at_the_training_prevalence(declared, validation_shares):
    labels, evidence = sample(validation_shares)
    logits = 3 * evidence + np.log(declared)
    temperature, offsets = fit_calibration(logits, labels, PREVALENCE, declared)
    assert temperature == pytest.approx(3, rel=0.05)
    truth = softmax(evidence + np.log(PREVALENCE), axis=1)
    assert np.abs(TASK.probabilities(logits, temperature, offsets) - truth).mean() < 0.01


def test_enough_data_overrules_a_wrongly_declared_prior():
    labels, evidence = sample(PREVALENCE)
    logits = evidence + np.log(PREVALENCE)
    probabilities = TASK.probabilities(logits, *fit_calibration(logits, labels, PREVALENCE, UNIFORM))
    assert probabilities.mean(axis=0) == pytest.approx(PREVALENCE, abs=0.01)


def test_separable_data_that_lacks_a_class_gives_a_moderate_fit():
    labels = np.array([0, 0, 0, 1, 1])
    temperature, offsets = fit_calibration(2.0 * np.eye(3)[labels], labels, PREVALENCE, UNIFORM)
    assert 0.2 < temperature < 1
    assert softmax(offsets) == pytest.approx(PREVALENCE, abs=0.05)


def test_the_two_decision_rules():
    probabilities = np.array([[0.6, 0.25, 0.15], [0.9, 0.09, 0.01]])
    assert TASK.decide(probabilities, PREVALENCE, "balanced").argmax(1).tolist() == [2, 0]
    assert TASK.decide(probabilities, PREVALENCE, "accuracy").argmax(1).tolist() == [0, 0]


@pytest.mark.parametrize("absent", [0, 1, 2])
def test_a_class_that_validation_lacks_keeps_its_true_probability(absent):
    labels, evidence = sample(PREVALENCE)
    kept = labels != absent
    probabilities = TASK.probabilities(evidence, *fit_calibration(evidence[kept], labels[kept], PREVALENCE, UNIFORM))
    assert probabilities.mean(axis=0) == pytest.approx(PREVALENCE, abs=0.01)
