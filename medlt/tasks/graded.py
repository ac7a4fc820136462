"""Each image has one grade of an ordered scale. The classes run from the mildest to the worst."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from medlt.metrics.operating import matching_threshold
from medlt.tasks.single_label import SingleLabel

_RARE = 0.25  # a share of the images


@dataclass(frozen=True)
class Graded(SingleLabel):
    """The `ordinal` rule gives the worst grade for which the risk of "this grade or worse" reaches its threshold.

    The `expected` rule gives the grade that is nearest to the mean of the probabilities.
    """

    grades: Sequence[int]
    rules = ("ordinal", "expected", *SingleLabel.rules)

    def choose_thresholds(self, probabilities: np.ndarray, truths: np.ndarray, rule: str = "") -> list[float] | None:
        """Each "this grade or worse" is called as often as it occurs, and always when it is likelier than not.

        Only a rare mildest grade may be given against such odds, since it would otherwise hardly be given at all.
        """
        if rule != "ordinal":
            return None
        risks, cases = (_or_worse(own).T[1:] for own in (probabilities, truths))
        matching = [matching_threshold(*cut) if np.ptp(cut[1]) else 0.5 for cut in zip(risks, cases, strict=True)]
        highest = [1 if truths[:, 0].mean() < _RARE else 0.5, *[0.5] * len(matching[1:])]
        return [0.0, *np.minimum(matching, highest[: len(matching)]).tolist()]

    def decide(self, probabilities: np.ndarray, cutoffs: ArrayLike, rule: str) -> np.ndarray:
        if rule in SingleLabel.rules:
            return super().decide(probabilities, cutoffs, rule)
        return self._only(self.answers(probabilities, np.asarray(cutoffs), rule))

    def answers(self, probabilities: Any, cutoffs: Any, rule: str) -> Any:
        """It takes arrays as well as torch tensors."""
        if rule == "ordinal":
            return ((_or_worse(probabilities) >= cutoffs) * 1).cumsum(1).argmax(1)  # the last that is reached
        if rule == "expected":
            mean = sum(grade * probabilities[:, index] for index, grade in enumerate(self.grades))
            midpoints = np.add(self.grades[:-1], self.grades[1:]) / 2
            return sum((mean >= midpoint) * 1 for midpoint in [-np.inf, *midpoints.tolist()]) - 1
        return super().answers(probabilities, cutoffs, rule)


def _or_worse(shares: Any) -> Any:
    return 1 - (shares.cumsum(1) - shares)
