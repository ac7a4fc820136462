"""A document for a journal: headings, paragraphs, and numbered tables and figures, which Word and LaTeX render."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from medlt.reporting.blocks import Heading, Paragraph, Table
from medlt.reporting.cautions import warning_lines
from medlt.reporting.charts import Figure
from medlt.reporting.document import Document
from medlt.reporting.results import Results

_FIRST = ("methods", "participants")  # so that Table 1 is the one that journals call so


@dataclass(frozen=True)
class Numbered:
    kind: str  # "Table" or "Figure"
    number: int
    caption: str
    content: Table | Figure
    source: str  # the name of a table's section, or a figure's own

    def as_text(self) -> list[Paragraph | Table]:
        """A table under its caption, for a format that has no figures and does not number."""
        caption = Paragraph(f"{self.kind} {self.number}. {self.caption}")
        return [caption, self.content] if isinstance(self.content, Table) else []


Part = Heading | Paragraph | Table | Numbered


@dataclass
class Manuscript:
    title: str
    stamp: str = ""  # on each figure
    parts: list[Part] = field(default_factory=list)

    @property
    def numbered(self) -> list[Numbered]:
        return [part for part in self.parts if isinstance(part, Numbered)]

    @property
    def text(self) -> list[Heading | Paragraph | Table]:
        return [block for own in self.parts for block in (own.as_text() if isinstance(own, Numbered) else [own])]

    def add(self, title: str, parts: Iterable[Heading | Paragraph | Table | Figure], name: str = "") -> None:
        """A section. A table without a caption takes the heading above it, and one without a header is a list."""
        self.parts += [Heading(title, look="section")] if title else []
        for part in parts:
            if isinstance(part, Figure):
                self._add_numbered("Figure", part.caption, part, part.name)
            elif isinstance(part, Table) and any(part.header):
                if part.caption in ("", title) and self.parts[-1:] == [Heading(title)]:
                    self.parts.pop()
                self._add_numbered("Table", part.caption or title, part, name)
            else:
                title = part.text if isinstance(part, Heading) else title
                self.parts.append(part)

    def _add_numbered(self, kind: str, caption: str, content: Table | Figure, source: str) -> None:
        number = 1 + sum(part.kind == kind for part in self.numbered)
        self.parts.append(
            Numbered(kind, number, caption + ("" if caption.endswith((".", "?")) else "."), content, source)
        )


def of_report(document: Document, with_figures: bool = True) -> Manuscript:
    """The methods, and then each section's tables, sentences and figures. It holds no ids, paths or patient images."""
    results, by_name = document.results, {section.name: section for section in document.sections}
    manuscript = Manuscript(f"{results.title}: {results.method}", stamp_for(results))
    size = f"{results.size}. Figures are per {results.unit_noun}, with 95% intervals."
    manuscript.add("", [Paragraph(size), *(Paragraph(line, look="warning") for line in warning_lines(results))])
    del by_name["summary"]  # a digest of the others
    for section in map(by_name.__getitem__, dict.fromkeys([*_FIRST, *by_name])):
        if parts := [*document.text.get(section, []), *(section.figures() if with_figures else [])]:
            manuscript.add(section.paper_title or section.title, parts, section.name)
    return manuscript


def stamp_for(results: Results) -> str:
    """The caveat that is drawn on each figure, so that it survives being pasted elsewhere."""
    marks = {"Synthetic data.": results.info.card.synthetic, "Validation cases, not a test.": not results.tested}
    return " ".join(text for text, applies in marks.items() if applies)
