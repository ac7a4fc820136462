"""The report's options, and the figures that several of its sections share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd

from medlt.errors import MedltError, nearest
from medlt.metrics.detection import Detection, auroc, average_precision, detection
from medlt.metrics.intervals import Estimate, proportion
from medlt.metrics.long_tail import Band, attribute_bands, class_bands
from medlt.metrics.operating import OperatingPoint
from medlt.metrics.overall import Figures
from medlt.metrics.subgroups import Gap, Measured, Subgroup, clear_gaps
from medlt.reporting.characteristics import Characteristic, characteristics, study_parts
from medlt.reporting.origin import Origin, origin_of
from medlt.reporting.privacy import identifying_columns
from medlt.reporting.results import FEW_GROUPS, Results

MOST_BROKEN_DOWN = 30  # diseases, by subgroup


@dataclass(frozen=True, eq=False)
class Decision:
    """One way of turning probabilities into yes or no, and what it did."""

    calls: np.ndarray
    detection: Detection
    found_by_class: dict[int, Estimate]  # for a question: the share of each of its diseases that got a yes


@dataclass(frozen=True, eq=False)
class Condition:
    """A disease against all others, or a clinical question."""

    code: str
    name: str
    positive: list[int]
    is_question: bool
    truth: np.ndarray
    complete_truth: np.ndarray
    scores: np.ndarray
    share: float  # by `complete_truth`
    stated_prevalence: float | None
    as_is: Decision  # by the `predicted` column
    operating_point: OperatingPoint
    at_target: Decision | None  # none without a threshold, or without test cases to try it on
    auroc: Estimate
    average_precision: Estimate

    @property
    def too_few(self) -> bool:
        return self.as_is.detection.sensitivity.groups < FEW_GROUPS

    @property
    def figures(self) -> Figures:
        """Of the model's answer."""
        return vars(self.as_is.detection) | {"auroc": self.auroc}

    @property
    def title(self) -> str:
        return f"{self.name}?" if self.is_question else self.name

    @property
    def key(self) -> dict[str, object]:
        return {"kind": "question" if self.is_question else "disease", "code": self.code}

    @property
    def settings(self) -> dict[str, Decision]:
        """By their names in the report's tables of figures."""
        return {"predicted": self.as_is} | ({"target_sensitivity": self.at_target} if self.at_target else {})

    def at_prevalence(self, setting: Decision) -> Figures:
        if not (stated := self.stated_prevalence):
            return {}
        return {
            "stated_prevalence": Estimate(stated, stated, stated),
            "ppv_at_prevalence": setting.detection.ppv_at(stated),
            "npv_at_prevalence": setting.detection.npv_at(stated),
        }


@dataclass(frozen=True, eq=False)
class Breakdown:
    """One condition in every subgroup."""

    condition: Condition
    decision: str
    measured: list[Measured]

    @cached_property
    def widest_gap(self) -> Gap | None:
        return max(clear_gaps(self.measured, FEW_GROUPS), key=lambda gap: gap.width, default=None)


