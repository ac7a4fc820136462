import numpy as np
import pandas as pd
import pytest

from medlt.curation.labels import doubt_labels
from medlt.tasks.multi_label import MultiLabel
from medlt.tasks.single_label import SingleLabel

CODES = np.array(["common", "middling", "rare", "tiny"])


def clusters(counts, apart, seed=0):
    classes = np.repeat(np.arange(len(counts)), counts)
    return apart * np.eye(12)[classes] + np.random.default_rng(seed).normal(size=(len(classes), 12)), CODES[classes]


def doubts_of(embeddings, labels, groups=None):
    groups = np.arange(len(labels)) if groups is None else groups
    return doubt_labels(SingleLabel(CODES.tolist()), embeddings, pd.Series(labels), groups)


def test_wrong_labels_come_first_with_the_right_one_suggested():
    embeddings, truth = clusters([90, 40, 16, 2], apart=7)
    labels, wrong = truth.copy(), [0, 1, 95, 135]
    labels[wrong] = ["rare", "middling", "common", "common"]
    doubts = doubts_of(embeddings, labels)
    assert sorted(np.argsort(-doubts.scores)[:4]) == wrong
    assert doubts.suggested[wrong].tolist() == truth[wrong].tolist()
    assert doubts.unjudged == ["tiny"]
    assert not doubts.scores[truth == "tiny"].any()


@pytest.mark.parametrize("apart", [2, pytest.param(0, marks=pytest.mark.slow)])
def test_a_rare_class_is_not_flagged_for_being_rare(apart):
    """Ranking by the probability of the label would give it nearly every place."""
    shares = []
    for seed in range(3):
        embeddings, labels = clusters([110, 40, 15], apart, seed)
        shares.append(np.mean(labels[np.argsort(-doubts_of(embeddings, labels).scores)[:15]] == "rare"))
    assert np.mean(shares) < 0.35


def test_a_group_cannot_vouch_for_itself():
    embeddings, labels = clusters([40, 30], apart=6)
    groups = np.r_[np.arange(70), [0] * 12, 1]
    embeddings = np.r_[embeddings, embeddings[[0] * 12 + [1]]]
    labels = np.r_[labels, ["middling"] * 13]  # the second group has two labels, so images are judged one by one
    labels[0] = "middling"
    assert set(np.argsort(-doubts_of(embeddings, labels, groups).scores)[:14]) == {0, *range(70, 83)}


def test_findings_are_judged_one_by_one_and_unknown_ones_never():
    random, task = np.random.default_rng(0), MultiLabel(["A", "B", "C"])
    truths = np.c_[random.random((150, 2)) < [0.4, 0.25], np.zeros(150)]
    truths[:3] = [[1, 1, 0], [0, 0, 0], [1, 0, 0]]
    embeddings = 9 * truths @ np.eye(3, 10) + random.normal(size=(150, 10))
    cells = task.cells(truths)
    cells[:3] = ["A|C?", "B", "A?"]
    doubts = doubt_labels(task, embeddings, pd.Series(cells), np.arange(150))
    assert set(np.argsort(-doubts.scores)[:2]) == {0, 1}
    assert doubts.suggested[:3].tolist() == ["A|B|C?", "", "A?"]
    assert doubts.unjudged == ["C"]
