"""Small charts, as coordinates that templates/chart.html draws in SVG.

SVG written by the template stays sharp in print, keeps labels as text, and is quick enough for seventy classes.
Series differ by dash or marker, never by colour alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, floor, log10

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from medlt.metrics.curves import Bin
from medlt.metrics.intervals import Estimate
from medlt.reporting.analysis import Condition, Curves
from medlt.reporting.wording import level

LEFT, RIGHT, TOP, BOTTOM = 42, 210, 8, 168  # the plotting area, in a picture of 220 by 204
MARKERS = {  # each drawn around the current point
    "circle": "m-2.6 0a2.6 2.6 0 1 0 5.2 0a2.6 2.6 0 1 0 -5.2 0",
    "square": "m-2.3 -2.3h4.6v4.6h-4.6z",
    "triangle": "m0 -3l3 5.2h-6z",
    "cross": "m-2.4 -2.4l4.8 4.8m0 -4.8l-4.8 4.8",
    "diamond": "m0 -3.2l3.2 3.2l-3.2 3.2l-3.2 -3.2z",
    "plus": "m-3 0h6m-3 -3v6",
}


@dataclass(frozen=True)
class Axis:
    label: str
    ticks: Sequence[float] = (0, 0.25, 0.5, 0.75, 1)
    style: str = "{:.0%}"

    @classmethod
    def around(cls, label: str, values: ArrayLike, style: str = "{:g}", least_step: float = 0) -> "Axis":
        """Round ticks that span the values."""
        finite = np.asarray(values, float)[np.isfinite(values)]
        low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
        rough = max((high - low) / 5, least_step) or 0.1
        step = next(s for m in (1, 2, 5, 10) if (s := m * 10.0 ** floor(log10(rough))) >= rough)
        first = floor(low / step)
        return cls(label, [round(i * step, 12) for i in range(first, max(ceil(high / step), first + 1) + 1)], style)

    def place(self, values: ArrayLike, start: float, end: float) -> np.ndarray:
        return start + (np.asarray(values, float) - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]) * (end - start)


@dataclass
class Chart:
    title: str
    x: Axis
    y: Axis
    paths: list[tuple[str, str]] = field(default_factory=list)  # CSS class and SVG path
    legend: list[tuple[str, str]] = field(default_factory=list)  # marker and label

    @property
    def x_ticks(self) -> list[tuple[float, str]]:
        return [(round(float(self.x.place(t, LEFT, RIGHT)), 1), self.x.style.format(t)) for t in self.x.ticks]

    @property
    def y_ticks(self) -> list[tuple[float, str]]:
        return [(round(float(self.y.place(t, BOTTOM, TOP)), 1), self.y.style.format(t)) for t in self.y.ticks]

    def line(self, x: ArrayLike, y: ArrayLike, style: str = "line") -> "Chart":
        if points := self._points(x, y):
            self.paths.append((style, "M" + "L".join(points)))
        return self

    def marks(self, x: ArrayLike, y: ArrayLike, marker: str = "circle", style: str = "solid") -> "Chart":
        self.paths.append((f"mark {marker} {style}", "".join(f"M{p}{MARKERS[marker]}" for p in self._points(x, y))))
        return self

    def estimates(self, x: Sequence[float], estimates: Sequence[Estimate]) -> "Chart":
        for position, estimate in zip(x, estimates, strict=True):
            self.line([position] * 2, [estimate.low, estimate.high], "whisker")
        return self.marks(x, [estimate.value for estimate in estimates])

    def _points(self, x: ArrayLike, y: ArrayLike) -> list[str]:
        points = np.column_stack([self.x.place(x, LEFT, RIGHT), self.y.place(y, BOTTOM, TOP)])
        return [f"{across:.1f} {down:.1f}" for across, down in points[np.isfinite(points).all(axis=1)].tolist()]


def condition_charts(condition: Condition, curves: Curves) -> list[Chart]:
    roc = Chart("ROC curve", Axis("False alarms (1 − specificity)"), Axis("Sensitivity"))
    roc.line([0, 1], [0, 1], "reference").line(*curves.roc)
    precision = Chart("Precision and recall", Axis("Sensitivity"), Axis("PPV"))
    precision.line([0, 1], [condition.share] * 2, "reference").line(*curves.precision_recall)
    for setting, marker, style in ((condition.as_is, "circle", "solid"), (condition.at_target, "diamond", "hollow")):
        if setting:
            found = setting.detection
            roc.marks([1 - found.specificity.value], [found.sensitivity.value], marker, f"{style} large")
            precision.marks([found.sensitivity.value], [found.ppv.value], marker, f"{style} large")

    curve = curves.decision
    decision = Chart(
        f"Decision curve at {level(float(f'{curve.prevalence:.2g}'))}",
        Axis("Risk at which you would act", (0, 0.1, 0.2, 0.3, 0.4, 0.5)),
        Axis.around("Net benefit per 100", [-15 * curve.prevalence, 100 * curve.prevalence]),
    )
    decision.line([0, 0.5], [0, 0], "dotted").line(curve.thresholds, 100 * curve.act_on_all, "reference")
    decision.line(curve.thresholds, 100 * curve.model)
    return [roc, precision, reliability_chart(curves.reliability, "Reliability", "Share that had it"), decision]


def reliability_chart(bins: list[Bin], title: str, outcome: str) -> Chart:
    chart = Chart(title, Axis("Stated probability"), Axis(outcome)).line([0, 1], [0, 1], "reference")
    return chart.estimates([each.stated for each in bins], [each.observed for each in bins])


def referral_chart(errors: dict[float, Estimate]) -> Chart:
    x = Axis("Share referred, least sure first", (0, 0.2, 0.4, 0.6, 0.8))
    y = Axis.around("Wrong among the rest", [0, *(error.high for error in errors.values())], "{:.0%}", 0.01)
    return Chart("Error against referrals", x, y).estimates(list(errors), list(errors.values()))


def training_charts(history: pd.DataFrame, kept_epochs: dict[int, int]) -> list[Chart]:
    """A line per fold, with the kept epoch marked."""
    history = history if "fold" in history else history.assign(fold=0)
    titles = {"loss": "Training loss", "val_log_loss": "Validation log loss"}
    titles["val_balanced_accuracy"] = "Validation balanced accuracy"
    charts = []
    for column in (name for name in titles if name in history):
        epochs = Axis.around("Epoch", history["epoch"], least_step=1)
        measured = history.dropna(subset=column)
        chart = Chart(titles[column], epochs, Axis.around("", measured[column]))
        for fold, rows in measured.groupby("fold"):
            kept = rows[rows["epoch"] == kept_epochs.get(fold)]
            chart.line(rows["epoch"], rows[column]).marks(kept["epoch"], kept[column], style="solid large")
        charts.append(chart)
    return charts


def feature_charts(rows: pd.DataFrame) -> list[Chart]:
    """For one class's training images: logit against cosine, and the t-SNE map, marked by attribute."""
    common = rows["attribute"].value_counts().index
    if len(common) > len(MARKERS):
        rows = rows.assign(attribute=rows["attribute"].where(rows["attribute"].isin(common[:5]), "all others"))
        common = [*common[:5], "all others"]
    cosine, logit = Axis.around("Cosine to the class centre", rows["cosine"]), Axis.around("Logit", rows["logit"])
    confidence = Chart("Logit against cosine", cosine, logit)
    tsne = Chart("t-SNE of the features", Axis.around("", rows["tsne_x"], ""), Axis.around("", rows["tsne_y"], ""))
    for marker, attribute in zip(MARKERS, common, strict=False):
        own = rows[rows["attribute"] == attribute]
        confidence.marks(own["cosine"], own["logit"], marker, "scatter")
        tsne.marks(own["tsne_x"], own["tsne_y"], marker, "scatter")
        tsne.legend.append((marker, attribute))
    return [confidence, tsne]
