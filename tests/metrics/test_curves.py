import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import auc, roc_auc_score

from medlt.metrics import curves
from medlt.metrics.one_label import score
from tests.metrics.synthetic_cases import make_cases, random_cases

CASES = random_cases(0, size=3000)
TRUTH, SCORES = CASES.truth([1]) == 1, CASES.scores([1])


def test_a_thinned_roc_curve_keeps_its_ends_and_area():
    curve = curves.roc(TRUTH, SCORES)
    assert len(curve.x) <= 150 and (curve.x[0], curve.y[0], curve.x[-1], curve.y[-1]) == (0, 0, 1, 1)
    assert auc(*curve) == pytest.approx(roc_auc_score(TRUTH, SCORES), abs=1e-3)


def test_reliability_matches_scikit_learn():
    bins = curves.reliability(TRUTH, SCORES, CASES.groups)
    observed, stated = calibration_curve(TRUTH, SCORES, n_bins=10)
    assert [each.stated for each in bins] == pytest.approx(stated)
    assert [each.observed.value for each in bins] == pytest.approx(observed)


def test_calibration_error_weights_each_bin_by_its_cases():
    cases = make_cases([0, 0, 0, 1, 1], [[0.95, 0.05]] * 4 + [[0.35, 0.65]])
    assert score(cases).overall["calibration_error"].value == pytest.approx(0.8 * 0.2 + 0.2 * 0.35)


def test_net_benefit_matches_counting():
    curve = curves.decision_curve(TRUTH, SCORES, TRUTH.mean())
    for risk, model, everyone in zip(curve.thresholds, curve.model, curve.act_on_all, strict=True):
        worth = np.where(TRUTH, 1, -risk / (1 - risk))
        assert (model, everyone) == pytest.approx(((worth * (risk <= SCORES)).mean(), worth.mean()))


def test_no_evidence_moves_to_the_new_prevalence():
    assert curves.shift_risks(np.array([0, 0.3, 1]), 0.3, 0.02) == pytest.approx([0, 0.02, 1])


def test_the_calibration_line_is_a_logistic_regression_on_the_log_odds():
    stated = 2 * logit(SCORES) + 1
    intercept, slope = curves.calibration_line(TRUTH, expit(stated), CASES.groups)
    fitted = LogisticRegression(C=1e12, tol=1e-10).fit(stated[:, None], TRUTH)
    assert slope.value == pytest.approx(fitted.coef_.item(), abs=1e-4)
    assert expit(stated + intercept.value).sum() == pytest.approx(TRUTH.sum())


@pytest.mark.parametrize("copies", [1, 4])
def test_its_intervals_hold_the_truth_when_a_patient_has_several_images(copies):
    random, held = np.random.default_rng(0), []
    for _ in range(150):
        risk = expit(random.normal(-1, 1.5, 120))
        sample = (np.repeat(own, copies) for own in (random.random(120) < risk, risk, np.arange(120)))
        held.append([own.low < ideal < own.high for ideal, own in enumerate(curves.calibration_line(*sample))])
    assert np.mean(held, axis=0).min() > 0.91 and not np.all(held)


def test_there_is_no_slope_where_a_threshold_separates_the_cases():
    scores = np.array([0, 0.2, 0.2, 0.6, 1])
    for truth in (scores > 0.5, scores < 0.5, np.arange(5) > 1):
        assert not curves.calibration_line(truth, scores, np.arange(5))[1].known
    assert not any(own.known for own in curves.calibration_line(scores > 1, scores, np.arange(5)))
