"""What each section has to say in the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich import table as rich_table
from rich.cells import cell_len
from rich.text import Text

from medlt import console
from medlt.reporting.analysis import Analysis
from medlt.reporting.blocks import Block, Heading, Paragraph, Table, plain
from medlt.reporting.cautions import caveats
from medlt.reporting.results import read_results
from medlt.reporting.sections import Section
from medlt.reporting.sections.corrections import Corrections
from medlt.reporting.sections.figures import FiguresPerDisease
from medlt.reporting.sections.reader import Reader
from medlt.reporting.sections.recalibration import Recalibration
from medlt.reporting.sections.shortcuts import Shortcuts
from medlt.reporting.sections.sites import Sites
from medlt.reporting.sections.summary import Summary
from medlt.reporting.wording import DISCLAIMER
from medlt.run.folder import Run


def show_summary(run: Run) -> None:
    """Print a run's warnings and its per-disease table."""
    analysis = Analysis(read_results(run))
    show_sections(
        [kind(analysis) for kind in (Summary, FiguresPerDisease, Recalibration, Sites, Reader, Corrections, Shortcuts)]
    )


def show_sections(sections: Sequence[Section]) -> None:
    show(block for section in sections for block in section.brief())
    console.say()
    for text in caveats(sections[0].results):
        paragraph(text)
    paragraph(DISCLAIMER, style="dim")


def show(blocks: Iterable[Block]) -> None:
    for block in blocks:
        if isinstance(block, Heading):
            console.say()
            paragraph(block.text, style="bold")
        elif isinstance(block, Paragraph):
            paragraph(block.text, style="yellow" if block.look == "warning" else "")
        elif isinstance(block, Table) and block.look == "main" and block.header[6:]:
            _show_in_two(block)
        elif isinstance(block, Table):
            show_table(block)


def _show_in_two(table: Table) -> None:
    """Where the terminal is too narrow, the last columns form a second table, with the short names in `drawn`."""
    if fits([table.header, *table.rows]):
        return show_table(table)
    show_table(Table(table.header[:-4], [row[:-4] for row in table.rows]))
    rest = [[name, *row[-4:]] for name, row in zip(table.drawn, table.rows, strict=True)]
    show_table(Table(["", *table.header[-4:]], rest))


def paragraph(text: str, style: str = "") -> None:
    """Text that wraps between words."""
    console.show(Text(plain(text), style=style))


def fits(rows: Sequence[Sequence[str]]) -> bool:
    return sum(max(cell_len(plain(cell)) for cell in own) + 3 for own in zip(*rows, strict=True)) <= console.width()


def show_table(table: Table) -> None:
    """Text wraps and figures stay whole."""
    shown = rich_table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    header, *rows = ([plain(cell).replace("–", "-") for cell in row] for row in [table.header, *table.rows])
    for position, title in enumerate(header):
        is_text = position < table.text_columns
        shown.add_column(title, justify="left" if is_text else "right", overflow="fold", no_wrap=not is_text)
    for row in rows:
        shown.add_row(*row)
    console.say()
    console.show(shown)
