"""Whether an attribute of the images, such as their clinic, could serve a model as a shortcut.

That takes two things (Drenkow et al. 2025): it must go with a disease, and the model's features must reveal it.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import bdtrc

from medlt.metrics.banding import REST, banded
from medlt.metrics.detection import auroc
from medlt.metrics.identifying import LEAST_GROUPS
from medlt.metrics.intervals import Estimate

_STRONG_GAP = 0.3
_SIGNIFICANCE = 0.001  # for one attribute, over all classes and sets of levels
_FOLDS = 5
_LEAST_ON_EACH_SIDE = 3  # images of one label, with the attribute and without


class Link(NamedTuple):
    """The levels of an attribute that are commoner in one class, and their share there and among the other images."""

    target: int
    levels: list[str]
    share: float
    other_share: float
    is_clear: bool  # beyond chance

    @property
    def gap(self) -> float:
        return self.share - self.other_share

    @property
    def is_strong(self) -> bool:
        return self.is_clear and self.gap >= _STRONG_GAP


def levels_of(values: pd.Series, groups: np.ndarray) -> np.ndarray:
    """Numbers in bands and rare values pooled, so that a column of unique values cannot seem to predict anything."""
    levels = pd.Series(banded(values).astype(object))
    return levels.where(pd.Series(groups).groupby(levels).transform("nunique") >= LEAST_GROUPS, REST).to_numpy()


def strongest_link(levels: np.ndarray, truths: np.ndarray, groups: np.ndarray) -> Link | None:
    """The clear link with the widest gap between its shares, or else the likeliest. None if nothing varies.

    Each class is set against the rest, so that a rare one counts in full. The images of a group share a weight of 1.
    """
    places, names = pd.factorize(levels, sort=True)
    if len(names) < 2:
        return None
    weights, found = 1 / np.bincount(groups)[groups], []
    by_level = csr_array((weights, (places, np.arange(len(places)))))
    counts = ((by_level @ (truths == value)).T for value in (1, 0))
    for target, (cases, others) in enumerate(zip(*counts, strict=True)):
        pointing = cases * others.sum() > others * cases.sum() + 1e-9
        if pointing.any():
            # An exact binomial test, allowing for every class and set of levels that could have been chosen.
            overall = (cases + others)[pointing].sum() / (cases + others).sum()
            chance = bdtrc(round(cases[pointing].sum()) - 1, round(cases.sum()), overall)
            is_clear = bool(chance * (2 ** len(names) - 2) * truths.shape[1] < _SIGNIFICANCE)
            share, other_share = (float(own[pointing].sum() / own.sum()) for own in (cases, others))
            rank = (is_clear, round(share - other_share, 6) if is_clear else -chance, -cases.sum())
            found.append((rank, Link(target, names[pointing].tolist(), share, other_share, is_clear)))
    return max(found)[1] if found else None


def revealed(features: np.ndarray, marks: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> list[list[Estimate]]:
    """For each boolean column of `marks`, the AUROC at which `features` tell it within each label that has enough.

    The scores come from a ridge regression on other groups' images, after each label's mean is taken out. So features
    that know only the label score 0.5.
    """
    labels, penalty = pd.factorize(labels)[0], features.shape[1] * np.eye(features.shape[1])
    scores, standard = np.zeros(marks.shape), features / (features.std(0) + 1e-6)
    for fold in range(min(_FOLDS, groups.max() + 1) if groups.any() else 0):
        held_out = groups % _FOLDS == fold
        inputs, targets = (_less_means(own[~held_out], labels[~held_out]) for own in (standard, marks))
        weights = np.linalg.solve(inputs.T @ inputs + penalty, inputs.T @ targets)
        scores[held_out] = (standard[held_out] - standard.mean(0)) @ weights
    found = []
    for mark, score in zip(marks.T, scores.T, strict=True):
        fewer = np.minimum(np.bincount(labels, mark), np.bincount(labels, ~mark))
        strata = np.flatnonzero(fewer >= _LEAST_ON_EACH_SIDE)
        found.append([auroc(np.where(labels == own, mark, np.nan), score, groups) for own in strata])
    return found


def _less_means(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return values - pd.DataFrame(values, dtype=float).groupby(labels).transform("mean").to_numpy()
