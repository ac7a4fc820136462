"""A threshold set on validation cases for a target sensitivity, and what it does on test cases."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from medlt.metrics.cases import Cases
from medlt.metrics.conformal import groups_needed, threshold_for
from medlt.metrics.intervals import count_groups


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
    fewest = min(count_groups(validation.groups[which]) for which in sick.values())
    if fewest < groups_needed(sensitivity):
        return OperatingPoint(fewest, {})
    return OperatingPoint(fewest, {fold: threshold_for(scores[which], sensitivity) for fold, which in sick.items()})
