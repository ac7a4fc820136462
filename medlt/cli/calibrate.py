"""`medlt calibrate`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

import medlt
from medlt.cli.evaluate import DataOverrides, NewRun
from medlt.cli.options import Case, DataFolder, Device, TaskOption, parse_overrides
from medlt.cli.predict import Fold


def calibrate(
    run: Annotated[Path, Argument(help="A run folder.")],
    dataset: Annotated[str, Argument(help="Consecutive, labelled cases of your own: a label table, card or folder.")],
    data: DataFolder = None,
    out: NewRun = None,
    fold: Fold = None,
    task: TaskOption = None,
    case: Case = None,
    device: Device = "auto",
    overrides: DataOverrides = None,
) -> None:
    """Refit a model's probabilities and thresholds on local cases, into a new run."""
    from medlt import console

    settings = parse_overrides(overrides)
    path = medlt.calibrate(
        run, dataset, data=data, out=out, fold=fold, task=task, case=case, device=device, settings=settings
    )
    console.say(f"Saved in {path}. Next: medlt report {shlex.quote(str(path))}", style="bold")
