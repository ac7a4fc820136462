from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

from medlt.metrics.intervals import mean_over_classes, paired_difference, proportion
from medlt.metrics.one_label import score
from medlt.metrics.paired import LOG_LOSS, Distance, balanced_log_loss, difference, difference_over_seeds
from medlt.tasks.single_label import SingleLabel
from tests.metrics.synthetic_cases import make_cases, random_cases


def loss_of(cases):
    even = np.full(cases.classes, 1 / cases.classes)
    losses = SingleLabel(range(cases.classes)).class_losses(cases.probabilities, cases.truths, even)
    return balanced_log_loss(losses, cases.groups)


def between(metric, first, second, index=None):
    def figure(cases):
        scores = score(cases)
        return (
            loss_of(cases)
            if metric == LOG_LOSS
            else (scores.overall if index is None else scores.classes[index])[metric]
        )

    about = None if index is None else [index]
    return difference(metric, [figure(first)], [figure(second)], [Distance.between(first, second)], about)


def blurred(cases, spread, seed=0):
    noise = np.random.default_rng(seed).normal(0, spread, cases.probabilities.shape)
    return make_cases(cases.labels, softmax(np.log(cases.probabilities) + noise, axis=1))


def test_the_log_loss_is_scikit_learns_with_balanced_weights():
    cases = random_cases(0)
    weights = compute_sample_weight("balanced", cases.labels)
    assert loss_of(cases).value == pytest.approx(log_loss(cases.labels, cases.probabilities, sample_weight=weights))


def test_a_difference_in_log_loss_agrees_with_a_stratified_bootstrap_and_may_exceed_one():
    first = random_cases(1, size=3000)
    second = blurred(first, 4)
    change = np.log(first.probabilities / second.probabilities)[np.arange(3000), first.labels]
    strata = [change[first.labels == label] for label in range(4)]
    expected = stats.bootstrap(
        strata,
        lambda *own, axis: np.mean([each.mean(axis) for each in own], 0),
        n_resamples=2000,
        method="percentile",
        random_state=0,
    )
    found = between(LOG_LOSS, first, second)
    assert found.low > 1
    assert found.value == pytest.approx(np.mean([own.mean() for own in strata]))
    assert found.high - found.low == pytest.approx(np.ptp(expected.confidence_interval), rel=0.1)


def test_a_model_differs_from_itself_by_next_to_nothing():
    cases = random_cases(2, size=1500, classes=7)
    assert 0 < between("balanced_accuracy", cases, cases).high < 0.006
    assert 0 < between("auroc", cases, cases, index=6).high < 0.003
    assert 0 < between(LOG_LOSS, cases, cases).high < 0.001


@pytest.mark.parametrize("unlike", ["probabilities", "answers", "bare answers"])
def test_models_that_agree_on_a_few_rare_cases_are_not_taken_for_one(unlike):
    first = random_cases(3, size=1500, classes=8)
    others = first.labels[:, None] != 7
    changed = blurred(first, 1.5)
    if unlike == "bare answers":
        first = second = replace(first, probabilities=1.0 * first.calls)
    elif unlike == "answers":
        second = replace(first, calls=np.where(others, changed.calls, first.calls))
    else:
        second = replace(first, probabilities=changed.probabilities)
    found = between("sensitivity", first, second, index=7)
    assert found.value == 0
    assert 1 - stats.binom.cdf(0, found.n, found.high) > 0.93  # a gain that large would have shown


@pytest.mark.parametrize("patients", [10, 30, 100])
def test_coverage_is_exactly_enough_when_every_disagreement_goes_one_way(patients):
    groups, rates = np.arange(patients), np.linspace(0.001, 0.5, 500)[:, None]
    lost = np.arange(patients + 1)
    found = [paired_difference(proportion(groups >= 0, groups), proportion(groups >= n, groups)) for n in lost]
    covers = np.hstack([(own.low <= -rates) & (-rates <= own.high) for own in found])
    assert (stats.binom.pmf(lost, patients, rates) * covers).sum(axis=1).min() >= 0.93


def test_the_spread_within_small_classes_is_the_sample_variance():
    groups, hits = np.arange(400), np.random.default_rng(4).random(400) < 0.6
    mean = mean_over_classes([proportion(hits, groups, groups // 4 == own) for own in range(100)], groups)
    assert np.square(mean.influence).sum() == pytest.approx(hits.reshape(100, 4).var(axis=1, ddof=1).sum() / 4 / 100**2)


def seeded(shares, cases):
    return [proportion(np.arange(cases) < share * cases, np.arange(cases)) for share in shares]


def test_with_very_many_cases_it_is_the_paired_t_interval_over_seeds():
    first, second = [0.5, 0.6, 0.55], [0.62, 0.61, 0.7]
    found = difference_over_seeds(seeded(first, 200_000), seeded(second, 200_000))
    assert (found.low, found.high) == pytest.approx(
        tuple(stats.ttest_rel(second, first).confidence_interval()), abs=1e-4
    )


@pytest.mark.parametrize("seeds", [1, 4])
def test_seeds_that_agree_do_not_multiply_the_cases(seeds):
    first, second = seeded([0.5, 0.6], 50)
    found, once = difference_over_seeds([first] * seeds, [second] * seeds), paired_difference(first, second)
    assert (found.value, found.low, found.high) == pytest.approx((0.1, once.low, once.high))
