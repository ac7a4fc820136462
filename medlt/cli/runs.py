"""`medlt runs`."""

from math import isnan
from pathlib import Path
from typing import Annotated

from typer import Argument

import medlt

_MARKS = {"evaluation": " (evaluated)", "calibration": " (calibrated)"}


def runs(folder: Annotated[Path | None, Argument(help="A folder of runs.", show_default="runs")] = None) -> None:
    """List past runs, oldest first, with their main result."""
    from medlt import console

    found = medlt.runs(folder)
    if found.empty:
        console.say(f"Found no run in {(folder or Path('runs')).resolve()}. To make one: medlt train demo")
        return
    rows = []
    for row in found.itertuples():
        method = "another tool's" if row.kind == "table" else row.method + _MARKS.get(row.kind, "")
        figure = f"{row.balanced_accuracy:.1%} ({100 * row.low:.0f}-{100 * row.high:.0f}) on {row.split}"
        if not isnan(row.macro_auroc):
            figure = f"macro-AUROC {row.macro_auroc:.2f} ({row.low:.2f}-{row.high:.2f}) on {row.split}"
        cells = row.run, row.dataset, method, row.recipe, row.state, figure if row.split else ""
        rows.append([console.printable(cell) for cell in cells])
    _show(rows)
    console.say("Percentages are balanced accuracies. Intervals are 95%. For more: medlt report RUN")
    for problem in filter(None, found["problem"]):
        console.warn(problem.splitlines()[0])


def _show(rows: list[list[str]]) -> None:
    """Where the table is too wide, a run takes two lines, so that its path stays whole for copying."""
    from rich import box
    from rich.cells import cell_len
    from rich.table import Table

    from medlt import console

    titles = "Run", "Dataset", "Method", "Recipe", "State", "Result"
    if sum(max(map(cell_len, column)) + 3 for column in zip(titles, *rows, strict=True)) <= console.width():
        table = Table(*titles, box=box.SIMPLE_HEAD, pad_edge=False)
        for row in rows:
            table.add_row(*row)
        console.show(table)
        return
    for path, *facts in rows:
        console.say(path, style="bold")
        console.say("    " + " | ".join(filter(None, facts)))
