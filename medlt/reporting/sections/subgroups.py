"""Sensitivity by each metadata column."""

from collections.abc import Iterable, Iterator, Mapping

from medlt.metrics.banding import REST
from medlt.metrics.identifying import LEAST_GROUPS
from medlt.metrics.intervals import Estimate
from medlt.metrics.subgroups import Subgroup
from medlt.reporting.blocks import Block, Box, Heading, Paragraph, Table, marked, note, stacked
from medlt.reporting.results import FEW_GROUPS
from medlt.reporting.sections import Row, Section, figure_row
from medlt.reporting.wording import counted, percent

_MOST_COLUMNS = 8


class Subgroups(Section):
    name, title, position = "subgroups", "Subgroups", 50

    def blocks(self) -> Iterator[Block]:
        yield Paragraph(
            f"Sensitivity in each subgroup, with its 95% interval and the number of {self.groups} (n). Among so many "
            f"cells, some will differ by chance. An asterisk marks fewer than {FEW_GROUPS} {self.groups}: too few to "
            "judge."
            if self.analysis.subgroups
            else "There is no metadata that divides these cases into subgroups."
        )
        for column, levels in self.analysis.subgroups.items():
            yield from (Heading(f"By {column}"), self._table(levels))
        if self.analysis.subgroups:
            yield note(
                f"A subgroup of fewer than {LEAST_GROUPS} {self.groups} is never shown, so that nobody can be "
                f"recognised. It joins {REST}, which is left out if it is as small."
            )
        if hidden := self.analysis.identifying_columns:
            yield note(f"Left out, because their values seem to identify single cases: {', '.join(hidden)}.")

    def _table(self, levels: list[Subgroup]) -> Block:
        titles, noun = [condition.title for condition in self.analysis.conditions], self.results.group_noun
        if len(titles) <= _MOST_COLUMNS + 1:
            rows = [[stacked(own.level, counted(own.groups, noun)), *map(_cell, own.sensitivities)] for own in levels]
            return Table(["", *titles], rows)
        tables, tested = [], [(i, title) for i, title in enumerate(titles) if self.analysis.conditions[i].share]
        for batch in (levels[start : start + _MOST_COLUMNS] for start in range(0, len(levels), _MOST_COLUMNS)):
            rows = [[title, *(_cell(own.sensitivities[i]) for own in batch)] for i, title in tested]
            tables.append(Table(["", *(own.level for own in batch)], rows))
        return Box(tables, "Show every tested disease" if self.results.many_classes else "")

    def data(self) -> Mapping[str, Iterable[Row]]:
        rows = (
            {"column": column, "level": subgroup.level} | condition.key | figure_row("sensitivity", estimate)
            for column, levels in self.analysis.subgroups.items()
            for subgroup in levels
            for condition, estimate in zip(self.analysis.conditions, subgroup.sensitivities, strict=True)
        )
        return {"subgroups": rows}


def _cell(found: Estimate) -> str:
    if not found.known:
        return marked("thin", "no cases")
    (value, interval), too_few = percent(found), found.groups < FEW_GROUPS
    text = stacked(stacked(f"{value}*" if too_few else value, interval), f"n {found.groups:,}")
    return marked("thin", text) if too_few else text
