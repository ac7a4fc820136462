"""Class-conditional conformal sets: the diseases that cannot be ruled out for an image."""

from dataclasses import dataclass
from math import ceil, floor

import numpy as np
from numpy.typing import ArrayLike

from medlt.metrics.cases import first_of_each

_ROUNDING = 1e-9  # so that 20 × (1 − 0.95) counts as 1


def groups_needed(level: float) -> int:
    """The fewest validation groups that can promise `level`: 19 for 95%."""
    return max(ceil(level / (1 - level) - _ROUNDING), 1)


def threshold_for(scores: np.ndarray, level: float) -> float:
    """The highest score that a new case reaches with probability `level`, or 0 when the scores are too few to tell."""
    rank = min(floor((len(scores) + 1) * (1 - level) + _ROUNDING), len(scores))
    return float(np.sort(scores)[rank - 1]) if rank else 0.0


@dataclass(frozen=True)
class Conformal:
    """Each array has an entry per class."""

    level: float
    groups: np.ndarray  # validation groups
    thresholds: np.ndarray  # 0 for a class with too few groups, which is therefore in every set

    @property
    def too_few(self) -> np.ndarray:
        return self.groups < groups_needed(self.level)

    def sets(self, probabilities: np.ndarray) -> np.ndarray:
        """Whether each class is in each image's set."""
        return probabilities >= self.thresholds


def fit_conformal(probabilities: np.ndarray, labels: ArrayLike, groups: ArrayLike, level: float) -> Conformal:
    """Fit on validation rows, counting the first image of each group. `labels` are class indices."""
    labels = np.asarray(labels)
    counted = first_of_each(np.asarray(groups), labels)
    scores = [probabilities[counted & (labels == index), index] for index in range(probabilities.shape[1])]
    return conformal_from(scores, level)


def conformal_from(scores: list[np.ndarray], level: float) -> Conformal:
    """`scores` holds each class's probabilities on its own validation cases, one for each group."""
    return Conformal(
        level,
        groups=np.array([len(own) for own in scores]),
        thresholds=np.array([threshold_for(own, level) for own in scores]),
    )
