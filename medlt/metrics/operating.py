"""Thresholds set on validation cases, and what they do on test cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from medlt.metrics.calibration import log_odds
from medlt.metrics.cases import Cases
from medlt.metrics.conformal import groups_needed


class KnownCases(NamedTuple):
    """The scores of one condition's validation cases, from which its alarm can be set at any sensitivity."""

    scores: list[float]  # from low to high
    groups: int
    group_size: float  # the images in a typical image's group

    @classmethod
    def of(cls, scores: np.ndarray, groups: np.ndarray) -> Self:
        sizes = np.unique(groups, return_counts=True)[1]
        return cls(np.sort(scores).tolist(), len(sizes), float(sizes @ sizes / max(sizes.sum(), 1)))

    def threshold(self, sensitivity: float) -> float | None:
        """The highest threshold that still finds this share of the images if one more whole group is missed.

        A group's images are missed together, so allowing for one more image would fall short of the target on average.
        None when the groups are too few.
        """
        if self.groups < groups_needed(sensitivity):
            return None
        misses = floor((len(self.scores) + self.group_size) * (1 - sensitivity) - self.group_size + 1e-9)
        return self.scores[min(max(misses, 0), len(self.scores) - 1)]


@dataclass(frozen=True)
class OperatingPoint:
    validation_groups: int  # with the condition, in the fold that has fewest
    thresholds: dict[int, float]  # by fold; empty when the groups are too few

    @property
    def supported_sensitivity(self) -> float:
        """The highest target that the validation groups allow."""
        return self.validation_groups / (self.validation_groups + 1)

    def calls(self, cases: Cases, positive: Sequence[int]) -> np.ndarray:
        return cases.scores(positive) >= np.array([self.thresholds[fold] for fold in cases.folds.tolist()])


def choose_operating_point(
    validation: Cases, folds: Sequence[int], positive: Sequence[int], sensitivity: float
) -> OperatingPoint:
    """Each fold's threshold comes from that fold's validation cases alone."""
    scores, truth = validation.scores(positive), validation.truth(positive) == 1
    sick = {fold: truth & (validation.folds == fold) for fold in folds}
    known = {fold: KnownCases.of(scores[which], validation.groups[which]) for fold, which in sick.items()}
    thresholds = {fold: found for fold, own in known.items() if (found := own.threshold(sensitivity)) is not None}
    return OperatingPoint(
        min(own.groups for own in known.values()), thresholds if len(thresholds) == len(known) else {}
    )


def matching_threshold(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The threshold that makes as many calls as there are cases, so that false calls are as many as misses.

    It makes at least one call. Maximising F1 or Youden's index would call a rare finding many times for each case.
    """
    ranked = np.sort(probabilities[~np.isnan(truth)])[::-1]
    if len(ranked) < 2:
        return 0.5
    calls = min(max(int((truth == 1).sum()), 1), len(ranked) - 1)
    return float(expit(log_odds(ranked[calls - 1 : calls + 1]).mean()))
