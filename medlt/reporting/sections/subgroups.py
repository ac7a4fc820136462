"""Sensitivity, specificity and AUROC by each metadata column, as forest plots."""

from collections.abc import Iterable, Iterator, Mapping

from medlt.metrics.banding import REST
from medlt.metrics.identifying import LEAST_GROUPS
from medlt.reporting.analysis import MOST_BROKEN_DOWN, Breakdown
from medlt.reporting.blocks import Block, Box, Heading, Paragraph, note
from medlt.reporting.charts import Forest
from medlt.reporting.sections import Row, Section, figure_row
from medlt.reporting.sections._forest import forest, forest_note, forest_table


class Subgroups(Section):
    name, title, position = "subgroups", "Subgroups", 50

    def blocks(self) -> Iterator[Block]:
        analysis, card = self.analysis, self.results.info.card
        if not analysis.breakdowns:
            yield Paragraph("There is no metadata that divides these cases into subgroups that can be measured.")
        else:
            yield Paragraph(
                "A model can find as many cases in every subgroup, and yet raise far more false alarms in some. Among "
                "so many rows, some will differ by chance."
            )
            yield from self._plots(leading := self._leading())
            yield forest_note(self.units, self.groups)
            capped = len(self.results.codes) > MOST_BROKEN_DOWN
            which = f"up to {MOST_BROKEN_DOWN} of the commoner {self.noun}s" if capped else f"each {self.noun}"
            if rest := [each for each in analysis.breakdowns if each not in leading]:
                yield Box(list(self._plots(rest)), f"Show the subgroups for {which}")
            yield note(
                f"So that nobody can be recognised, a subgroup of fewer than {LEAST_GROUPS} {self.groups} joins "
                f"{REST}, with enough others that its size cannot be worked out."
            )
        if hidden := ", ".join(map(card.plain_name, analysis.identifying_columns)):
            yield note(f"Left out, because their values seem to identify single cases: {hidden}.")

    def figures(self) -> Iterator[Forest]:
        for number, each in enumerate(self._leading(), 1):
            yield self._forest(each, f"subgroups_{number}" if number > 1 else "subgroups")

    def data(self) -> Mapping[str, Iterable[Row]]:
        rows = (
            {"column": subgroup.column, "level": subgroup.level}
            | each.condition.key
            | {"decision": each.decision}
            | figure_row(*figure)
            for each in self.analysis.breakdowns
            for subgroup, figures in each.measured
            for figure in figures.items()
        )
        return {"subgroups": rows}

    def _leading(self) -> list[Breakdown]:
        """Two questions or, without any, two diseases; and the one that the first page names."""
        analysis = self.analysis
        conditions = [each for each in analysis.featured if each.is_question] or analysis.featured
        firsts = {each.condition: each for each in reversed(analysis.breakdowns)}
        leading = [*(firsts.get(condition) for condition in conditions[:2]), analysis.most_uneven]
        return [each for each in dict.fromkeys(leading) if each]

    def _plots(self, breakdowns: list[Breakdown]) -> Iterator[Block]:
        for plot in map(self._forest, breakdowns):
            yield from (Heading(plot.title), forest_table(plot))

    def _forest(self, each: Breakdown, name: str = "") -> Forest:
        card = self.results.info.card
        by = "the predicted label" if each.decision == "predicted" else f"the threshold for {self.target} sensitivity"
        rows = (
            (card.plain_name(own.column), card.plain_value(own.column, own.level), figures)
            for own, figures in each.measured
        )
        title = f"{each.condition.name}, by {by}"
        return forest(rows, title, name, f"{title}, in subgroups of the {self.results.part} {self.units}.")
