"""The table of `medlt bench`, in the terminal and in its files."""

from dataclasses import dataclass
from datetime import timedelta
from math import isnan
from pathlib import Path

import pandas as pd

from medlt import console
from medlt.errors import listing
from medlt.files import write_bytes, write_csv, write_text
from medlt.reporting.bench.plot import to_png
from medlt.reporting.bench.summary import BASELINE, GridSummary, Key, OverSeeds
from medlt.reporting.blocks import Table
from medlt.reporting.formats.markdown import captioned_table
from medlt.reporting.formats.terminal import fits, paragraph, show_table
from medlt.reporting.wording import NOT_COMPUTABLE, PERCENTAGES, inline, signed, verdict


@dataclass(frozen=True)
class Bench:
    table: pd.DataFrame  # as in bench.csv
    files: list[Path]


def write_grid(summary: GridSummary, folder: Path) -> Bench:
    table, files = _records(summary), [folder / f"bench.{extension}" for extension in ("csv", "md", "png")]
    write_csv(files[0], table)
    top, (header, *rows) = [summary.caption, *summary.warnings], _joined(_blocks(summary))
    write_text(files[1], captioned_table(top, Table(header, rows), _notes(summary)))
    write_bytes(files[2], to_png(summary))
    return Bench(table, files)


def show_grid(summary: GridSummary) -> None:
    console.say()
    paragraph(summary.caption, style="bold")
    for warning in summary.warnings:
        paragraph(warning, style="yellow")
    blocks = _blocks(summary)
    for header, *rows in [_joined(blocks)] if fits(_joined(blocks)) else blocks:
        show_table(Table(header, rows))
    console.say()
    for note in _notes(summary):
        paragraph(note)


def _records(summary: GridSummary) -> pd.DataFrame:
    rare = " ".join(summary.baseline.codes[index] for index in summary.rare)
    return pd.DataFrame(
        {
            **{"method": name, "decision": decision, "class": code or "overall", "metric": metric},
            **{"mean": own.mean, "sd": own.spread, "seeds": summary.seeds, "difference": own.difference.value},
            **{"difference_low": own.difference.low, "difference_high": own.difference.high},
            "verdict": verdict(own.difference) if own.difference.known else "",
            "rare_classes": "" if code and summary.baseline.too_many_to_list else rare,
            **{"split": summary.part, "synthetic": summary.baseline.info.card.synthetic},
        }
        for name, figures in summary.methods.items()
        for (decision, code, metric), own in figures.items()
    )


def _blocks(summary: GridSummary) -> list[list[list[str]]]:
    """The table in parts that a narrow terminal can hold. Each has a header, and the method in its first column."""

    def column(title: str, key: Key) -> list[str]:
        return [title, *(_mean_and_spread(figures[key], key[2]) for figures in summary.methods.values())]

    blocks = []
    for title, key in summary.columns.compared.items():
        changes = [figures[key].difference for figures in summary.methods.values()]
        cells = [f"{inline(signed(key[2], change))} {verdict(change)}" if change.known else "" for change in changes]
        blocks.append([column(title, key), [f"Against {BASELINE}", *cells]])
    if grades := [column(title, key) for title, key in summary.columns.grades.items()]:
        blocks.append(grades)
    seconds = [figures["", "", "training_seconds"].mean for figures in summary.methods.values()]
    times = ["Time", *(str(timedelta(seconds=round(each))) for each in seconds)]
    blocks.append([*(column(title, key) for title, key in summary.columns.beside.items()), times])
    return [[list(row) for row in zip(["Method", *summary.methods], *columns, strict=True)] for columns in blocks]


def _joined(blocks: list[list[list[str]]]) -> list[list[str]]:
    return [[parts[0][0], *(cell for part in parts for cell in part[1:])] for parts in zip(*blocks, strict=True)]


def _mean_and_spread(figure: OverSeeds, metric: str) -> str:
    scale, decimals = (100, 1) if metric.removeprefix("rare_") in PERCENTAGES else (1, 3)
    numbers = [f"{scale * number:.{decimals}f}" for number in (figure.mean, figure.spread) if not isnan(number)]
    return " ± ".join(numbers) or NOT_COMPUTABLE


def _notes(summary: GridSummary) -> list[str]:
    rare = listing(summary.baseline.names[index] for index in summary.rare)
    spread = "Mean ± standard deviation over seeds. " if summary.seeds > 1 else ""
    return [
        f"{spread}{summary.columns.legend} in the rarest third of the tested classes ({rare}). Log loss: with every "
        "class weighted alike; lower is better, and it shows small gains soonest. Time: one run's epochs.",
        f"Against {BASELINE}: the difference under the same decision, in points for percentages. "
        f"{summary.interval_note} 'No clear difference' does not show that two methods are equal, and among many rows "
        "one can differ by chance.",
    ]
