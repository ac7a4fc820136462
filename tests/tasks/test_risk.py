"""The risk of any finding, on synthetic findings that occur together or exclude each other."""

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax
from scipy.stats import norm

from medlt.tasks.multi_label import MultiLabel
from medlt.tasks.single_label import SingleLabel

TASK, ALL = MultiLabel(list("abcde")), range(5)


def findings(size, together, seed=0):
    """Truths, and the exact probability of each finding by itself."""
    rng = np.random.default_rng(seed)
    evidence = rng.normal(size=(size, 1)) * 0.6 + rng.normal(size=(size, 5)) * 0.6 - 1.2
    if together:
        noise = np.sqrt(0.7) * rng.normal(size=(size, 1)) + np.sqrt(0.3) * rng.normal(size=(size, 5))
        return (evidence + noise > 0).astype(float), norm.cdf(evidence)
    shares = softmax(np.c_[evidence, np.zeros(size)], axis=1)
    drawn = (shares.cumsum(1) < rng.random((size, 1))).sum(1)
    return np.eye(6)[drawn, :5], shares[:, :5]


@pytest.mark.parametrize("together", [True, False])
def test_the_fitted_risk_comes_true_on_new_cases_and_the_independent_one_does_not(together):
    (truths, probabilities), (new_truths, new) = findings(20000, together), findings(40000, together, 1)
    scaling, sick = TASK.fit_risk(probabilities, truths, ALL, truths), new_truths.max(1)
    assert abs(TASK.risk(new, ALL).mean() - sick.mean()) > 0.08
    risks = TASK.risk(new, ALL, scaling)
    for fifth in np.array_split(risks.argsort(), 5):
        assert risks[fifth].mean() == pytest.approx(sick[fifth].mean(), abs=0.03)


def test_unknown_cells_do_not_raise_the_risk():
    truths, probabilities = findings(20000, True)
    stated = np.where(np.random.default_rng(1).random(truths.shape) < 0.15, np.nan, truths)
    risks = TASK.risk(probabilities, ALL, TASK.fit_risk(probabilities, stated, ALL, stated))
    assert risks.mean() == pytest.approx(truths.max(1).mean(), abs=0.015)


def test_the_risk_stands_at_the_population_s_prevalence_though_validation_cases_are_enriched():
    truths, probabilities = findings(20000, True)
    kept = (truths.max(1) == 1) | (np.arange(20000) % 4 == 0)
    risks = TASK.risk(probabilities, ALL, TASK.fit_risk(probabilities[kept], truths[kept], ALL, truths))
    assert risks.mean() == pytest.approx(truths.max(1).mean(), abs=0.015)


def test_the_scaling_is_a_temperature_and_an_offset_on_arrays_and_tensors():
    probabilities = np.array([[0.0] * 5, [1.0] * 5, [0.5, 0.5, 0, 0, 0]])
    for own in (probabilities, torch.tensor(probabilities)):
        assert TASK.risk(own, ALL, (2, -1)).tolist() == pytest.approx([0, 1, expit(np.log(3) / 2 - 1)])


def test_nothing_is_fitted_for_one_finding_or_without_a_fully_labelled_case():
    truths, probabilities = findings(50, True)
    assert TASK.fit_risk(probabilities, truths, [1], truths) is None
    truths[:, 0] = np.nan
    assert TASK.fit_risk(probabilities, truths, ALL, truths) is None


@pytest.mark.parametrize("task", [MultiLabel(list("abc")), SingleLabel(list("abc"))])
def test_logits_of_undoes_activate_and_is_finite(task):
    probabilities = torch.tensor([[0.2, 0.3, 0.5], [0, 0, 1]], dtype=torch.float64)
    logits = task.logits_of(probabilities)
    assert logits.isfinite().all()
    torch.testing.assert_close(task.activate(logits), probabilities)
