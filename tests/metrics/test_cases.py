from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from medlt.metrics.overall import score_classes
from tests.metrics.synthetic_cases import random_cases


def test_each_class_is_scored_on_the_cases_whose_truth_is_known():
    rng, cases = np.random.default_rng(0), random_cases(0)
    truths = rng.choice([1, 0, np.nan], cases.truths.shape)  # any number of labels
    cases = replace(cases, truths=truths, calls=cases.probabilities > 0.2)
    for index, found in enumerate(score_classes(cases)):
        known = ~np.isnan(truths[:, index])
        truth, calls, scores = truths[known, index], cases.calls[known, index], cases.probabilities[known, index]
        expected = {
            "sensitivity": metrics.recall_score(truth, calls),
            "specificity": metrics.recall_score(truth, calls, pos_label=0),
            "ppv": metrics.precision_score(truth, calls),
            "npv": metrics.precision_score(truth, calls, pos_label=0),
            "f1": metrics.f1_score(truth, calls),
            "auroc": metrics.roc_auc_score(truth, scores),
            "average_precision": metrics.average_precision_score(truth, scores),
        }
        assert {name: own.value for name, own in found.items()} == pytest.approx(expected)
        alone = score_classes(cases[known])[index]
        assert [(own.low, own.n) for own in found.values()] == [(pytest.approx(o.low), o.n) for o in alone.values()]


def test_a_question_is_unknown_only_where_no_known_class_answers_it():
    cases = replace(random_cases(0, 4, 2), truths=np.array([[1, np.nan], [0, np.nan], [0, 0], [1, 1]]))
    np.testing.assert_array_equal(cases.truth([0, 1]), [1, np.nan, 0, 1])
