"""`medlt predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import medlt
from medlt.cli.options import Case, Device, parse_overrides
from medlt.cli.report import Rule

Sensitivity = Annotated[float, Option(help="The share of each condition's cases that its alarm should find.")]
Fold = Annotated[int | None, Option(help="One fold of a cross-validated run.", show_default="all, as an ensemble")]


def predict(
    run: Annotated[Path, Argument(help="A run folder.")],
    paths: Annotated[list[Path], Argument(help="Images, volumes, DICOM series, folders of them, or a table of paths.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    fold: Fold = None,
    sensitivity: Sensitivity = 0.95,
    flips: Annotated[bool, Option("--flips", help="Average over mirror images. This changes the calibration.")] = False,
    saliency: Annotated[Path | None, Option(help="A new folder for a saliency map of each image.")] = None,
    stack: Annotated[
        bool, Option("--stack", help="The paths are channels or views, in training's order. Folders pair by name.")
    ] = False,
    data: Annotated[
        Path | None, Option(help="The folder that a table's paths start from.", show_default="the table's own")
    ] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="How to read a table: data.image_column=scan.")
    ] = None,
    dicom_ids: Annotated[
        bool, Option("--dicom-ids", help="Add the study, series and instance UIDs and the accession number.")
    ] = False,
    case: Case = None,
    rule: Rule = None,
    device: Device = "auto",
) -> None:
    """Give each disease's probability and alarm for new images."""
    from medlt import console
    from medlt.jobs.predict import predict_to_file

    predictor = medlt.load(run, fold=fold, device=device, rule=rule)
    done = predict_to_file(
        predictor,
        [paths] if stack else paths,
        out,
        sensitivity=sensitivity,
        flips=flips,
        saliency=saliency,
        data=data,
        settings=parse_overrides(overrides),
        dicom_ids=dicom_ids,
        case=case,
    )
    console.say(f"Predicted {done}. Saved in {out}.", style="bold")
