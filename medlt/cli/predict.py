"""`medlt predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import medlt
from medlt.cli.options import Device

Sensitivity = Annotated[float, Option(help="The share of each condition's cases that its alarm should find.")]
Fold = Annotated[int | None, Option(help="One fold of a cross-validated run.", show_default="all, as an ensemble")]


def predict(
    run: Annotated[Path, Argument(help="A run folder.")],
    paths: Annotated[list[Path], Argument(help="Images, volumes, DICOM series, or folders of them.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    fold: Fold = None,
    sensitivity: Sensitivity = 0.95,
    flips: Annotated[bool, Option("--flips", help="Average over mirror images. This changes the calibration.")] = False,
    saliency: Annotated[Path | None, Option(help="A new folder for a saliency map of each image.")] = None,
    stack: Annotated[
        bool, Option("--stack", help="The paths are channels, in the order of training. Folders pair files by name.")
    ] = False,
    device: Device = "auto",
) -> None:
    """Give each disease's probability and alarm for new images."""
    from medlt import console
    from medlt.jobs.predict import predict_to_file

    predictor = medlt.load(run, fold=fold, device=device)
    done, images = predict_to_file(predictor, [paths] if stack else paths, out, sensitivity, flips, saliency)
    console.say(f"Predicted {done:,} of {images:,} images. Saved in {out}.", style="bold")
