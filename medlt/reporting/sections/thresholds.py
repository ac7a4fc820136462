"""Thresholds set on validation cases for a target sensitivity, and what they did."""

from collections.abc import Iterable, Iterator, Mapping
from math import nan

import numpy as np

from medlt.metrics.conformal import groups_needed
from medlt.reporting.analysis import Condition, Decision
from medlt.reporting.blocks import Block, Heading, Paragraph, Table, marked, note, stacked, strong
from medlt.reporting.results import FEW_GROUPS
from medlt.reporting.sections import Row, Section, figure_row
from medlt.reporting.wording import counted, percent, span

_NOT_SET = "There are no validation cases, so no threshold can be set. To set them, add validation rows to the table."
_MEASURED = "The table shows what it then achieved on the test cases. Fewer misses cost more false alarms."
_NOT_MEASURED = "What it achieves is left out: only the cases that set it could measure it."


class Thresholds(Section):
    name, title, position = "thresholds", "Missing fewer", 20
    paper_title = "Operating points"

    def brief(self) -> Iterator[Block]:
        rows, decision = [], f"set for {self.target}"
        for question in self.analysis.questions:
            rows.append([question.name, "model's answer", *_outcome(question.as_is)[:2]])
            if question.at_target:
                rows.append(["", decision, *_outcome(question.at_target)[:2]])
            elif self.results.tested:
                rows.append(["", f"{decision}: too few validation cases"])
        if rows:
            yield Table(["Question", "Decision", "Sensitivity", "Specificity"], rows, text_columns=2)

    def blocks(self) -> Iterator[Block]:
        results, analysis = self.results, self.analysis
        yield Paragraph(self._introduction())
        if conditions := analysis.conditions if len(results.validation) else analysis.questions:
            header = [f"Question or {self.noun}", "Alarm when", "Sensitivity", "Specificity", "PPV", "NPV"]
            rows = [row for condition in conditions for row in self._rows(condition)]
            yield Table(header, rows, text_columns=2, caption=f"Thresholds set for {self.target} sensitivity")
            if any(condition.too_few for condition in analysis.conditions):
                yield note(f"* Fewer than {FEW_GROUPS} {results.part} {self.groups}: too few to judge.")
        for question in (each for each in analysis.questions if each.positive[1:]):
            yield Heading(f"{question.name}: sensitivity for each {self.noun}")
            yield Paragraph(
                "A case that is given the wrong name is still flagged when that name is also in this group."
            )
            columns = {"Named exactly": {i: results.scores.classes[i]["sensitivity"] for i in question.positive}}
            columns["Flagged by the model's answer"] = question.as_is.found_by_class
            if question.at_target:
                columns["Flagged by the threshold"] = question.at_target.found_by_class
            rows = [[results.names[i], *(stacked(*percent(c[i])) for c in columns.values())] for i in question.positive]
            yield Table([f"True {self.noun}", *columns], rows, look="narrow")

    def _introduction(self) -> str:
        if not len(self.results.validation):
            return _NOT_SET
        return (
            "In place of the model's answer, an alarm can be raised whenever a condition's probability "
            "reaches a threshold. Each threshold here was set on validation cases, aiming for "
            f"{strong(f'{self.target} sensitivity')}"
            + (", separately in each fold. " if self.results.folds > 1 else ". ")
            + (_MEASURED if self.results.tested else _NOT_MEASURED)
        )

    def _rows(self, condition: Condition) -> Iterator[list[str]]:
        results, point = self.results, condition.operating_point
        name = f"{condition.title} *" if condition.too_few else condition.title
        if condition.is_question:
            answers = " or ".join(results.codes[index] for index in condition.positive)
            answers = f"any {self.noun}" if len(condition.positive) == len(results.codes) else answers
            yield [name, f"the model's answer is {answers}", *_outcome(condition.as_is)]
            name = ""
        if not point.thresholds:
            why = counted(point.validation_groups, results.group_noun)
            why += " in the smallest fold" if results.folds > 1 else ""
            why += f", and {self.target} needs {groups_needed(self.analysis.sensitivity)}."
            if point.validation_groups:
                why += f" They support a target of up to {int(100 * point.supported_sensitivity + 1e-9)}%."
            yield [name, stacked(marked("few", "Too few validation cases to set it"), why)]
            return
        threshold, *outcome = threshold_cells(condition)
        when = f"its probability is at least {threshold}"
        when += ", by fold" if results.folds > 1 else ""
        basis = "set on at least " if results.folds > 1 else "set on "
        basis += counted(point.validation_groups, f"positive {results.group_noun}")
        yield [name, stacked(when, basis), *outcome]

    def data(self) -> Mapping[str, Iterable[Row]]:
        return {"decisions": self._decisions(), "thresholds": self._thresholds()}

    def _decisions(self) -> Iterator[Row]:
        for condition in self.analysis.conditions:
            ranking = {"auroc": condition.auroc, "average_precision": condition.average_precision}
            for name, setting in condition.settings.items():
                figures = vars(setting.detection) | (ranking if name == "predicted" else {})
                figures["positive_likelihood_ratio"] = setting.detection.positive_likelihood_ratio
                figures["negative_likelihood_ratio"] = setting.detection.negative_likelihood_ratio
                figures |= condition.at_prevalence(setting)
                figures |= {f"sensitivity_in_{self.results.codes[i]}": own for i, own in setting.found_by_class.items()}
                yield from (condition.key | {"decision": name} | figure_row(*each) for each in figures.items())

    def _thresholds(self) -> Iterator[Row]:
        for condition in self.analysis.conditions:
            point = condition.operating_point
            for fold, threshold in point.thresholds.items() or [(0, nan)]:
                yield condition.key | {
                    "fold": fold if self.results.folds > 1 and point.thresholds else None,
                    "target": self.analysis.sensitivity,
                    "threshold": threshold,
                    "validation_groups": point.validation_groups,
                    "highest_supported_target": point.supported_sensitivity,
                }


def threshold_cells(condition: Condition) -> list[str]:
    """The threshold, or the folds' range, and what it did."""
    if not (thresholds := condition.operating_point.thresholds):
        return [marked("soft", "too few cases to set it")]
    outcome = _outcome(condition.at_target) if condition.at_target else [marked("soft", "not tested")]
    return [span(np.array([*thresholds.values()])), *outcome]


def _outcome(setting: Decision) -> list[str]:
    found = setting.detection
    return [stacked(*percent(own)) for own in (found.sensitivity, found.specificity, found.ppv, found.npv)]
