"""What a section is made of, in no particular format."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from medlt.console import printable
from medlt.reporting.charts import Chart

# Unicode keeps these two for a program's own use, so no name from a user's table is mistaken for a mark.
_MARK = re.compile("\ufdd0(/?)(#?[a-z]+)\ufdd1")


@dataclass(frozen=True, kw_only=True)
class Block:
    look: str = ""  # on the page: a macro in a section's template, or else CSS classes
    drawn: Any = None  # the numbers that such a macro draws
    private: bool = False  # it shows a patient's image, an id or a path
    page_only: bool = False  # it explains a chart that only the page has


@dataclass(frozen=True)
class Heading(Block):
    text: str


@dataclass(frozen=True)
class Paragraph(Block):
    text: str


@dataclass(frozen=True)
class Table(Block):
    """The last cell of a short row spans the rest. A row that starts empty goes on from the one above."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # figures follow them
    caption: str = ""  # for a paper, where the heading above it does not say what it holds


@dataclass(frozen=True)
class Charts(Block):
    charts: Sequence[Chart]


@dataclass(frozen=True)
class Picture(Block):
    png: bytes
    description: str
    caption: str


@dataclass(frozen=True)
class Box(Block):
    """Blocks that the page lays out together. With `folded` as its title, it starts closed."""

    blocks: Sequence[Block]
    folded: str = ""


def note(text: str) -> Paragraph:
    return Paragraph(text, look="note")


def marked(look: str, text: object) -> str:
    """Part of a text as `b`, `small`, `code` or `mark`, in a CSS class, or as a link to a `#section`."""
    return f"\ufdd0{look}\ufdd1{text}\ufdd0/{look}\ufdd1"


def strong(text: object) -> str:
    return marked("b", text)


def stacked(text: str, detail: str) -> str:
    """Such as a value and its interval: beneath it on the page, and elsewhere in brackets."""
    return f"{text} {marked('small', detail)}" if detail else text


def styled(text: str, escape: Callable[[str], str], tags: Callable[[str], tuple[str, str]]) -> str:
    """Text for one format. `tags` gives what opens and closes a look."""
    first, *rest = _MARK.split(printable(text))
    marks = zip(rest[::3], rest[1::3], rest[2::3], strict=True)
    return escape(first) + "".join(tags(look)[bool(closes)] + escape(after) for closes, look, after in marks)


def plain(text: str) -> str:
    return styled(text, str, _brackets)


def pieces(text: str) -> Iterator[tuple[str, list[str]]]:
    """The plain text, cut where a look begins or ends, with the looks that each piece has."""
    first, *rest = _MARK.split(printable(text))
    looks: list[str] = []
    yield first, looks
    for closes, look, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        looks = looks[:-1] if closes else [*looks, look]
        yield _brackets(look)[bool(closes)] + after, looks


def _brackets(look: str) -> tuple[str, str]:
    return ("(", ")") if look == "small" else ("", "")


def without_private(blocks: Iterable[Block]) -> list[Block]:
    public = (block for block in blocks if not block.private)
    return [replace(each, blocks=without_private(each.blocks)) if isinstance(each, Box) else each for each in public]


def text_of(blocks: Iterable[Block]) -> Iterator[Heading | Paragraph | Table]:
    """For the formats that have no small charts, and never hold pictures, ids or paths."""
    for block in (each for each in blocks if not (each.private or each.page_only)):
        if isinstance(block, Box):
            yield from text_of(block.blocks)
        elif isinstance(block, Heading | Paragraph | Table):
            yield block
