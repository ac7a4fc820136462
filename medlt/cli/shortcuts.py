"""`medlt shortcuts`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import medlt
from medlt.cli.options import Device


def shortcuts(
    run: Annotated[Path, Argument(help="A run of 'medlt train'.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    data: Annotated[Path | None, Option(help="The dataset's folder, if it has moved.")] = None,
    device: Device = "auto",
) -> None:
    """Look for a trace in the images, such as a ruler, that the model can take for a disease. It needs no metadata."""
    from medlt.console import say

    medlt.shortcuts(run, out=out, data=data, device=device)
    say(f"Saved in {out}. Next: medlt review {shlex.quote(str(out))}", style="bold")
