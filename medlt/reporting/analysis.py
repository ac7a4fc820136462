"""Every figure of a report, computed once for all formats."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np

from medlt.errors import MedltError, nearest
from medlt.metrics import curves
from medlt.metrics.curves import Bin
from medlt.metrics.deferral import ConformalFigures, conformal_figures, referral_curve
from medlt.metrics.detection import Detection, auroc, average_precision, detection
from medlt.metrics.intervals import Estimate, proportion
from medlt.metrics.long_tail import Band, attribute_bands, class_bands
from medlt.metrics.operating import OperatingPoint, choose_operating_point
from medlt.metrics.overall import Scores, score
from medlt.metrics.subgroups import Subgroup, identifies_people, subgroups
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


@dataclass(frozen=True)
class Curves:
    roc: curves.Curve
    precision_recall: curves.Curve
    reliability: list[Bin]
    decision: curves.DecisionCurve


@dataclass(frozen=True)
class Analysis:
    results: Results
    sensitivity: float
    scores: Scores
    conditions: list[Condition]  # the questions, then the diseases
    curves: list[Curves | None]  # one per condition
    reliability: list[Bin]
    conformal: ConformalFigures | None  # needs both validation and test cases
    referral: dict[float, Estimate]
    subgroups: dict[str, list[Subgroup]]
    identifying_columns: list[str]
    bands: list[Band]

    @property
    def questions(self) -> list[Condition]:
        return [condition for condition in self.conditions if condition.is_question]

    @property
    def diseases(self) -> list[Condition]:
        return [condition for condition in self.conditions if not condition.is_question]


def analyse(results: Results, sensitivity: float, prevalence: Mapping[str, float]) -> Analysis:
    cases, card, codes = results.cases, results.info.card, results.codes
    _require_fraction("--sensitivity", sensitivity, "0.95")
    stated = _resolve_prevalence(prevalence, [*codes, *(question.code for question in card.questions)])

    questions = [(q.code, q.name, [i for i, c in enumerate(codes) if c in q.positive], True) for q in card.questions]
    diseases = [(code, results.names[index], [index], False) for index, code in enumerate(codes)]
    conditions = [_condition(results, *each, sensitivity, stated.get(each[0])) for each in questions + diseases]

    columns = [name for name in cases.metadata if not (results.protocol and name in ("attribute", "attribute_band"))]
    identifying = [name for name in columns if identifies_people(cases, name)]
    positives = [condition.positive for condition in conditions]
    by_column = {name: subgroups(cases, name, positives) for name in columns if name not in identifying}

    can_fit_sets = results.tested and len(results.validation)
    return Analysis(
        results,
        sensitivity,
        score(cases, grades=card.grades),
        conditions,
        curves=[_curves(results, condition) for condition in conditions],
        reliability=curves.top_class_reliability(cases),
        conformal=conformal_figures(results.validation, cases, sensitivity) if can_fit_sets else None,
        referral=referral_curve(cases),
        subgroups={name: levels for name, levels in by_column.items() if len(levels) > 1},
        identifying_columns=identifying,
        bands=_bands(results),
    )


def _require_fraction(option: str, value: object, example: str) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise MedltError(f"{option}: expected a fraction above 0 and below 1, such as {example}, found {value!r}.")


def _resolve_prevalence(prevalence: Mapping[str, float], codes: list[str]) -> dict[str, float]:
    for code, share in prevalence.items():
        if str(code) not in codes:
            raise MedltError(f"--prevalence: '{code}' is no class or question of this run. {nearest(str(code), codes)}")
        _require_fraction(f"--prevalence {code}", share, "0.02 for 2%")
    return {str(code): float(share) for code, share in prevalence.items()}


def _condition(
    results: Results,
    code: str,
    name: str,
    positive: list[int],
    is_question: bool,
    sensitivity: float,
    prevalence: float | None,
) -> Condition:
    cases = results.cases
    truth, scores = cases.truth(positive), cases.scores(positive)

    def setting(calls: np.ndarray) -> Setting:
        found = {index: proportion(calls, cases.groups, cases.labels == index) for index in positive if is_question}
        return Setting(detection(truth, calls, cases.groups), found)

    point = choose_operating_point(results.validation, np.unique(cases.folds).tolist(), positive, sensitivity)
    return Condition(
        code,
        name,
        positive,
        is_question,
        share=float(truth.mean()),
        stated_prevalence=prevalence,
        as_is=setting(cases.calls(positive)),
        operating_point=point,
        at_target=setting(point.calls(cases, positive)) if point.thresholds and results.tested else None,
        auroc=auroc(truth, scores, cases.groups),
        average_precision=average_precision(truth, scores, cases.groups),
    )


def _curves(results: Results, condition: Condition) -> Curves | None:
    if not condition.auroc.known:
        return None
    cases = results.cases
    truth, scores = cases.truth(condition.positive), cases.scores(condition.positive)
    risks, prevalence = scores, condition.share
    if condition.stated_prevalence:
        training = results.training_prevalence(cases.folds)
        old = condition.share if training is None else training[:, condition.positive].sum(axis=1)
        risks, prevalence = curves.shift_risks(scores, old, condition.stated_prevalence), condition.stated_prevalence
    return Curves(
        curves.roc(truth, scores),
        curves.precision_recall(truth, scores),
        curves.reliability(truth, scores, cases.groups),
        curves.decision_curve(truth, risks, prevalence),
    )


def _bands(results: Results) -> list[Band]:
    if not results.protocol:
        return []
    return class_bands(results.cases, results.training_counts) + attribute_bands(results.cases)
