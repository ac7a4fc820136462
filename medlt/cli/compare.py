"""`medlt compare`."""

from pathlib import Path
from typing import Annotated

import typer

from medlt.cli.report import Order, Unit

_OUT = "A new file: .csv for all figures, .docx or .tex for tables, .pdf, .svg or .png for ROC curves. Repeat for more."


def compare(
    runs: Annotated[list[Path], typer.Argument(help="Two run folders or more. The first is the reference.")],
    unit: Unit = "image",
    order: Order = None,
    sensitivity: Annotated[float, typer.Option(help="The target of each clinical question's alarm.")] = 0.95,
    out: Annotated[list[Path] | None, typer.Option(help=_OUT)] = None,
) -> None:
    """Set runs side by side per clinical question and disease, with paired intervals on their differences."""
    import medlt

    medlt.compare(*runs, unit=unit, order=order, sensitivity=sensitivity, out=out)
