import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, logit
from sklearn.metrics import balanced_accuracy_score, log_loss

from medlt.files import read_own_csv, write_csv
from medlt.tasks.multi_label import MultiLabel

TASK, NAN = MultiLabel(["Mass", "NA", "007"]), np.nan
PREVALENCE = np.array([0.3, 0.1, 0.02])


def made(images, seed=0):
    """True log odds, and truths drawn from them with a fifth unknown."""
    random = np.random.default_rng(seed)
    truths = (random.random((images, 3)) < PREVALENCE).astype(float)
    odds = 1.5 * (random.normal(size=truths.shape) + 1.5 * truths) - 1.5**2 / 2 + logit(PREVALENCE)
    return odds, np.where(random.random(truths.shape) < 0.2, NAN, truths)


def test_cells_become_truths_and_back():
    cells = ["", "Mass|007", "NA?|007", "Mass?"]
    np.testing.assert_array_equal(TASK.truths(cells), [[0, 0, 0], [1, 0, 1], [0, NAN, 1], [NAN, 0, 0]])
    assert TASK.cells(TASK.truths(cells)).tolist() == cells
    assert TASK.cells(TASK.truths(cells) == 1).tolist() == ["", "Mass|007", "007", ""]
    assert np.isnan(TASK.truths(["Mass|7", "?", NAN])).all() and TASK.truths([]).shape == (0, 3)


def test_predictions_name_the_present_findings_and_keep_the_unknown_in_their_own_columns(tmp_path):
    cells = ["", "NA?|007"]
    write_csv(tmp_path / "p.csv", TASK.label_columns(cells))
    assert (tmp_path / "p.csv").read_text() == "label,y_Mass,y_NA,y_007\n,0,0,0\n007,0,,1\n"
    for table in (TASK.label_columns(cells), read_own_csv(tmp_path / "p.csv")):
        np.testing.assert_array_equal(TASK.stated_truths(table), TASK.truths(cells))


def test_an_image_has_a_class_row_for_each_finding_that_is_present():
    rows = TASK.class_rows(pd.DataFrame({"label": ["Mass|NA", "", "NA?|007"]}, index=[5, 6, 7]))
    assert list(rows["label"].items()) == [(5, "Mass"), (5, "NA"), (7, "007")]


def test_conflicting_labels_vote_finding_by_finding():
    assert TASK.majority(["Mass|NA|007?", "Mass|007?", "Mass?|007?"]) == "Mass|007?"
    assert TASK.majority(["Mass|NA", "Mass"]) is None


def test_calibration_recovers_each_findings_true_probabilities():
    odds, truths = made(30_000)
    logits = (odds - logit(PREVALENCE)) * [2, 3, 2.5] + [3, 2, 4]
    found = TASK.probabilities(logits, *TASK.calibrate(logits, truths, PREVALENCE, TASK.neutral_prior))
    assert (np.abs(found - expit(odds)).mean(0) < 0.06 * PREVALENCE).all()


def test_a_finding_with_no_validation_case_is_calibrated_like_the_others_and_not_taken_for_absent():
    odds, truths = made(3000)
    truths[:, 2] = 0
    logits = 2 * (odds - logit(PREVALENCE)) + 3
    found = TASK.probabilities(logits, *TASK.calibrate(logits, truths, PREVALENCE, TASK.neutral_prior))
    assert found[:, 2].mean() == pytest.approx(expit(odds[:, 2]).mean(), rel=0.3)


def test_each_threshold_makes_as_many_calls_as_there_are_known_cases():
    odds, truths = made(500)
    thresholds = TASK.choose_thresholds(expit(odds), truths)
    calls = TASK.decide(expit(odds), thresholds, "balanced") & ~np.isnan(truths)
    assert calls.sum(0).tolist() == (truths == 1).sum(0).tolist()
    assert (TASK.decide(expit(odds), thresholds, "accuracy") == (odds >= 0)).all()


def test_balanced_figures_match_scikit_learns_with_unknown_cells_masked():
    odds, truths = made(400)
    truths[:, 2] = 0  # cannot be measured
    losses, accuracies = [], []
    for even, truth in zip(expit(odds - logit(PREVALENCE)).T[:2], truths.T, strict=False):
        even, truth = even[~np.isnan(truth)], truth[~np.isnan(truth)].astype(int)
        losses.append(log_loss(truth, even, sample_weight=1 / np.bincount(truth)[truth]))
        accuracies.append(balanced_accuracy_score(truth, even > 0.5))
    assert TASK.balanced_losses(expit(odds), truths, PREVALENCE).sum() == pytest.approx(np.mean(losses))
    assert TASK.balanced_accuracy(expit(odds), truths, PREVALENCE) == pytest.approx(np.mean(accuracies))


def test_the_risk_of_any_finding_is_the_same_in_numpy_and_torch():
    probabilities = np.array([[0.5, 0.2, 0.1]])
    assert TASK.risk(probabilities, [0, 2]) == pytest.approx([0.55])
    assert TASK.risk(TASK.activate(torch.tensor(logit(probabilities))), [0, 2]).numpy() == pytest.approx([0.55])
