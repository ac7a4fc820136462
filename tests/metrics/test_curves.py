import numpy as np
import pytest
from sklearn.calibration import calibration_curve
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
