"""The per-disease table in the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from medlt import console
from medlt.metrics.overall import Scores, score
from medlt.reporting.results import FEW_GROUPS, Results, read_results
from medlt.reporting.tables import main_table
from medlt.reporting.wording import DISCLAIMER, HEADLINE_FIGURES, LABELS, NOT_COMPUTABLE, figure, inline, plural
from medlt.run import Run


def show_summary(run: Run) -> None:
    """Print a run's warnings and its per-disease table."""
    results = read_results(run)
    show_scores(results, score(results.cases, ordinal=results.info.card.ordinal))


def show_scores(results: Results, scores: Scores) -> None:
    console.say()
    paragraph(f"{results.title}: {results.method}", style="bold")
    paragraph(f"{results.size}. Figures are per {results.unit_noun}, with 95% intervals.")
    for warning in results.warnings:
        paragraph(f"Warning: {warning.message}", style="yellow")

    header, *rows = table = main_table(results, scores)
    if sum(max(map(cell_len, column)) + 2 for column in zip(*table, strict=True)) <= console.width():
        show_table(header, rows)
    else:
        show_table(header[:-4], [row[:-4] for row in rows])
        show_table(["Code", *header[-4:]], [[code, *row[-4:]] for code, row in zip(results.codes, rows, strict=True)])
    if any(figures["sensitivity"].groups < FEW_GROUPS for figures in scores.classes):
        paragraph(f"* Fewer than {FEW_GROUPS} {plural(results.group_noun)}: too few to judge.")
    if any(NOT_COMPUTABLE in row[1:] for row in rows):
        paragraph(f"{NOT_COMPUTABLE}: cannot be computed from these cases.")
    if results.protocol:
        paragraph(f"The {results.protocol} protocol balances the test classes: PPV and NPV are not a clinic's.")

    headline = [name for name in HEADLINE_FIGURES if name in scores.overall]
    show_table(["Overall", ""], [[LABELS[name], inline(figure(name, scores.overall[name]))] for name in headline])
    console.say()
    paragraph(DISCLAIMER, style="dim")


def paragraph(text: str, style: str | None = None) -> None:
    """Text that wraps between words."""
    console.show(Text(console.printable(text), style=style or ""))


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """Text wraps and figures stay whole; nothing is ever cut short."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, title in enumerate(header):
        is_text = position < text_columns
        table.add_column(_cell(title), justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    console.say()
    console.show(table)


def _cell(text: str) -> str:
    return console.printable(text.replace("–", "-"))
