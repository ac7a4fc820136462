"""Internal and external results side by side."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from medlt.metrics.overall import Figures, mean_figure, unpaired_difference
from medlt.reporting.analysis import Analysis
from medlt.reporting.blocks import Block, Paragraph, Table, stacked
from medlt.reporting.charts import Forest
from medlt.reporting.results import Results
from medlt.reporting.sections import Row, Section, figure_row
from medlt.reporting.sections._forest import PANELS, forest, forest_note, forest_table
from medlt.reporting.wording import LABELS, counted, figure, inline, signed, verdict


def own_source(analysis: Analysis) -> str:
    source = analysis.results.info.source
    return "the clinic that it was recalibrated for" if source and source.calibrated else "the model's own source"


def shared_means(*sides: Results) -> tuple[int, list[Figures]]:
    """Over the classes that have cases on both sides, since a class that one side lacks would move its mean."""
    by_class = zip(*(side.scores.classes for side in sides), strict=True)
    shared = [both for both in by_class if all(own["sensitivity"].known for own in both)]
    means = [
        {name: mean_figure([both[i] for both in shared], name, side.cases.groups) for name in PANELS}
        for i, side in enumerate(sides)
    ]
    return len(shared), means


def side_rows(sides: Mapping[str, Analysis], key: str) -> Iterator[Row]:
    for label, side in sides.items():
        overall = {key: label, "kind": "overall", "code": "overall", "decision": "predicted"}
        yield from (overall | figure_row(*each) for each in side.results.scores.overall.items())
        for own in side.conditions:
            for decision, setting in own.settings.items():
                about = {key: label} | own.key | {"decision": decision}
                yield from (about | figure_row(*each) for each in (own.figures | vars(setting.detection)).items())


class Sites(Section):
    name, title, position = "external", "Internal and external results", 14

    @cached_property
    def _sides(self) -> dict[str, Analysis]:
        return {"Internal": self.analysis.internal, "External": self.analysis} if self.analysis.internal else {}

    def brief(self) -> Iterator[Block]:
        if self._sides:
            yield from (self._means(), Paragraph(self._introduction()))

    def blocks(self) -> Iterator[Block]:
        yield from self.brief()
        for plot in self.figures():
            yield from (forest_table(plot), forest_note(self.units, self.groups))

    def figures(self) -> Iterator[Forest]:
        """Each question, and each disease unless there are too many."""
        rows, shown = [], self.analysis.questions if self.results.too_many_to_list else self.analysis.conditions
        for index, condition in enumerate(shown):
            both = {label: side.conditions[index] for label, side in self._sides.items()}
            rows += [(own.title, label, own.figures) for label, own in both.items()]
            heading = f"{condition.title} At the threshold for {self.target} sensitivity"
            for label, own in both.items():
                if own.is_question and own.at_target:
                    rows.append((heading, label, own.figures | vars(own.at_target.detection)))
        if rows:
            yield forest(rows, self.title, "internal_external", self._introduction() + self.not_drawn(shown))

    def data(self) -> Mapping[str, Iterable[Row]]:
        return {"internal_external": side_rows(self._sides, "cases")}

    def _introduction(self) -> str:
        internal = self._sides["Internal"].results
        text = f"Internal results are from {internal.size}, from {own_source(self.analysis)}. "
        if not internal.tested:
            text += "These also tuned the model, so they flatter it a little. "
        which = self.analysis.origin.held_out or "from another dataset"
        return f"{text}External results are from {self.results.size} {which}."

    def _means(self) -> Table:
        (shared, (internal, external)), rows = shared_means(self._sides["Internal"].results, self.results), []
        for name in PANELS:
            change = unpaired_difference(internal[name], external[name])
            cells = (stacked(*figure(name, own[name])) for own in (internal, external))
            rows.append([LABELS[name], *cells, inline(signed(name, change)), verdict(change)])
        header = [f"Mean of {counted(shared, self.noun)}", *self._sides, "Difference", ""]
        return Table(header, rows, caption="Internal and external means", look="narrow")
