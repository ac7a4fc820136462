"""`medlt plan`. Each option is the function's argument of the same name."""

from pathlib import Path
from typing import Annotated

from typer import Option

import medlt
from medlt.cli.options import Case, DataFolder, Dataset, Device, HoldOut, Overrides, TaskOption, parse_overrides
from medlt.cli.train import Backbone, Epochs, Folds, Ifl, MethodOption, Ordinal, Refit, Time


def plan(
    dataset: Dataset,
    data: DataFolder = None,
    time: Time = None,
    out: Annotated[Path | None, Option(metavar="FILE.yaml", help="Write the plan as a recipe.")] = None,
    method: MethodOption = None,
    ifl: Ifl = None,
    backbone: Backbone = None,
    epochs: Epochs = None,
    folds: Folds = None,
    refit: Refit = None,
    ordinal: Ordinal = None,
    task: TaskOption = None,
    case: Case = None,
    hold_out: HoldOut = None,
    device: Device = "auto",
    settings: Overrides = None,
) -> None:
    """Show what 'medlt train' would train on this data in this time, and why."""
    medlt.plan(**locals() | {"settings": parse_overrides(settings)})
