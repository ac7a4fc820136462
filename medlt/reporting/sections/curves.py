"""Reliability, ROC, precision-recall and decision curves."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from medlt.metrics import curves
from medlt.metrics.one_label import top_class_reliability
from medlt.reporting.analysis import Condition
from medlt.reporting.blocks import Block, Box, Charts, Heading, Paragraph, note, stacked, strong
from medlt.reporting.charts import Axis, Chart
from medlt.reporting.sections import Row, Section, figure_row
from medlt.reporting.wording import decimal, inline, level, percent

_MOST_CURVES = 100
_RELIABILITY = (
    "When the model gives its likeliest disease 80%, it should be right 80 times in 100. Dots on the dashed line are "
    "as sure as they should be; dots below it are too sure. The vertical lines are 95% intervals."
)
_SHIFTED = "In this balanced test set that is not so, and they can look miscalibrated for that reason alone."


class Curves(Section):
    name, title, position = "evidence", "Curves and calibration", 70

    def blocks(self) -> Iterator[Block]:
        results, overall = self.results, self.results.scores.overall
        yield Heading("Can its probabilities be believed?")
        bins = top_class_reliability(results.cases)
        gap, brier = inline(percent(overall["calibration_error"])), inline(decimal(overall["brier"]))
        texts = [_RELIABILITY, f"The mean gap (calibration error) is {gap}, and the Brier score is {brier}."]
        if results.recipe:
            shifted = f" {strong(_SHIFTED)}" if results.prevalence_shifted else ""
            texts.append(f"The probabilities assume that each disease is as common as it was in training.{shifted}")
        chart = _reliability(bins, "Reliability of the likeliest disease", "Share that were right")
        yield Box([Charts([chart]), Box(list(map(Paragraph, texts)))], look="beside")
        yield Heading("Each question and disease")
        threshold = f"◇ the threshold set for {self.target} sensitivity, " if results.tested else ""
        yield Paragraph(
            f"On the ROC and precision curves, ● is the model's own answer, {threshold}and the dashed line is "
            "guessing. The dot can lie off the curve, because the answer also depends on the other diseases' "
            "probabilities. A decision curve, at the prevalence in its title, counts cases found, less false alarms "
            "weighted by the risk at which you would act. The model helps where its solid line lies above both acting "
            "on everyone (dashed) and on no one (dotted)."
        )
        drawn = self.analysis.conditions
        folded = f"Show the curves of all {len(results.codes)} diseases" if results.many_classes else ""
        if len(results.codes) > _MOST_CURVES:
            commonest = sorted(self.analysis.diseases, key=lambda disease: -disease.share)[:_MOST_CURVES]
            drawn = self.analysis.questions + commonest
            folded = f"Show the curves of the {_MOST_CURVES} diseases with most cases"
        yield Box([block for condition in drawn for block in self._curves(condition)], folded)

    def _curves(self, condition: Condition) -> list[Block]:
        if not condition.auroc.known:
            return [Heading(condition.title), note("No curves: they need cases both with and without it.")]
        truth, scores, known = self._known(condition)
        roc = Chart("ROC curve", Axis("False alarms (1 − specificity)"), Axis("Sensitivity"))
        roc.line([0, 1], [0, 1], "reference").line(*curves.roc(truth, scores))
        precision = Chart("Precision and recall", Axis("Sensitivity"), Axis("PPV"))
        precision.line([0, 1], [condition.share] * 2, "reference").line(*curves.precision_recall(truth, scores))
        for setting, marker, style in (
            (condition.as_is, "circle", "solid"),
            (condition.at_target, "diamond", "hollow"),
        ):
            if setting:
                found = setting.detection
                roc.marks([1 - found.specificity.value], [found.sensitivity.value], marker, f"{style} large")
                precision.marks([found.sensitivity.value], [found.ppv.value], marker, f"{style} large")
        bins, curve = curves.reliability(truth, scores, self.results.cases.groups[known]), self._benefit(condition)
        decision = Chart(
            f"Decision curve at {level(float(f'{curve.prevalence:.2g}'))}",
            Axis("Risk at which you would act", (0, 0.1, 0.2, 0.3, 0.4, 0.5)),
            Axis.around("Net benefit per 100", [-15 * curve.prevalence, 100 * curve.prevalence]),
        )
        decision.line([0, 0.5], [0, 0], "dotted").line(curve.thresholds, 100 * curve.act_on_all, "reference")
        decision.line(curve.thresholds, 100 * curve.model)
        area, average = inline(decimal(condition.auroc)), inline(decimal(condition.average_precision))
        heading = Heading(stacked(condition.title, f"AUROC {area} · average precision {average}"))
        return [heading, Charts([roc, precision, _reliability(bins, "Reliability", "Share that had it"), decision])]

    def _known(self, condition: Condition) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The truth and scores of the cases whose truth is known, and which those are."""
        truth = self.results.cases.truth(condition.positive)
        known = ~np.isnan(truth)
        return truth[known] == 1, self.results.cases.scores(condition.positive)[known], known

    def _benefit(self, condition: Condition) -> curves.DecisionCurve:
        truth, risks, known = self._known(condition)
        if condition.stated_prevalence:
            training = self.results.training_prevalence(self.results.cases.folds[known])
            old = condition.share if training is None else training[:, condition.positive].sum(axis=1)
            risks = curves.shift_risks(risks, old, condition.stated_prevalence)
        return curves.decision_curve(truth, risks, condition.stated_prevalence or condition.share)

    def data(self) -> Mapping[str, Iterable[Row]]:
        bins = top_class_reliability(self.results.cases)
        reliability = ({"stated": stated} | figure_row("observed", seen) for stated, seen in bins)
        return {"reliability": reliability, "decision_curves": self._benefit_rows()}

    def _benefit_rows(self) -> Iterator[Row]:
        for condition in (each for each in self.analysis.conditions if each.auroc.known):
            curve = self._benefit(condition)
            for threshold, model, act_on_all in zip(curve.thresholds, curve.model, curve.act_on_all, strict=True):
                benefits = {"threshold": threshold, "net_benefit": model, "net_benefit_of_acting_on_all": act_on_all}
                yield condition.key | {"prevalence": curve.prevalence} | benefits


def _reliability(bins: list[curves.Bin], title: str, outcome: str) -> Chart:
    chart = Chart(title, Axis("Stated probability"), Axis(outcome)).line([0, 1], [0, 1], "reference")
    return chart.estimates([each.stated for each in bins], [each.observed for each in bins])
