"""Figures, as axes and points that a format draws. Series differ by dash or marker, never by colour alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, floor, log10
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from medlt.metrics.intervals import Estimate

MARKERS = {  # each as an SVG path around the current point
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


class Series(NamedTuple):
    """Those of a chart that share a `label` share a colour, and one entry of the legend."""

    x: ArrayLike
    y: ArrayLike
    marker: str  # none for a line
    style: str  # a line is `line`, `reference`, `dotted` or `whisker`; a mark `solid`, `hollow`, `large` or `scatter`
    label: str


@dataclass(kw_only=True)
class Figure:
    """As a file of its own, it is called `name`."""

    name: str = ""
    caption: str = ""

    def points(self) -> pd.DataFrame:
        """What is drawn, as a table."""
        raise NotImplementedError


@dataclass
class Chart(Figure):
    title: str
    x: Axis
    y: Axis
    series: list[Series] = field(default_factory=list)
    legend: list[tuple[str, str]] = field(default_factory=list)  # on the page: marker and label

    def line(self, x: ArrayLike, y: ArrayLike, style: str = "line", label: str = "") -> "Chart":
        return self.marks(x, y, "", style, label)

    def marks(
        self, x: ArrayLike, y: ArrayLike, marker: str = "circle", style: str = "solid", label: str = ""
    ) -> "Chart":
        self.series.append(Series(x, y, marker, style, label))
        return self

    def estimates(self, x: Sequence[float], estimates: Sequence[Estimate], label: str = "") -> "Chart":
        for position, estimate in zip(x, estimates, strict=True):
            self.line([position] * 2, [estimate.low, estimate.high], "whisker", label)
        return self.marks(x, [estimate.value for estimate in estimates], label=label)

    def points(self) -> pd.DataFrame:
        tables = []
        for x, y, marker, style, label in self.series:
            kind = marker or ("interval" if style == "whisker" else style)
            tables.append(pd.DataFrame({"series": label, "drawn_as": kind, "x": np.asarray(x), "y": np.asarray(y)}))
        return pd.concat(tables, ignore_index=True)


class ForestRow(NamedTuple):
    heading: str  # shared by neighbouring rows
    label: str
    estimates: Sequence[Estimate]  # one for each panel; an unknown one is not drawn


@dataclass
class Forest(Figure):
    """Panels side by side, each from 0 to 1. A dot is hollow where it rests on fewer than `few` groups."""

    title: str
    panels: Sequence[str]
    rows: Sequence[ForestRow]
    few: int = 0

    def points(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"heading": heading, "row": label, "panel": panel}
            | {name: getattr(estimate, name) for name in ("value", "low", "high", "n", "groups")}
            for heading, label, estimates in self.rows
            for panel, estimate in zip(self.panels, estimates, strict=True)
        )


@dataclass
class Matrix(Figure):
    """Counts in a square, each shaded by its share."""

    title: str
    down: str
    across: str
    labels: Sequence[str]
    counts: np.ndarray
    shares: np.ndarray

    def points(self) -> pd.DataFrame:
        cells = pd.MultiIndex.from_product([self.labels] * 2, names=["row", "column"])
        return pd.DataFrame({"count": self.counts.ravel(), "share": self.shares.ravel()}, cells).reset_index()


class Stage(NamedTuple):
    title: str
    images: int
    details: Sequence[str] = ()
    left_out: int = 0  # on the way to it
    reason: str = ""
    noun: str = "image"


@dataclass
class Flow(Figure):
    """Stages from top to bottom. The last divides into `parts`."""

    stages: Sequence[Stage]
    parts: Sequence[Stage]

    def points(self) -> pd.DataFrame:
        return pd.DataFrame([*self.stages, *self.parts]).drop(columns="details").rename(columns={"title": "step"})


@dataclass
class Panels(Figure):
    """Charts in a grid."""

    charts: Sequence[Chart]

    def points(self) -> pd.DataFrame:
        tables = [chart.points().assign(panel=chart.title) for chart in self.charts]
        return pd.concat(tables, ignore_index=True)
