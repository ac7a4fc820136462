"""`medlt compare`."""

from pathlib import Path
from typing import Annotated

import typer

from medlt.cli.report import Unit


def compare(
    runs: Annotated[list[Path], typer.Argument(help="Two run folders or more. The first is the reference.")],
    unit: Unit = "image",
    out: Annotated[Path | None, typer.Option(help="A new CSV file for all the figures.")] = None,
) -> None:
    """Set runs side by side per disease, with paired intervals on their differences."""
    import medlt

    medlt.compare(*runs, unit=unit, out=out)
