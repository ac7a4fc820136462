"""What a review of the labels changed, and the figures both ways where it changed those that are scored."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from medlt.reporting.blocks import Block, Heading, Paragraph, Table, stacked
from medlt.reporting.charts import Forest
from medlt.reporting.sections import Row, Section
from medlt.reporting.sections._forest import forest_note, forest_table
from medlt.reporting.sections._sides import Sides, side_data, side_forest
from medlt.reporting.wording import LABELS, figure

_CHANGES = {
    "relabelled": "Images with a new label, for training or validation",
    "excluded": "Images excluded from training or validation",
    "added": "Newly labelled images added",
    "twins_joined": "Pairs of twins joined into one group",
    "test_relabelled": "Test images with a new label",
    "test_left_alone": "Test images whose correction was not applied",
}
_BOTH_WAYS = (
    "The same answers are scored against the source's labels and against the corrected ones, which the rest of this "
    "report uses. If the review looked mostly at the model's mistakes, the corrected figures flatter it."
)


class Corrections(Section):
    name, title, position = "corrections", "Corrected labels", 18

    @cached_property
    def _counts(self) -> dict[str, int]:
        corrected = self.results.info.provenance.corrected
        return corrected.model_dump(include=set(_CHANGES)) if corrected else {}

    @cached_property
    def _sides(self) -> Sides:
        source = self.results.with_source_labels
        return {"Source labels": replace(self.analysis, results=source), "Corrected": self.analysis} if source else {}

    def brief(self) -> Iterator[Block]:
        if self._counts:
            rows = [[_CHANGES[name], f"{count:,}"] for name, count in self._counts.items()]
            yield Table(["Corrections", "Count"], rows, look="narrow light")
        if self._sides:
            overall = [side.results.scores.overall for side in self._sides.values()]
            rows = [[LABELS[n], *(stacked(*figure(n, own[n])) for own in overall)] for n in self.results.headline]
            yield Table(["Overall", *self._sides], rows, caption="Overall figures both ways", look="narrow")

    def blocks(self) -> Iterator[Block]:
        if self._counts:
            yield Paragraph("This run applied a table of corrections. The source's label table was not changed.")
        yield from self.brief()
        for plot in self.figures():
            yield from (Heading("The figures both ways"), Paragraph(_BOTH_WAYS), forest_table(plot, means=2))
            yield forest_note(self.units, self.groups)

    def figures(self) -> Iterator[Forest]:
        if self._sides:
            yield side_forest(self._sides, "With and without corrected labels", "corrected_labels", _BOTH_WAYS)

    def data(self) -> Mapping[str, Iterable[Row]]:
        counts = ({"change": name, "count": count} for name, count in self._counts.items())
        return {"corrections": counts, "both_labels": side_data(self._sides, "labels")}
