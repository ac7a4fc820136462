"""Small charts, as axes and points that a format draws. Series differ by dash or marker, never by colour alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, floor, log10

import numpy as np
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


@dataclass
class Chart:
    title: str
    x: Axis
    y: Axis
    series: list[tuple[ArrayLike, ArrayLike, str, str]] = field(default_factory=list)  # x, y, marker if any, style
    legend: list[tuple[str, str]] = field(default_factory=list)  # marker and label

    def line(self, x: ArrayLike, y: ArrayLike, style: str = "line") -> "Chart":
        return self.marks(x, y, "", style)

    def marks(self, x: ArrayLike, y: ArrayLike, marker: str = "circle", style: str = "solid") -> "Chart":
        self.series.append((x, y, marker, style))
        return self

    def estimates(self, x: Sequence[float], estimates: Sequence[Estimate]) -> "Chart":
        for position, estimate in zip(x, estimates, strict=True):
            self.line([position] * 2, [estimate.low, estimate.high], "whisker")
        return self.marks(x, [estimate.value for estimate in estimates])
