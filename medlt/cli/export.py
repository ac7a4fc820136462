"""`medlt export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import medlt
from medlt.cli.predict import Fold


def export(
    run: Annotated[Path, Argument(help="A run folder.")],
    out: Annotated[Path, Option(help="The .onnx file, or the bundle's new folder.")],
    format: Annotated[str, Option(metavar="onnx|bundle", help="An ONNX file or a MONAI bundle.")] = "onnx",
    fold: Fold = None,
) -> None:
    """Export a model with its class names, preprocessing and calibration."""
    from medlt import console

    console.say(f"Saved in {medlt.export(run, out=out, format=format, fold=fold)}.", style="bold")