@dataclass(frozen=True)
class Analysis:
    results: Results
    sensitivity: float = 0.95
    prevalence: Mapping[str, float] = field(default_factory=dict)
    images: bool = False

    def __post_init__(self) -> None:
        _require_fraction("--sensitivity", self.sensitivity, "0.95")
        codes = [*self.results.codes, *(question.code for question in self.results.info.questions)]
        for code, share in self.prevalence.items():
            if code not in codes:
                raise MedltError(f"--prevalence: '{code}' is no class or question of this run. {nearest(code, codes)}")
            _require_fraction(f"--prevalence {code}", share, "0.02 for 2%")

    @cached_property
    def questions(self) -> list[Condition]:
        codes, asked = self.results.codes, self.results.info.questions
        return [self._condition(q.code, q.name, sorted({*map(codes.index, q.positive)}), True) for q in asked]

    @cached_property
    def diseases(self) -> list[Condition]:
        return [self._condition(code, self.results.names[i], [i], False) for i, code in enumerate(self.results.codes)]

    @cached_property
    def conditions(self) -> list[Condition]:
        return self.questions + self.diseases

    @cached_property
    def featured(self) -> list[Condition]:
        """The measurable conditions in order of interest: the questions, their diseases, and then the rest."""
        by_size = sorted((each for each in self.diseases if each.auroc.known), key=lambda each: -each.share)
        diseases = [self.diseases[i] for i in self.results.view.by_interest([each.positive[0] for each in by_size])]
        asked = {index for question in self.questions for index in question.positive}
        diseases.sort(key=lambda each: each.positive[0] not in asked)
        return [each for each in self.questions if each.auroc.known] + diseases

    @cached_property
    def identifying_columns(self) -> list[str]:
        return identifying_columns(self.results)

    @cached_property
    def metadata_columns(self) -> list[str]:
        """The columns that identify nobody."""
        return [name for name in self.results.metadata_columns if name not in self.identifying_columns]

    @cached_property
    def parts(self) -> dict[str, pd.DataFrame]:
        return study_parts(self.results)

    @cached_property
    def characteristics(self) -> list[Characteristic]:
        return characteristics(self.results, self.parts, self.metadata_columns)

    @cached_property
    def subgroups(self) -> list[Subgroup]:
        by_column = (own.subgroups(self.results) for own in self.characteristics)
        return [level for levels in by_column if len(levels) > 1 for level in levels]

    @cached_property
    def breakdowns(self) -> list[Breakdown]:
        """For a question, the breakdown at its threshold is listed before that of the model's answer."""
        decisions = [(each, name) for each in self.questions if each.auroc.known for name in reversed(each.settings)]
        diseases = dict.fromkeys(each for each in [*self.featured, *self.diseases] if not each.is_question)
        decisions += [(each, "predicted") for each in diseases if each.auroc.known][:MOST_BROKEN_DOWN]
        groups, found = self.results.cases.groups, []
        for each, name in decisions if self.subgroups else ():
            calls = each.settings[name].calls
            measured = [(own, own.figures(each.truth, calls, each.scores, groups)) for own in self.subgroups]
            found.append(Breakdown(each, name, measured))
        return found

    @cached_property
    def most_uneven(self) -> Breakdown | None:
        """The breakdown with the widest clear gap between subgroups, preferring a question's to a disease's."""
        gaps = {each: (each.condition.is_question, gap.width) for each in self.breakdowns if (gap := each.widest_gap)}
        return max(gaps, key=gaps.__getitem__, default=None)

    @cached_property
    def origin(self) -> Origin:
        return origin_of(self.results, self.metadata_columns)

    @cached_property
    def internal(self) -> "Analysis | None":
        """Where the scored cases are external, the same model on cases from its own source."""
        is_external = self.origin.held_out or self.results.info.kind == "evaluation"
        return replace(self, results=own) if is_external and (own := self.results.internal()) else None

    @cached_property
    def bands(self) -> list[Band]:
        cases = self.results.cases
        return (
            class_bands(cases, self.results.training_counts) + attribute_bands(cases) if self.results.protocol else []
        )

    def _condition(self, code: str, name: str, positive: list[int], is_question: bool) -> Condition:
        results, cases = self.results, self.results.cases
        complete, scores = cases.complete_truth(positive), cases.scores(positive)
        truth = complete if is_question and np.isnan(complete).all() else cases.truth(positive)

        def setting(calls: np.ndarray) -> Decision:
            members = positive if is_question else []
            by_class = {i: proportion(calls, cases.groups, cases.truths[:, i] == 1) for i in members}
            return Decision(calls, detection(truth, calls, cases.groups, complete), by_class)

        point, alarms = results.alarms(positive, self.sensitivity)
        own = {} if is_question else results.scores.classes[positive[0]]
        return Condition(
            *(code, name, positive, is_question, truth, complete, scores),
            share=cases.share(positive),
            stated_prevalence=float(self.prevalence[code]) if code in self.prevalence else None,
            as_is=setting(cases.called(positive)),
            operating_point=point,
            at_target=None if alarms is None else setting(alarms),
            auroc=own.get("auroc") or auroc(truth, scores, cases.groups),
            average_precision=own.get("average_precision") or average_precision(complete, scores, cases.groups),
        )


def _require_fraction(option: str, value: object, example: str) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise MedltError(f"{option}: expected a fraction above 0 and below 1, such as {example}, found {value!r}.")
