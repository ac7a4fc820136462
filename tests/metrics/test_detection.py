import numpy as np
import pytest
from sklearn.metrics import average_precision_score, class_likelihood_ratios, precision_score, roc_auc_score

from medlt.metrics.detection import auroc, average_precision, detection


@pytest.fixture
def scored():
    rng = np.random.default_rng(0)
    truth = rng.random(1500) < 0.3
    return truth, (truth + rng.normal(size=1500)).round(1), np.arange(1500)


def test_auroc_with_ties_matches_delong_done_slowly(scored):
    truth, scores, groups = scored
    wins = (np.sign(scores[truth][:, None] - scores[~truth]) + 1) / 2
    error = np.sqrt(wins.mean(1).var(ddof=1) / truth.sum() + wins.mean(0).var(ddof=1) / (~truth).sum())
    found = auroc(truth, scores, groups)
    assert found.value == pytest.approx(roc_auc_score(truth, scores))
    assert (found.high - found.low) / 2 == pytest.approx(1.96 * error, rel=0.04)


def test_auroc_counts_groups(scored):
    single, copied = auroc(*scored), auroc(*(np.repeat(array, 4) for array in scored))
    assert (copied.low, copied.high) == pytest.approx((single.low, single.high))


def test_each_group_moves_average_precision_as_its_weight_does_in_scikit_learn(scored):
    truth, scores, _ = (array[:200] for array in scored)
    groups = np.arange(200) // 20
    weights = (1 + 1e-6 * (groups == group) for group in range(10))
    moved = [average_precision_score(truth, scores, sample_weight=own) for own in weights]
    found = average_precision(truth, scores, groups)
    assert found.influence == pytest.approx((np.array(moved) - found.value) / 1e-6, abs=1e-6)


def test_likelihood_ratios_and_predictive_values_at_another_prevalence(scored):
    truth, scores, groups = scored
    calls = scores > 0.5
    found = detection(truth, calls, groups)
    ratios = found.positive_likelihood_ratio.value, found.negative_likelihood_ratio.value
    assert ratios == pytest.approx(class_likelihood_ratios(truth, calls))
    weights = np.where(truth, 0.02 / truth.sum(), 0.98 / (~truth).sum())
    for at, side in ((found.ppv_at(0.02), True), (found.npv_at(0.02), False)):
        assert at.value == pytest.approx(precision_score(truth, calls, pos_label=side, sample_weight=weights))
        assert 0 < at.low < at.value < at.high < 1


def test_no_false_alarm_in_a_small_sample_promises_little_at_a_low_prevalence():
    truth = np.arange(40) < 10
    ppv = detection(truth, truth, np.arange(40)).ppv_at(0.01)
    assert ppv.value == 1 and ppv.low < 0.1
