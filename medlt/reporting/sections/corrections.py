"""What a review of the labels changed, and the figures both ways where it changed those that are scored."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from medlt.reporting.blocks import Block, Paragraph, Table, stacked
from medlt.reporting.sections import Row, Section
from medlt.reporting.sections.figures import main_table
from medlt.reporting.sections.sites import side_rows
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
    "The next table scores the same answers against the source's labels. The rest of this report uses the corrected "
    "ones. If the review looked mostly at the model's mistakes, the corrected figures flatter it."
)


class Corrections(Section):
    name, title, position = "corrections", "Corrected labels", 18

    @property
    def _counts(self) -> dict[str, int]:
        corrected = self.results.info.provenance.corrected
        return corrected.model_dump(include=set(_CHANGES)) if corrected else {}

    def brief(self) -> Iterator[Block]:
        results = self.results
        if rows := [[_CHANGES[name], f"{n:,}"] for name, n in self._counts.items() if n or name == "test_relabelled"]:
            yield Table(["Corrections", "Count"], rows, look="narrow light")
        if source := results.with_source_labels:
            sides = source.scores.overall, results.scores.overall
            rows = [[LABELS[name], *(stacked(*figure(name, own[name])) for own in sides)] for name in results.headline]
            yield Table(
                ["Overall", "Source labels", "Corrected"], rows, caption="Overall figures both ways", look="narrow"
            )

    def blocks(self) -> Iterator[Block]:
        if self._counts:
            yield Paragraph("This run applied a table of corrections. The source's label table was not changed.")
        yield from self.brief()
        if source := self.results.with_source_labels:
            yield Paragraph(_BOTH_WAYS)
            yield replace(main_table(source), caption=f"Figures for each {self.noun}, against the source's labels")

    def data(self) -> Mapping[str, Iterable[Row]]:
        source = self.results.with_source_labels
        sides = {"Source labels": replace(self.analysis, results=source), "Corrected": self.analysis} if source else {}
        counts = ({"change": name, "count": count} for name, count in self._counts.items())
        return {"corrections": counts, "both_labels": side_rows(sides, "labels")}
