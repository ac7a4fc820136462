from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from medlt.metrics.overall import score_classes
from tests.metrics.synthetic_cases import make_cases, random_cases


def largest(scores):
    return scores == scores.max(axis=1, keepdims=True)


def test_each_class_is_scored_on_the_cases_whose_truth_is_known():
    rng, cases = np.random.default_rng(0), random_cases(0)
    truths = rng.choice([1, 0, np.nan], cases.truths.shape)  # any number of labels
    cases = replace(cases, truths=truths, calls=cases.probabilities > 0.2)
    for index, found in enumerate(score_classes(cases).classes):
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
        alone = score_classes(cases[known]).classes[index]
        assert [(own.low, own.n) for own in found.values()] == [(pytest.approx(o.low), o.n) for o in alone.values()]


def test_a_question_is_unknown_only_where_no_known_class_answers_it():
    cases = replace(random_cases(0, 4, 2), truths=np.array([[1, np.nan], [0, np.nan], [0, 0], [1, 1]]))
    np.testing.assert_array_equal(cases.truth([0, 1]), [1, np.nan, 0, 1])


def test_a_patient_with_two_labels_pools_into_two_cases_of_one_group():
    probabilities = [[0.6, 0.4], [0.6, 0.4], [0.0, 1.0], [0.1, 0.9], [0.8, 0.2]]
    metadata = {"sex": ["", "f", "f", "f", "m"], "site": ["arm", "leg", "arm", "ear", "ear"]}
    cases = make_cases([0, 0, 0, 1, 0], probabilities, groups=[0, 0, 0, 0, 1], **metadata)
    pooled = cases.pooled(lambda own: largest(own.probabilities), largest)
    assert pooled.probabilities == pytest.approx(np.array([[0.4, 0.6], [0.1, 0.9], [0.8, 0.2]]))
    assert (pooled.labels.tolist(), pooled.images.tolist()) == ([0, 1, 0], [3, 1, 1])
    assert (pooled.predicted.tolist(), pooled.own_calls.argmax(1).tolist()) == ([1, 1, 0], [0, 1, 0])
    assert (pooled.group_count, pooled.mixed_groups()) == (2, 1)
    assert pooled.metadata.to_dict("list") == {"sex": ["f", "f", "m"], "site": ["", "ear", "ear"]}
