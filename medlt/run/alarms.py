"""Each question's risk, and an alarm for each question and class, at the thresholds that the report shows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from medlt.errors import MedltError, listing
from medlt.metrics.conformal import groups_needed
from medlt.metrics.operating import KnownCases
from medlt.run.schema import RunInfo
from medlt.tasks.base import RiskScaling


def question_classes(info: RunInfo) -> dict[str, list[int]]:
    return {question.code: sorted({*map(info.card.codes.index, question.positive)}) for question in info.questions}


def conditions(info: RunInfo) -> list[list[int]]:
    """The classes of each question, and then each class alone."""
    return [*question_classes(info).values(), *([index] for index in range(len(info.card.codes)))]


class Alarms:
    """`known`, and every list here, has an entry for each of `conditions`."""

    def __init__(
        self, info: RunInfo, known: Sequence[Sequence[Any]], risks: Mapping[str, RiskScaling], sensitivity: float
    ) -> None:
        if not 0 < sensitivity < 1:
            raise MedltError(f"--sensitivity: expected a fraction between 0 and 1, such as 0.95, found {sensitivity}.")
        asked = [question.code for question in info.questions]
        self.task, self.sensitivity, self.conditions = info.task, sensitivity, conditions(info)
        self.known, self.scalings = [KnownCases(*own) for own in known], [risks.get(code) for code in asked]
        self.names = [*asked, *(f"{code}_alone" if code in asked else code for code in info.card.codes)]
        self.risk_columns, self.columns = [f"risk_{code}" for code in asked], [f"alarm_{name}" for name in self.names]
        self.thresholds = [own.threshold(sensitivity) for own in self.known]
        self.with_threshold = [index for index, threshold in enumerate(self.thresholds) if threshold is not None]

    def risks(self, probabilities: Any) -> list[Any]:
        """Of an array or a torch tensor, for each question."""
        return [self.task.risk(probabilities, *own) for own in zip(self.conditions, self.scalings, strict=False)]

    def table(self, probabilities: np.ndarray) -> dict[str, np.ndarray]:
        """Every risk's column, and that of each alarm that has a threshold."""
        risks = self.risks(probabilities)
        scores = [*risks, *probabilities.T]
        alarms = {self.columns[index]: scores[index] >= self.thresholds[index] for index in self.with_threshold}
        return dict(zip(self.risk_columns, risks, strict=True)) | alarms

    def description(self) -> list[dict[str, Any]]:
        return [
            {
                "column": column,
                "classes": [self.task.codes[index] for index in positive],
                "threshold": threshold,
                "validation_groups": known.groups,
            }
            for column, positive, threshold, known in zip(
                self.columns, self.conditions, self.thresholds, self.known, strict=True
            )
        ]

    @property
    def unset(self) -> list[str]:
        return [name for name, threshold in zip(self.names, self.thresholds, strict=True) if threshold is None]

    def warnings(self) -> Iterator[str]:
        if self.unset:
            fewest = min(own.groups for own in self.known)
            supported = 100 * fewest // (fewest + 1) / 100
            yield (
                f"There is no alarm for {listing(self.unset)}: one at {self.sensitivity * 100:g}% sensitivity takes "
                f"{groups_needed(self.sensitivity)} independent validation cases."
                + (f" The data supports --sensitivity {supported:g} for all." if supported else "")
            )
