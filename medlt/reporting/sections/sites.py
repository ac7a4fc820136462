"""Internal and external results side by side."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from medlt.metrics.overall import unpaired_difference
from medlt.reporting.analysis import Analysis
from medlt.reporting.blocks import Block, Paragraph, Table, stacked
from medlt.reporting.charts import Forest
from medlt.reporting.sections import Row, Section
from medlt.reporting.sections._forest import PANELS, forest_note, forest_table
from medlt.reporting.sections._sides import Sides, shared_means, side_data, side_forest
from medlt.reporting.wording import LABELS, counted, figure, inline, signed, verdict


def own_source(analysis: Analysis) -> str:
    source = analysis.results.info.source
    return "the clinic that it was recalibrated for" if source and source.calibrated else "the model's own source"


class Sites(Section):
    name, title, position = "external", "Internal and external results", 14

    @cached_property
    def _sides(self) -> Sides:
        return {"Internal": self.analysis.internal, "External": self.analysis} if self.analysis.internal else {}

    def brief(self) -> Iterator[Block]:
        if self._sides:
            yield from (self._means(), Paragraph(self._introduction()))

    def blocks(self) -> Iterator[Block]:
        for plot in self.figures():
            yield from (Paragraph(self._introduction()), self._means(), forest_table(plot, means=2))
            yield forest_note(self.units, self.groups)

    def figures(self) -> Iterator[Forest]:
        if self._sides:
            yield side_forest(self._sides, self.title, "internal_external", self._introduction())

    def data(self) -> Mapping[str, Iterable[Row]]:
        return {"internal_external": side_data(self._sides, "cases")}

    def _introduction(self) -> str:
        internal = self._sides["Internal"].results
        text = f"Internal results are from {internal.size}, from {own_source(self.analysis)}. "
        if not internal.tested:
            text += "These also set its calibration and thresholds, so they flatter it a little. "
        which = self.analysis.origin.held_out or "from another dataset"
        return f"{text}External results are from {self.results.size} {which}."

    def _means(self) -> Table:
        (shared, means), rows = shared_means(self._sides.values()), []
        for name in PANELS:
            internal, external = (own[name] for own in means)
            change = unpaired_difference(internal, external)
            cells = (stacked(*figure(name, own)) for own in (internal, external))
            rows.append([LABELS[name], *cells, inline(signed(name, change)), verdict(change)])
        header = [f"Mean of {counted(shared, self.noun)}", *self._sides, "Difference", ""]
        return Table(header, rows, caption="Internal and external means", look="narrow")
