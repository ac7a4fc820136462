"""A document for a journal: headings, paragraphs, and numbered tables and figures, which Word and LaTeX render."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from medlt.reporting.blocks import Block, Charts, Heading, Paragraph, Table, marked, styled, unboxed, without_private
from medlt.reporting.cautions import warning_lines
from medlt.reporting.charts import Figure
from medlt.reporting.document import Document
from medlt.reporting.results import Results
from medlt.reporting.sections._paragraph import OPEN_POINTS, methods_paragraph

Part = Heading | Paragraph | Table | Figure
_FIRST, _LAST = "participants", "methods"  # so that Table 1 is the one that journals call so
_ON_THE_PAGE_ONLY = ("summary", "errors")  # a digest of the other sections, and pictures of patients
_LONGEST_UNBROKEN = 22  # characters
_BOLD = 1.2  # the width of a header's letters


@dataclass
class Manuscript:
    title: str
    stamp: str = ""  # on each figure
    parts: list[Part] = field(default_factory=list)
    cited: dict[str, list[str]] = field(default_factory=dict)  # such as "Table 2", by section and by figure's name

    def add(self, title: str, parts: Iterable[Part], name: str = "") -> None:
        """A section. A table without a caption takes the heading above it, and one without a header is a list."""
        self.parts += [Heading(title, look="section")] if title else []
        for part in parts:
            if isinstance(part, Heading):
                title = part.text
            elif isinstance(part, Table) and any(part.header):
                if not part.caption and self.parts[-1:] == [Heading(title)]:
                    self.parts.pop()
                part = replace(part, caption=f"{self._number('Table', name)}. {(part.caption or title).rstrip('.')}")
                part = replace(part, caption=part.caption + ("" if part.caption.endswith("?") else "."))
            elif isinstance(part, Figure):
                part = replace(part, caption=f"{self._number('Figure', part.name)}. {part.caption}")
            self.parts.append(part)

    def _number(self, kind: str, name: str) -> str:
        label = f"{kind} {1 + sum(each.startswith(kind) for own in self.cited.values() for each in own)}"
        self.cited.setdefault(name, []).append(label)
        return label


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
    """What a figure must say of itself, wherever it is pasted."""
    marks = {"Synthetic data.": results.info.card.synthetic, "Validation cases, not a test.": not results.tested}
    return " ".join(text for text, applies in marks.items() if applies)


def _text(blocks: Iterable[Block]) -> Iterator[Heading | Paragraph | Table]:
    """Without what is true only on the page, such as the passages that explain its small charts."""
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


def laid_out(table: Table, room: float) -> tuple[list[list[list[str]]], list[float]]:
    """The plain lines of each cell, the header's first, and each column's share of a row of `room` characters.

    An interval stands beside its value if all fit, and else beneath. Words and figures stay whole, and columns of text
    share what is left.
    """
    for opening in ("(", "\n("):
        rows = [[_lines(cell, opening) for cell in row] for row in [table.header, *table.rows]]
        least, most = _widths(rows, table.text_columns)
        if np.maximum(least, np.minimum(most, _LONGEST_UNBROKEN + 8)).sum() <= room:
            break
    wanted = np.sqrt(most - least)  # so that one long text does not starve the others
    widths = least + np.minimum(wanted * max(room - least.sum(), 0) / max(wanted.sum(), 1), most - least)
    return rows, list(widths / widths.sum())


def _lines(cell: str, opening: str) -> list[str]:
    text = styled(cell, str, lambda look: (opening, ")") if look == "small" else ("", ""))
    return [" ".join(line.split()) for line in text.split("\n") if line.strip()]


def _widths(rows: list[list[list[str]]], text_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most that each column can use, with its margins."""
    least, most = np.full((2, len(rows[0])), 4.0)
    for number, row in enumerate(rows):
        for column, lines in enumerate(row if len(row) == len(least) else row[:-1]):
            for line in lines:
                is_figure = number and column >= text_columns and len(line) <= _LONGEST_UNBROKEN + 8
                unbroken = len(line) if is_figure else min(max(map(len, line.split())), _LONGEST_UNBROKEN)
                least[column] = max(least[column], 2 + unbroken * (1 if number else _BOLD))
                most[column] = max(most[column], least[column], 2 + len(line) if number else 0)
    return least, most
