"""`medlt doctor`."""

from typing import Annotated

import typer

import medlt
from medlt.cli.options import Device


def doctor(
    device: Device = "auto",
    full: Annotated[bool, typer.Option("--full", help="Also check every method, a resume and an export.")] = False,
) -> None:
    """Check that this machine trains rightly, and estimate each recipe's hours."""
    if not all(check.passed for check in medlt.doctor(device=device, full=full)):
        raise typer.Exit(1)
