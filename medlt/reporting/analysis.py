"""The report's options, and the figures that several of its sections share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real

import numpy as np

from medlt.errors import MedltError, nearest
from medlt.metrics.detection import Detection, auroc, average_precision, detection
from medlt.metrics.intervals import Estimate, proportion
from medlt.metrics.long_tail import Band, attribute_bands, class_bands
from medlt.metrics.operating import OperatingPoint, choose_operating_point
from medlt.metrics.overall import Figures
from medlt.metrics.subgroups import Subgroup, subgroups
from medlt.reporting.privacy import identifying_columns
from medlt.reporting.results import FEW_GROUPS, Results


@dataclass(frozen=True)
class Setting:
    """One way of turning probabilities into yes or no, and what it did."""

    detection: Detection
    found_by_class: dict[int, Estimate]  # for a question: the share of each of its diseases that got a yes


@dataclass(frozen=True)
class Condition:
    """A disease against all others, or a clinical question."""

    code: str
    name: str
    positive: list[int]
    is_question: bool
    share: float  # of the scored cases
    stated_prevalence: float | None
    as_is: Setting  # by the `predicted` column
    operating_point: OperatingPoint
    at_target: Setting | None  # none without a threshold, or without test cases to try it on
    auroc: Estimate
    average_precision: Estimate

    @property
    def too_few(self) -> bool:
        return self.as_is.detection.sensitivity.groups < FEW_GROUPS

    @property
    def title(self) -> str:
        return f"{self.name}?" if self.is_question else self.name

    @property
    def key(self) -> dict[str, object]:
        return {"kind": "question" if self.is_question else "disease", "code": self.code}

    def at_prevalence(self, setting: Setting) -> Figures:
        if not (stated := self.stated_prevalence):
            return {}
        return {
            "stated_prevalence": Estimate(stated, stated, stated),
            "ppv_at_prevalence": setting.detection.ppv_at(stated),
            "npv_at_prevalence": setting.detection.npv_at(stated),
        }


@dataclass(frozen=True)
class Analysis:
    results: Results
    sensitivity: float = 0.95
    prevalence: Mapping[str, float] = field(default_factory=dict)
    images: bool = False

    def __post_init__(self) -> None:
        _require_fraction("--sensitivity", self.sensitivity, "0.95")
        codes = [*self.results.codes, *(question.code for question in self.results.info.card.questions)]
        for code, share in self.prevalence.items():
            if code not in codes:
                raise MedltError(f"--prevalence: '{code}' is no class or question of this run. {nearest(code, codes)}")
            _require_fraction(f"--prevalence {code}", share, "0.02 for 2%")

    @cached_property
    def questions(self) -> list[Condition]:
        codes, asked = self.results.codes, self.results.info.card.questions
        return [self._condition(q.code, q.name, sorted({*map(codes.index, q.positive)}), True) for q in asked]

    @cached_property
    def diseases(self) -> list[Condition]:
        return [self._condition(code, self.results.names[i], [i], False) for i, code in enumerate(self.results.codes)]

    @cached_property
    def conditions(self) -> list[Condition]:
        return self.questions + self.diseases

    @cached_property
    def identifying_columns(self) -> list[str]:
        return identifying_columns(self.results, self._columns)

    @cached_property
    def subgroups(self) -> dict[str, list[Subgroup]]:
        columns = [name for name in self._columns if name not in self.identifying_columns]
        by_column = {
            name: subgroups(self.results.cases, name, [c.positive for c in self.conditions]) for name in columns
        }
        return {name: levels for name, levels in by_column.items() if len(levels) > 1}

    @cached_property
    def bands(self) -> list[Band]:
        cases = self.results.cases
        return (
            class_bands(cases, self.results.training_counts) + attribute_bands(cases) if self.results.protocol else []
        )

    @property
    def _columns(self) -> list[str]:
        own = ("attribute", "attribute_band") if self.results.protocol else ()
        return [name for name in self.results.cases.metadata if name not in own]

    def _condition(self, code: str, name: str, positive: list[int], is_question: bool) -> Condition:
        results, cases = self.results, self.results.cases
        truth, scores = cases.truth(positive), cases.scores(positive)

        def setting(calls: np.ndarray) -> Setting:
            found = {i: proportion(calls, cases.groups, cases.truths[:, i] == 1) for i in positive if is_question}
            return Setting(detection(truth, calls, cases.groups), found)

        point = choose_operating_point(results.validation, np.unique(cases.folds).tolist(), positive, self.sensitivity)
        own = {} if is_question else results.scores.classes[positive[0]]
        return Condition(
            *(code, name, positive, is_question),
            share=float(np.nanmean(truth, dtype=float)),
            stated_prevalence=float(self.prevalence[code]) if code in self.prevalence else None,
            as_is=setting(cases.called(positive)),
            operating_point=point,
            at_target=setting(point.calls(cases, positive)) if point.thresholds and results.tested else None,
            auroc=own.get("auroc") or auroc(truth, scores, cases.groups),
            average_precision=own.get("average_precision") or average_precision(truth, scores, cases.groups),
        )


def _require_fraction(option: str, value: object, example: str) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise MedltError(f"{option}: expected a fraction above 0 and below 1, such as {example}, found {value!r}.")
