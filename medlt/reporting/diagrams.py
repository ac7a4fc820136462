"""The figures that only a paper has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from medlt.reporting.charts import Chart, Figure


class Stage(NamedTuple):
    title: str
    images: int
    details: Sequence[str] = ()
    left_out: int = 0  # on the way to it
    reason: str = ""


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
