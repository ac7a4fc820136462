"""How doubtful each label is, by a model that saw neither the image nor its group.

A label is doubtful where that model finds it less likely than the rate at which it turns up on images that are
nothing like its class. Both shrink with a class's size, so rarity alone raises no doubt.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression

from medlt import console
from medlt.curation.likeness import standardised
from medlt.data.checks.grouping import is_labelled_by_group
from medlt.metrics.calibration import fit_calibration
from medlt.tasks.base import Task

LEAST_GROUPS = 5  # a class with fewer cannot be learnt while one of them is held out
_LANDMARKS, _GAMMA, _COMPONENTS = 1500, 0.5, 400  # of the Gaussian kernel, which ranks better than a linear probe
_INVERSE_PENALTY = 3
_FOLDS = (5, 10)  # the second pass learns without the suspects of the first
_SUSPECTS = 0.05
_LEAST_LIKE = 0.3  # the share of the other classes' images that are least like a class


class Doubts(NamedTuple):
    scores: np.ndarray  # from 0 to 1; 0 where the model agrees, or cannot judge
    suggested: np.ndarray  # cells
    unjudged: list[str]  # classes


def doubt_labels(task: Task, embeddings: np.ndarray, cells: pd.Series, groups: np.ndarray) -> Doubts:
    cases = _cases(cells, groups)
    first = np.unique(cases, return_index=True)[1]
    pooled = pd.DataFrame(embeddings).groupby(cases).mean().to_numpy()
    kernel = Nystroem(gamma=_GAMMA, n_components=min(_LANDMARKS, len(pooled)), random_state=0)
    features = kernel.fit_transform(standardised(pooled))
    if len(features) > _COMPONENTS:
        features = PCA(_COMPONENTS, random_state=0).fit_transform(features)
    judge = _one_class_each if task.exclusive else _finding_by_finding
    scores, suggested, judged = judge(features, task.truths(cells.iloc[first]), groups[first])
    unjudged = [code for code, is_judged in zip(task.codes, judged, strict=True) if not is_judged]
    return Doubts(scores[cases], task.cells(suggested)[cases], unjudged)


def _cases(cells: pd.Series, groups: np.ndarray) -> np.ndarray:
    """Each image's case. Where labels are given to whole groups, a group's images are judged together."""
    if not is_labelled_by_group(cells, groups):
        return np.arange(len(cells))
    return pd.DataFrame({"group": groups, "label": cells.to_numpy()}).groupby(["group", "label"]).ngroup().to_numpy()


def _one_class_each(features: np.ndarray, truths: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, ...]:
    scores, suggested = np.zeros(len(truths)), truths.copy()
    judged = np.array([len(np.unique(groups[cases])) >= LEAST_GROUPS for cases in truths.T == 1])
    if judged.sum() < 2:
        return scores, suggested, np.zeros_like(judged)
    rows = np.flatnonzero(truths[:, judged].any(1))
    scores[rows], instead = _doubts(features[rows], truths[rows][:, judged].argmax(1), groups[rows])
    suggested[rows] = np.flatnonzero(judged)[instead][:, None] == np.arange(truths.shape[1])
    return scores, suggested, judged


def _finding_by_finding(features: np.ndarray, truths: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, ...]:
    """An image is as doubtful as its most doubtful finding, which is the only one that the suggestion changes."""
    scores, judged = np.zeros(truths.shape), np.zeros(truths.shape[1], bool)
    for finding, column in enumerate(truths.T):
        known = ~np.isnan(column)
        absent_or_present = np.stack([1 - column[known], column[known]], axis=1)
        scores[known, finding], _, both = _one_class_each(features[known], absent_or_present, groups[known])
        judged[finding] = both.all()
    changed = (scores.argmax(1)[:, None] == np.arange(truths.shape[1])) & (scores > 0)
    return scores.max(1), np.where(changed, 1 - truths, truths), judged


def _doubts(features: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each case's score, and the likeliest of the other classes."""
    own, shares = (np.arange(len(labels)), labels), np.bincount(labels) / len(labels)
    trusted = np.ones(len(labels), bool)
    for folds in _FOLDS:
        logits = _out_of_fold(features, labels, _dealt(labels, groups, folds), trusted)
        temperature, offsets = fit_calibration(logits, labels, shares, np.full(len(shares), 1 / len(shares)))
        probabilities = softmax(logits / temperature + offsets, axis=1)
        by_mistake = _stray_rates(probabilities, labels)[labels]
        scores = np.where(probabilities[own] < shares[labels], by_mistake / (by_mistake + probabilities[own]), 0)
        in_its_class = pd.Series(scores).groupby(labels).rank(pct=True).to_numpy()
        trusted = (scores <= np.quantile(scores, 1 - _SUSPECTS)) | (in_its_class <= 0.5)
    probabilities[own] = 0
    return scores, probabilities.argmax(1)


def _stray_rates(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How often each label is on the images least like its class. With few images, it tends to the class's share."""
    rates = []
    for label, column in enumerate(probabilities.T):
        share = np.mean(labels == label)
        least_like = labels[np.argsort(column)[: int(_LEAST_LIKE * (1 - share) * len(labels))]]
        rates.append(((least_like == label).sum() + 1) / (len(least_like) + 1 / share))
    return np.array(rates)


def _dealt(labels: np.ndarray, groups: np.ndarray, folds: int) -> np.ndarray:
    """Each case's fold. Groups are dealt out in turn, those with the rarest class first."""
    order = np.lexsort((np.random.default_rng(0).random(len(labels)), labels, np.bincount(labels)[labels]))
    return pd.Index(pd.unique(groups[order])).get_indexer(groups) % folds


def _out_of_fold(features: np.ndarray, labels: np.ndarray, folds: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    logits = np.zeros((len(labels), labels.max() + 1))  # a class that a fold cannot learn is neither for nor against
    with console.progress("Judging the labels", folds.max() + 1) as advance:
        for fold in np.unique(folds):
            learnt, held_out = trusted & (folds != fold), folds == fold
            if len(np.unique(labels[learnt])) > 1:
                model = LogisticRegression(C=_INVERSE_PENALTY, class_weight="balanced", tol=1e-3, max_iter=300)
                own = model.fit(features[learnt], labels[learnt]).predict_log_proba(features[held_out])
                logits[np.ix_(held_out, model.classes_)] = own - own.mean(1, keepdims=True)
            advance(1)
    return logits
