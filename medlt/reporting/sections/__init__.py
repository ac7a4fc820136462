"""The sections of a report. Each is a subclass of `Section` in a file here, and every format renders them all."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, ClassVar

from medlt.errors import listing
from medlt.metrics.intervals import Estimate
from medlt.recipe.card import TaskName
from medlt.reporting.analysis import Analysis, Condition
from medlt.reporting.blocks import Block
from medlt.reporting.charts import Figure
from medlt.reporting.wording import level, plural

Row = dict[str, Any]


class Section:
    """A template beside the file may hold a macro for each `look` that the page should draw in its own way."""

    name: ClassVar[str]
    title: str  # {noun} stands for "disease" or "finding"
    paper_title = ""  # in a file for a journal, where the field has another word
    position: ClassVar[int]
    task: ClassVar[TaskName | None] = None  # the only task whose reports have it

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.results = analysis, analysis.results
        self.target, self.groups = level(analysis.sensitivity), plural(self.results.group_noun)
        self.noun, self.units = self.results.noun, plural(self.results.unit_noun)
        self.title = self.title.format(noun=self.noun)

    def blocks(self) -> Iterable[Block]:
        """Its sentences, tables and figures. A section with none is left out."""
        raise NotImplementedError

    def brief(self) -> Iterable[Block]:
        """What it says in the terminal."""
        return ()

    def figures(self) -> Iterable[Figure]:
        """Its figures for a paper, each with a name and a caption. They hold no ids."""
        return ()

    def data(self) -> Mapping[str, Iterable[Row]]:
        """Its unrounded figures, as sheets of the spreadsheet and keys of the JSON file. They hold no ids."""
        return {}

    def not_drawn(self, drawn: Collection[Condition]) -> str:
        """The end of a figure's caption, which names what the figure lacks."""
        lacking = [each.name for each in self.analysis.conditions if each not in drawn]
        return f" Not drawn: {listing(lacking, 8)}." if lacking else ""


def figure_row(metric: str, estimate: Estimate) -> Row:
    return {"metric": metric} | {name: getattr(estimate, name) for name in ("value", "low", "high", "n", "groups")}
