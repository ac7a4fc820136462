"""`medlt export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import medlt
from medlt.cli.predict import Fold, Sensitivity
from medlt.cli.report import Rule


def export(
    run: Annotated[Path, Argument(help="A run folder.")],
    out: Annotated[Path, Option(help="The .onnx file, or the bundle's new folder.")],
    format: Annotated[str, Option(metavar="onnx|bundle", help="An ONNX file or a MONAI bundle.")] = "onnx",
    fold: Fold = None,
    sensitivity: Sensitivity = 0.95,
    rule: Rule = None,
) -> None:
    """Export a model with its class names, preprocessing, calibration and alarms."""
    from medlt import console

    path = medlt.export(run, out=out, format=format, fold=fold, sensitivity=sensitivity, rule=rule)
    console.say(f"Saved in {path}.", style="bold")
