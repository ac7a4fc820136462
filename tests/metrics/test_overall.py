from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from sklearn import metrics

from medlt.metrics.intervals import paired_difference
from medlt.metrics.one_label import confusion_matrix, matthews_correlation, quadratic_kappa, score
from medlt.metrics.overall import mean_figure, score_classes
from tests.metrics.synthetic_cases import make_cases, random_cases


@pytest.mark.parametrize(("seed", "classes"), [(0, 2), (1, 3), (2, 7)])
def test_values_match_scikit_learn(seed, classes):
    cases = random_cases(seed, classes=classes)
    true, called, p = cases.labels, cases.predicted, cases.probabilities
    scores = score(cases, grades=range(cases.classes))
    expected = {
        "accuracy": metrics.accuracy_score(true, called),
        "balanced_accuracy": metrics.balanced_accuracy_score(true, called),
        "macro_f1": metrics.f1_score(true, called, average="macro"),
        "macro_auroc": metrics.roc_auc_score(np.eye(classes)[true], p),
        "mcc": metrics.matthews_corrcoef(true, called),
        "quadratic_kappa": metrics.cohen_kappa_score(true, called, weights="quadratic"),
        "brier": np.square(p - np.eye(classes)[true]).sum(1).mean()
        if classes > 2
        else metrics.brier_score_loss(true, p[:, 1]),
    }
    assert {name: scores.overall[name].value for name in expected} == pytest.approx(expected)
    assert (confusion_matrix(cases) == metrics.confusion_matrix(true, called)).all()
    for figures in [*scores.classes, scores.overall]:
        assert all(found.low <= found.value <= found.high for found in figures.values())


@pytest.mark.parametrize("figure", [matthews_correlation, lambda cases: quadratic_kappa(cases, range(cases.classes))])
def test_the_spread_of_an_agreement_matches_the_jackknife(figure):
    cases = random_cases(4)
    left_out = [figure(cases[cases.ids != index]).value for index in cases.ids]
    jackknife = np.sqrt((len(cases) - 1) * np.var(left_out))
    assert np.linalg.norm(figure(cases).influence) == pytest.approx(jackknife, rel=0.03)


def test_no_interval_collapses_on_a_perfect_score():
    labels = np.repeat([0, 1, 2], 3)
    scores = score(make_cases(labels, np.eye(3)[labels]), grades=range(3))
    for figures in [*scores.classes, scores.overall]:
        assert all(found.high - found.low > 0.25 for found in figures.values())


def test_one_case_per_class_still_gives_balanced_accuracy_a_binomial_width():
    labels = np.arange(40)
    found = score(make_cases(labels, np.eye(40)[labels // 2 * 2])).overall["balanced_accuracy"]
    assert found.value == 0.5 and found.low < 0.35 and found.high > 0.65


def test_what_cannot_be_computed_is_unknown_and_left_out_of_means():
    scores = score(make_cases([0, 0, 1, 1], np.eye(3)[[0, 2, 0, 0]]))
    assert not scores.classes[1]["ppv"].known and scores.classes[1]["f1"].value == 0
    assert not any(scores.classes[2][name].known for name in ("sensitivity", "f1", "auroc", "average_precision"))
    assert scores.overall["balanced_accuracy"].value == 0.25
    one_class = score(make_cases([0, 0], np.eye(2)[[0, 0]]), grades=range(2)).overall
    assert not any(one_class[name].known for name in ("macro_auroc", "mcc", "quadratic_kappa"))


def test_kappa_keeps_the_distance_across_an_absent_grade():
    grades, true, called = np.array([0, 1, 4]), [0, 0, 1, 1, 2, 2], [0, 1, 1, 1, 1, 2]
    expected = metrics.cohen_kappa_score(grades[true], grades[called], labels=range(5), weights="quadratic")
    assert quadratic_kappa(make_cases(true, np.eye(3)[called]), [0, 1, 4]).value == pytest.approx(expected)


@pytest.mark.parametrize("cases_each", [1, 2])
def test_equally_good_models_seldom_differ_though_every_class_is_tiny(cases_each):
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(30), cases_each)

    def model():
        return score(make_cases(labels, 2 * np.eye(30)[labels] + rng.normal(size=(len(labels), 30)))).overall

    pairs = list(combinations([model() for _ in range(12)], 2))
    for name in ("balanced_accuracy", "macro_f1", "macro_auroc"):
        changes = [paired_difference(first[name], second[name]) for first, second in pairs]
        assert np.mean([change.low <= 0 <= change.high for change in changes]) >= 0.9


def test_average_precision_matches_scikit_learn_where_scores_tie():
    cases = random_cases(3)
    cases = make_cases(cases.labels, cases.probabilities.round(1))
    expected = metrics.average_precision_score(cases.truths, cases.probabilities, average=None)
    assert [own["average_precision"].value for own in score_classes(cases)] == pytest.approx(expected)


def test_the_interval_of_mean_average_precision_allows_for_the_excess_of_rare_findings():
    rng = np.random.default_rng(0)
    truths = np.tile(np.arange(300)[:, None] < 3, 200)
    cases = replace(make_cases(np.zeros(300), truths + rng.normal(size=truths.shape)), truths=truths)
    many = np.arange(200_000) < 2_000
    true_value = metrics.average_precision_score(many, many + rng.normal(size=len(many)))
    found = mean_figure(score_classes(cases), "average_precision", cases.groups)
    assert found.low < true_value < 0.7 * found.value
