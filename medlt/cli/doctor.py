"""`medlt doctor`."""

import typer

import medlt
from medlt.cli.options import Device


def doctor(device: Device = "auto") -> None:
    """Check that this machine trains rightly, and estimate each recipe's hours."""
    if not all(check.passed for check in medlt.doctor(device=device)):
        raise typer.Exit(1)
