"""The per-disease table in the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from medlt import console
from medlt.metrics.overall import Scores, score
from medlt.reporting.analysis import Analysis, Condition
from medlt.reporting.narrative import caveats
from medlt.reporting.results import Results, read_results
from medlt.reporting.tables import footnotes, headline_table, main_table
from medlt.reporting.wording import DISCLAIMER, fine_percent, inline, level, percent
from medlt.run.folder import Run


def show_summary(run: Run) -> None:
    """Print a run's warnings and its per-disease table."""
    results = read_results(run)
    _show_scores(results, score(results.cases, grades=results.info.card.grades))
    _show_notes(results)


def show_analysis(analysis: Analysis) -> None:
    """The summary, with the answers to the report's options."""
    _show_scores(analysis.results, analysis.scores)
    if analysis.bands:
        rows = [[f"{b.name} {b.of}", inline(percent(b.accuracy)), inline(percent(b.precision))] for b in analysis.bands]
        show_table(["Long tail", "Accuracy", "Precision"], rows)
    if analysis.questions:
        rows = [row for question in analysis.questions for row in _question_rows(analysis, question)]
        show_table(["Question", "Decision", "Sensitivity", "Specificity"], rows, text_columns=2)
    rows = [
        [c.name, level(share), *(inline(fine_percent(at(share))) for at in (found.ppv_at, found.npv_at))]
        for c in analysis.conditions
        if (share := c.stated_prevalence) and (found := c.as_is.detection)
    ]
    if rows:
        show_table(["In your clinic", "Prevalence", "PPV", "NPV"], rows)
    _show_notes(analysis.results)


def paragraph(text: str, style: str = "") -> None:
    """Text that wraps between words."""
    console.show(Text(console.printable(text), style=style))


def fits(table: Sequence[Sequence[str]]) -> bool:
    return sum(max(map(cell_len, column)) + 3 for column in zip(*table, strict=True)) <= console.width()


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """Text wraps and figures stay whole."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, title in enumerate(header):
        is_text = position < text_columns
        table.add_column(_cell(title), justify="left" if is_text else "right", overflow="fold", no_wrap=not is_text)
    for row in rows:
        table.add_row(*map(_cell, row))
    console.say()
    console.show(table)


def _show_scores(results: Results, scores: Scores) -> None:
    console.say()
    paragraph(f"{results.title}: {results.method}", style="bold")
    paragraph(f"{results.size}. Figures per {results.unit_noun}, with 95% intervals.")
    for warning in results.warnings:
        paragraph(f"Warning: {warning.message}", style="yellow")

    header, *rows = table = main_table(results, scores)
    if fits(table):
        show_table(header, rows)
    else:
        show_table(header[:-4], [row[:-4] for row in rows])
        show_table(["Code", *header[-4:]], [[code, *row[-4:]] for code, row in zip(results.codes, rows, strict=True)])
    for note in footnotes(results, scores):
        paragraph(note)
    show_table(["Overall", ""], headline_table(scores))


def _question_rows(analysis: Analysis, question: Condition) -> Iterable[list[str]]:
    target = f"set for {level(analysis.sensitivity)}"
    for name, decision, setting in ((question.name, "as above", question.as_is), ("", target, question.at_target)):
        if setting:
            found = setting.detection
            yield [name, decision, inline(percent(found.sensitivity)), inline(percent(found.specificity))]
        elif analysis.results.tested:
            yield [name, f"{target}: too few validation cases", "", ""]


def _show_notes(results: Results) -> None:
    console.say()
    for note in caveats(results):
        paragraph(note)
    paragraph(DISCLAIMER, style="dim")


def _cell(text: str) -> str:
    return console.printable(text.replace("–", "-"))
