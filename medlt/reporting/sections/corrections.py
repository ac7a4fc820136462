"""What a review of the labels changed, and the figures both ways where it changed those that are scored."""

from collections.abc import Iterator
from dataclasses import replace

from medlt.reporting.blocks import Block, Paragraph, Table, stacked
from medlt.reporting.sections import Section
from medlt.reporting.sections.figures import main_table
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

    def brief(self) -> Iterator[Block]:
        results, corrected = self.results, self.results.info.provenance.corrected
        if corrected:
            counts = {name: getattr(corrected, name) for name in _CHANGES}
            rows = [[_CHANGES[name], f"{n:,}"] for name, n in counts.items() if n or name == "test_relabelled"]
            yield Table(["Corrections", "Count"], rows, look="narrow light")
        if source := results.with_source_labels:
            sides = source.scores.overall, results.scores.overall
            rows = [[LABELS[name], *(stacked(*figure(name, own[name])) for own in sides)] for name in results.headline]
            yield Table(
                ["Overall", "Source labels", "Corrected"], rows, caption="Overall figures both ways", look="narrow"
            )

    def blocks(self) -> Iterator[Block]:
        if self.results.info.provenance.corrected:
            yield Paragraph("This run applied a table of corrections. The source's label table was not changed.")
        yield from self.brief()
        if source := self.results.with_source_labels:
            yield Paragraph(_BOTH_WAYS)
            yield replace(main_table(source), caption=f"Figures for each {self.noun}, against the source's labels")
