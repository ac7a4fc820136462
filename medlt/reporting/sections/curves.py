"""ROC, precision-recall, reliability and decision curves."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from medlt.metrics import curves
from medlt.metrics.detection import Detection
from medlt.reporting.analysis import Condition
from medlt.reporting.blocks import Block, Box, Charts, Heading, Paragraph, note, stacked
from medlt.reporting.charts import Axis, Chart
from medlt.reporting.sections import Row, Section
from medlt.reporting.sections.calibration import MOST_IN_A_FIGURE, reliability_chart
from medlt.reporting.wording import decimal, inline, level

_MOST_CURVES, _MOST_DECISION_CURVES = 100, 3
_NET_BENEFIT = (
    "counts true positives, less false positives weighted by the threshold probability. The model helps where its "
    "solid line lies above both treating all (dashed) and treating none (dotted)."
)
DECISION_CAPTION = f"Decision curves, each at the prevalence shown. Net benefit {_NET_BENEFIT}"


class Curves(Section):
    name, title, position = "evidence", "Curves", 70

    def blocks(self) -> Iterator[Block]:
        yield Box(list(self._gallery()), page_only=True)

    def _gallery(self) -> Iterator[Block]:
        results = self.results
        threshold = f"◇ the threshold set for {self.target} sensitivity, " if results.tested else ""
        off = "The dot can lie off the curve where the answer depends on more than this one probability."
        yield Paragraph(
            f"On the ROC and precision curves, ● is the model's own answer, {threshold}and the dashed line is "
            f"guessing. {off} A decision curve, at the prevalence in its title, {_NET_BENEFIT}"
        )
        diseases = self.analysis.diseases
        folded = f"Show the curves of all {len(diseases)} {self.noun}s" if results.many_classes else ""
        if len(diseases) > _MOST_CURVES:
            diseases = sorted(diseases, key=lambda disease: -disease.share)[:_MOST_CURVES]
            folded = f"Show the curves of the {_MOST_CURVES} {self.noun}s with most cases"
        yield from (block for question in self.analysis.questions for block in self._curves(question))
        yield Box([block for disease in diseases for block in self._curves(disease)], folded)

    @property
    def marks(self) -> str:
        return f"A dot marks the predicted label, and a diamond the threshold for {self.target} sensitivity."

    def figures(self) -> Iterator[Chart]:
        if not (drawn := self.analysis.featured[:MOST_IN_A_FIGURE]):
            return
        end = f"and its 95% interval, on {self.results.size}. {self.marks}{self.not_drawn(drawn)}"
        yield replace(
            roc_chart({each.name: each for each in drawn}), name="roc", caption=f"ROC curves, with AUROC {end}"
        )
        chart = _precision({f"{each.name}: {inline(decimal(each.average_precision))}": each for each in drawn})
        yield replace(chart, name="precision_recall", caption=f"Precision-recall curves, with average precision {end}")
        drawn = drawn[:_MOST_DECISION_CURVES]
        chart = decision_chart({each.name: self.benefit(each) for each in drawn})
        yield replace(chart, name="decision_curves", caption=DECISION_CAPTION + self.not_drawn(drawn))

    def _curves(self, condition: Condition) -> list[Block]:
        if not condition.auroc.known:
            return [Heading(condition.title), note("No curves: they need cases both with and without it.")]
        precision = _precision({"": condition}).line([0, 1], [condition.share] * 2, "reference")
        reliability = reliability_chart("Reliability", condition, self.results.cases.groups)
        curve = self.benefit(condition)
        decision = decision_chart({"": curve}, f"Decision curve at {_prevalence(curve)}")
        area, average = inline(decimal(condition.auroc)), inline(decimal(condition.average_precision))
        heading = Heading(stacked(condition.title, f"AUROC {area} · average precision {average}"))
        return [heading, Charts([roc_chart({"": condition}), precision, reliability, decision])]

    def benefit(self, condition: Condition) -> curves.DecisionCurve:
        results, known = self.results, ~np.isnan(condition.truth)
        risks = condition.scores[known]
        if condition.stated_prevalence:
            training = results.info.prevalences(results.cases.folds[known])
            old = None if training is None else results.view.prevalence_of(training, condition.positive)
            risks = curves.shift_risks(risks, condition.share if old is None else old, condition.stated_prevalence)
        return curves.decision_curve(condition.truth[known] == 1, risks, condition.stated_prevalence or condition.share)

    def data(self) -> Mapping[str, Iterable[Row]]:
        return {"decision_curves": self._benefit_rows()}

    def _benefit_rows(self) -> Iterator[Row]:
        for condition in (each for each in self.analysis.conditions if each.auroc.known):
            curve = self.benefit(condition)
            for threshold, model, act_on_all in zip(curve.thresholds, curve.model, curve.act_on_all, strict=True):
                benefits = {"threshold": threshold, "net_benefit": model, "net_benefit_of_acting_on_all": act_on_all}
                yield condition.key | {"prevalence": curve.prevalence} | benefits


def roc_chart(by_label: Mapping[str, Condition]) -> Chart:
    chart = Chart("ROC curve", Axis("1 − specificity"), Axis("Sensitivity"))
    chart.line([0, 1], [0, 1], "reference")
    for name, each in by_label.items():
        label = name and f"{name}: {inline(decimal(each.auroc))}"
        chart.line(*curves.roc(each.truth, each.scores), label=label)
        for found, marker, style in _operating_points(each, alone=len(by_label) == 1):
            chart.marks([1 - found.specificity.value], [found.sensitivity.value], marker, style, label)
    return chart


def _precision(by_label: Mapping[str, Condition]) -> Chart:
    chart = Chart("Precision and recall", Axis("Sensitivity"), Axis("PPV"))
    for label, each in by_label.items():
        if each.share:
            chart.line(*curves.precision_recall(each.complete_truth, each.scores), label=label)
        for found, marker, style in _operating_points(each, alone=len(by_label) == 1):
            chart.marks([found.sensitivity.value], [found.ppv.value], marker, style, label)
    return chart


def _operating_points(condition: Condition, alone: bool) -> Iterator[tuple[Detection, str, str]]:
    yield condition.as_is.detection, "circle", "solid large"
    if condition.at_target and (alone or condition.is_question):
        yield condition.at_target.detection, "diamond", "hollow large"


def decision_chart(by_label: Mapping[str, curves.DecisionCurve], title: str = "Decision curves") -> Chart:
    most = max(curve.prevalence for curve in by_label.values())
    x = Axis("Threshold probability", (0, 0.1, 0.2, 0.3, 0.4, 0.5))
    chart = Chart(title, x, Axis.around("Net benefit per 100", [-15 * most, 100 * most]))
    chart.line([0, 0.5], [0, 0], "dotted")
    for name, curve in by_label.items():
        label = name and f"{name}, at {_prevalence(curve)}"
        chart.line(curve.thresholds, 100 * curve.model, label=label)
        chart.line(curve.thresholds, 100 * curve.act_on_all, "reference", label)
    return chart


def _prevalence(curve: curves.DecisionCurve) -> str:
    return level(float(f"{curve.prevalence:.2g}"))
