"""Whether the probabilities can be believed, for each question and disease."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

import numpy as np

from medlt.metrics.curves import Bin, calibration_error, calibration_line, reliability
from medlt.metrics.intervals import Estimate, proportion
from medlt.metrics.overall import Figures
from medlt.reporting.analysis import Condition
from medlt.reporting.blocks import Block, Box, Charts, Paragraph, Table, note, stacked, strong
from medlt.reporting.charts import Axis, Chart, Panels
from medlt.reporting.sections import Row, Section, figure_row
from medlt.reporting.wording import LABELS, decimal, fine_percent

_RELIABILITY = (
    "Of the cases that are given a probability of 80%, 80 in 100 should have the condition. Dots on the dashed line "
    "are as sure as they should be; dots below it are too high. The vertical lines are 95% intervals."
)
_SHIFTED = "In this balanced test set that is not so, and they can look miscalibrated for that reason alone."
MOST_IN_A_FIGURE = 15
LINE_FIGURES = ("calibration_intercept", "calibration_slope")
LINE_MEANING = (
    "The calibration intercept is ideally 0, and negative where the probabilities are too high. The slope is ideally "
    "1, and lower where they are too extreme."
)
_COLUMNS = {
    "mean_probability": "All cases: mean probability",
    "observed_share": "…share that had it",
    **{name: LABELS[name] for name in (*LINE_FIGURES, "calibration_error")},
    "mean_probability_when_called": "Where it is the answer: mean probability",
    "observed_share_when_called": "…share that had it",
}


def bins_of(condition: Condition, groups: np.ndarray) -> list[Bin]:
    known = ~np.isnan(condition.complete_truth)
    return reliability(condition.complete_truth[known] == 1, condition.scores[known], groups[known])


def reliability_chart(title: str, condition: Condition, groups: np.ndarray, label: str = "") -> Chart:
    chart, bins = Chart(title, Axis("Predicted probability"), Axis("Observed proportion")), bins_of(condition, groups)
    chart.line([0, 1], [0, 1], "reference")
    return chart.estimates([each.stated for each in bins], [each.observed for each in bins], label)


class Calibration(Section):
    name, title, position = "calibration", "Can its probabilities be believed?", 65
    paper_title = "Calibration"

    @cached_property
    def _figures(self) -> dict[Condition, Figures]:
        groups = self.results.cases.groups
        return {each: calibration_figures(each, groups) for each in self.analysis.conditions if each.share}

    def blocks(self) -> Iterator[Block]:
        results, texts = self.results, []
        if results.info.models:
            shifted = f" {strong(_SHIFTED)}" if results.prevalence_shifted else ""
            where = "in the cases that recalibrated them" if results.is_recalibrated else "in training"
            texts.append(f"The probabilities assume that each {self.noun} is as common as it was {where}.{shifted}")
        charts = [reliability_chart(each.title, each, results.cases.groups) for each in self.analysis.featured[:1]]
        yield Box(
            [Charts(charts), Box([Paragraph(_RELIABILITY, page_only=True), *map(Paragraph, texts)])], look="beside"
        )
        rows = [
            [
                f"{each.title} *" if each.too_few else each.title,
                *(calibration_cell(name, own[name]) for name in _COLUMNS),
            ]
            for each, own in self._figures.items()
        ]
        yield Table(["", *_COLUMNS.values()], rows, caption=f"Calibration of each question and {self.noun}")
        yield note(
            f"{LINE_MEANING} "
            "The calibration error is the mean gap between the probability and the share that had it, over ten bins. "
            f"For a rare {self.noun} it is small whatever the model does, so the last two columns matter more."
            + (" * Too few cases to judge." if any(each.too_few for each in self._figures) else "")
        )

    def figures(self) -> Iterator[Panels]:
        charts, featured = {}, self.analysis.featured[:MOST_IN_A_FIGURE]
        for each in (own for own in self._figures if own in featured):
            intercept, slope = (decimal(self._figures[each][name])[0] for name in LINE_FIGURES)
            label = f"Intercept {intercept}, slope {slope}"
            charts[each] = reliability_chart(each.name, each, self.results.cases.groups, label)
        if charts:
            caption = (
                f"Calibration on {self.results.size}, in ten bins of equal width with 95% intervals. The dashed line "
                f"is perfect calibration.{self.not_drawn(charts)}"
            )
            yield Panels(list(charts.values()), name="calibration", caption=caption)

    def data(self) -> Mapping[str, Iterable[Row]]:
        return {
            "calibration": (
                each.key | figure_row(*own) for each, found in self._figures.items() for own in found.items()
            ),
            "reliability": (
                each.key | {"stated": stated} | figure_row("observed", seen)
                for each in self._figures
                for stated, seen in bins_of(each, self.results.cases.groups)
            ),
        }


def calibration_figures(condition: Condition, groups: np.ndarray) -> Figures:
    known = ~np.isnan(condition.complete_truth)
    truth, scores, groups, called = (
        own[known] for own in (condition.complete_truth == 1, condition.scores, groups, condition.as_is.calls)
    )

    def stated(own: np.ndarray) -> Estimate:
        return Estimate(float(own.mean()), n=len(own)) if len(own) else Estimate()

    line, error = calibration_line(truth, scores, groups), calibration_error(truth, scores, groups)
    figures = stated(scores), proportion(truth, groups), *line, error
    return dict(zip(_COLUMNS, [*figures, stated(scores[called]), condition.as_is.detection.ppv], strict=True))


def calibration_cell(name: str, found: Estimate) -> str:
    value, interval = decimal(found) if name in LINE_FIGURES else fine_percent(found)
    return value if name.startswith("mean") else stacked(value, interval)
