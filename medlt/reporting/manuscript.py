"""A document for a journal: headings, paragraphs, and numbered tables and figures, which Word and LaTeX render."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from medlt.reporting.blocks import Block, Charts, Heading, Paragraph, Table, marked, unboxed, without_private
from medlt.reporting.cautions import warning_lines
from medlt.reporting.charts import Figure
from medlt.reporting.document import Document
from medlt.reporting.results import Results
from medlt.reporting.sections._paragraph import OPEN_POINTS, methods_paragraph

_FIRST, _LAST = "participants", "methods"  # so that Table 1 is the one that journals call so
_ON_THE_PAGE_ONLY = ("summary", "errors")  # a digest of the other sections, and pictures of patients


@dataclass(frozen=True)
class Numbered:
    kind: str  # "Table" or "Figure"
    number: int
    caption: str
    content: Table | Figure
    source: str  # the name of a table's section, or a figure's own


Part = Heading | Paragraph | Table | Numbered


@dataclass
class Manuscript:
    title: str
    stamp: str = ""  # on each figure
    parts: list[Part] = field(default_factory=list)

    @property
    def numbered(self) -> list[Numbered]:
        return [part for part in self.parts if isinstance(part, Numbered)]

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


def of_report(document: Document) -> Manuscript:
    """The methods, and then each section's tables, sentences and figures. It holds no ids, paths or patient images."""
    results = document.results
    manuscript = Manuscript(f"{results.title}: {results.method}", stamp_for(results))
    size = f"{results.size}. Figures are per {results.unit_noun}, with 95% intervals."
    manuscript.add("", [Paragraph(size), *(Paragraph(line, look="warning") for line in warning_lines(results))])
    methods = [methods_paragraph(document.analysis), " ".join(marked("mark", point) for point in OPEN_POINTS)]
    manuscript.add("Methods", map(Paragraph, methods))
    for section in sorted(document.sections, key=lambda own: (own.name != _FIRST, own.name == _LAST)):
        if section.name not in _ON_THE_PAGE_ONLY:
            blocks = unboxed(without_private(document.contents.get(section, [])))
            text = _text(block for block in blocks if not (isinstance(block, Paragraph) and block.text in methods))
            if parts := [*text, *section.figures()]:
                manuscript.add("Checks and provenance" if section.name == _LAST else section.title, parts, section.name)
    return manuscript


def stamp_for(results: Results) -> str:
    """The caveat that is drawn on each figure, so that it survives being pasted elsewhere."""
    marks = {"Synthetic data.": results.info.card.synthetic, "Validation cases, not a test.": not results.tested}
    return " ".join(text for text, applies in marks.items() if applies)


def _text(blocks: Iterable[Block]) -> Iterator[Heading | Paragraph | Table]:
    """A section's text and tables, without the passages that only explain the HTML page's small charts."""
    passages: list[list[Block]] = [[]]
    blocks = [block for block in blocks if "page" not in block.look.split()]
    if {type(block) for block in blocks} & {Table, Charts} == {Charts}:
        return
    for block in blocks:
        passages += [[]] if isinstance(block, Heading) else []
        passages[-1].append(block)
    for passage in passages:
        kinds = {type(block) for block in passage}
        if Table in kinds or (Paragraph in kinds and Charts not in kinds):
            yield from (block for block in passage if isinstance(block, Heading | Paragraph | Table))
