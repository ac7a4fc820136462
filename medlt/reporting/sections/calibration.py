"""Whether the probabilities can be believed, for each question and disease."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from medlt.metrics.curves import Bin, calibration_error, reliability
from medlt.metrics.intervals import Estimate, proportion
from medlt.metrics.overall import Figures
from medlt.reporting.analysis import Condition
from medlt.reporting.blocks import Block, Box, Charts, Paragraph, Table, note, stacked, strong
from medlt.reporting.charts import Axis, Chart
from medlt.reporting.sections import Row, Section, figure_row
from medlt.reporting.wording import fine_percent

_RELIABILITY = (
    "Of the cases that are given a probability of 80%, 80 in 100 should have the condition. Dots on the dashed line "
    "are as sure as they should be; dots below it are too high. The vertical lines are 95% intervals."
)
_SHIFTED = "In this balanced test set that is not so, and they can look miscalibrated for that reason alone."
_COLUMNS = {
    "mean_probability": "All cases: mean probability",
    "observed_share": "…share that had it",
    "calibration_error": "Calibration error",
    "mean_probability_when_called": "Where it is the answer: mean probability",
    "observed_share_when_called": "…share that had it",
}


def bins_of(condition: Condition, groups: np.ndarray) -> list[Bin]:
    known = ~np.isnan(condition.complete_truth)
    return reliability(condition.complete_truth[known] == 1, condition.scores[known], groups[known])


def reliability_chart(title: str, outcome: str, bins: Mapping[str, list[Bin]]) -> Chart:
    """`bins` holds each series by its label."""
    chart = Chart(title, Axis("Stated probability"), Axis(outcome)).line([0, 1], [0, 1], "reference")
    for label, own in bins.items():
        chart.estimates([each.stated for each in own], [each.observed for each in own], label)
    return chart


class Calibration(Section):
    name, title, position = "calibration", "Can its probabilities be believed?", 65

    @cached_property
    def _figures(self) -> dict[Condition, Figures]:
        return {each: _measure(each, self.results.cases.groups) for each in self.analysis.conditions if each.share}

    def blocks(self) -> Iterator[Block]:
        results, texts = self.results, []
        if results.info.models:
            shifted = f" {strong(_SHIFTED)}" if results.prevalence_shifted else ""
            where = "in the cases that recalibrated them" if results.is_recalibrated else "in training"
            texts.append(f"The probabilities assume that each {self.noun} is as common as it was {where}.{shifted}")
        charts = [
            reliability_chart(each.title, "Share that had it", {"": bins_of(each, results.cases.groups)})
            for each in self.analysis.featured[:1]
        ]
        yield Box(
            [Charts(charts), Box([Paragraph(_RELIABILITY, page_only=True), *map(Paragraph, texts)])], look="beside"
        )
        rows = [
            [f"{each.title} *" if each.too_few else each.title, *(_cell(name, own[name]) for name in _COLUMNS)]
            for each, own in self._figures.items()
        ]
        yield Table(["", *_COLUMNS.values()], rows, caption=f"Calibration of each question and {self.noun}")
        yield note(
            "The calibration error is the mean gap between the probability and the share that had it, over ten bins. "
            f"For a rare {self.noun} it is small whatever the model does, so the last two columns matter more."
            + (" * Too few cases to judge." if any(each.too_few for each in self._figures) else "")
        )

    def figures(self) -> Iterator[Chart]:
        bins = {each.name: bins_of(each, self.results.cases.groups) for each in self.analysis.featured[:3]}
        if bins:
            chart = reliability_chart("Calibration", "Observed share", bins)
            caption = f"Calibration in ten bins, on {self.results.size}. {_RELIABILITY}"
            yield replace(chart, name="calibration", caption=caption)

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


def _measure(condition: Condition, groups: np.ndarray) -> Figures:
    known = ~np.isnan(condition.complete_truth)
    truth, scores, groups, called = (
        own[known] for own in (condition.complete_truth == 1, condition.scores, groups, condition.as_is.calls)
    )

    def stated(own: np.ndarray) -> Estimate:
        return Estimate(float(own.mean()), n=len(own)) if len(own) else Estimate()

    figures = stated(scores), proportion(truth, groups), calibration_error(truth, scores, groups)
    return dict(zip(_COLUMNS, [*figures, stated(scores[called]), condition.as_is.detection.ppv], strict=True))


def _cell(name: str, found: Estimate) -> str:
    value, interval = fine_percent(found)
    return value if name.startswith("mean") else stacked(value, interval)
