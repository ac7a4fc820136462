"""`medlt runs`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import medlt


def runs(folder: Annotated[Path | None, Argument(help="A folder of runs.", show_default="runs")] = None) -> None:
    """List past runs, oldest first, with their balanced accuracy."""
    from rich import box
    from rich.table import Column, Table

    from medlt import console

    found = medlt.runs(folder)
    if found.empty:
        console.say(f"Found no run in {(folder or Path('runs')).resolve()}. To make one: medlt train demo")
        return
    titles = "Run", "Dataset", "Method", "Recipe", "State", "Balanced accuracy"
    table = Table(*(Column(title, overflow="fold") for title in titles), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in found.itertuples():
        method = {"evaluation": f"{row.method} (evaluated)", "table": "another tool's"}.get(row.kind, row.method)
        figure = f"{row.balanced_accuracy:.1%} ({100 * row.low:.0f}-{100 * row.high:.0f}), {row.split}"
        cells = row.run, row.dataset, method, row.recipe, row.state, figure if row.split else ""
        table.add_row(*map(console.printable, cells))
    console.show(table)
    console.say("Brackets hold 95% intervals. To set runs on the same images side by side: medlt compare RUN RUN")
    for problem in filter(None, found["problem"]):
        console.warn(problem.splitlines()[0])
