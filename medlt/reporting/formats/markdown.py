"""Markdown: the main table, and then every section's sentences and tables."""

import re
from collections.abc import Iterable
from html import escape

from medlt.reporting.blocks import Heading, Paragraph, Table, plain
from medlt.reporting.document import Document
from medlt.reporting.manuscript import Manuscript


def render(document: Document) -> bytes:
    top, table, overall, notes = document.abstract()
    parts = [captioned_table(top, table, ["; ".join(map(" ".join, overall.rows)) + ".", *notes]).rstrip()]
    for section, blocks in document.text.items():
        parts += [f"## {section.title or 'Summary'}", *map(_block, blocks)]
    return ("\n\n".join(parts) + "\n").encode()


def to_markdown(manuscript: Manuscript) -> bytes:
    """Without the figures."""
    return ("\n\n".join([f"# {_text(manuscript.title)}", *map(_block, manuscript.text)]) + "\n").encode()


def _block(block: Heading | Paragraph | Table) -> str:
    if isinstance(block, Table):
        return _table(block)
    level = "" if isinstance(block, Paragraph) else "## " if block.look == "section" else "### "
    return level + _text(block.text)


def captioned_table(top: Iterable[str], table: Table, notes: Iterable[str]) -> str:
    return "\n\n".join([*(f"**{_text(line)}**" for line in top), _table(table), *map(_text, notes)]) + "\n"


def _table(table: Table) -> str:
    header, *rows = ([_text(cell) for cell in row] for row in [table.header, *table.rows])
    rule = [":--" if column < table.text_columns else "--:" for column in range(len(header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def _text(raw: str) -> str:
    return escape(re.sub(r"[\\`*_\[\]|$~#]", r"\\\g<0>", " ".join(plain(raw).split())), quote=False)
