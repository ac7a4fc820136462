"""`medlt evaluate`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import medlt
from medlt.cli.options import Case, DataFolder, Device, TaskOption, parse_overrides
from medlt.cli.predict import Fold

NewRun = Annotated[Path | None, Option(help="The new run's folder.", show_default="a new one under runs/")]
DataOverrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="How to read the data, such as data.label_column=dx.")
]


def evaluate(
    run: Annotated[Path, Argument(help="A run folder, or a table of labels and probabilities from any model.")],
    dataset: Annotated[
        str | None, Argument(help="The data to score, as for 'train'. After a table: a card that names the classes.")
    ] = None,
    data: DataFolder = None,
    out: NewRun = None,
    fold: Fold = None,
    task: TaskOption = None,
    case: Case = None,
    device: Device = "auto",
    overrides: DataOverrides = None,
) -> None:
    """Score a model on other data, with its calibration and thresholds frozen."""
    from medlt import console

    settings = parse_overrides(overrides)
    path = medlt.evaluate(
        run, dataset, data=data, out=out, fold=fold, task=task, case=case, device=device, settings=settings
    )
    console.say(f"Saved in {path}. Next: medlt report {shlex.quote(str(path))}", style="bold")
