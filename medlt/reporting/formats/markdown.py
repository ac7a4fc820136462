"""Markdown: the main table, and then every section's sentences and tables."""

import re
from collections.abc import Iterable
from html import escape

from medlt.reporting.blocks import Heading, Table, plain
from medlt.reporting.document import Document

NAMES, POSITION = ("md", "markdown"), 4


def render(document: Document) -> bytes:
    top, table, overall, notes = document.abstract()
    parts = [captioned_table(top, table, ["; ".join(map(" ".join, overall.rows)) + ".", *notes]).rstrip()]
    for section, blocks in document.text.items():
        parts.append(f"## {section.title or 'Summary'}")
        for block in blocks:
            level = "### " if isinstance(block, Heading) else ""
            parts.append(_table(block) if isinstance(block, Table) else level + _text(block.text))
    return ("\n\n".join(parts) + "\n").encode()


def captioned_table(top: Iterable[str], table: Table, notes: Iterable[str]) -> str:
    return "\n\n".join([*(f"**{_text(line)}**" for line in top), _table(table), *map(_text, notes)]) + "\n"


def _table(table: Table) -> str:
    header, *rows = ([_text(cell) for cell in row] for row in [table.header, *table.rows])
    rule = [":--" if column < table.text_columns else "--:" for column in range(len(header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def _text(raw: str) -> str:
    return escape(re.sub(r"[\\`*_\[\]|$~#]", r"\\\g<0>", " ".join(plain(raw).split())), quote=False)
