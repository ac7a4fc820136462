"""`medlt train`. Each option is the function's argument of the same name."""

from pathlib import Path
from typing import Annotated

from typer import Option

import medlt
from medlt.cli.options import (
    Case,
    DataFolder,
    Dataset,
    Device,
    HoldOut,
    Overrides,
    SplitFrom,
    TaskOption,
    parse_overrides,
)

MethodOption = Annotated[str | None, Option(help="See 'medlt methods'.", show_default="the plan's or the recipe's")]
Ifl = Annotated[bool | None, Option("--ifl", help="Add invariant feature learning to the method.")]
Backbone = Annotated[str | None, Option(help="A timm or transformers model, such as resnet50.")]
Epochs = Annotated[int | None, Option(help="In place of the plan's or the recipe's.")]
Folds = Annotated[int | None, Option(help="Cross-validate with this many folds.")]
Time = Annotated[str | None, Option(metavar="30m", help="Plan the whole run to take so long: 90s, 30m or 2h.")]
Refit = Annotated[bool | None, Option("--refit", help="Also train on all the images, and predict with that model.")]
Ordinal = Annotated[bool | None, Option("--ordinal", help="The classes are grades, in an order.")]


def train(
    dataset: Dataset,
    data: DataFolder = None,
    time: Time = None,
    method: MethodOption = None,
    ifl: Ifl = None,
    recipe: Annotated[
        str | None,
        Option(
            help="quick, standard, probe, frozen, bpaco-released, ifl-paper or a YAML file.",
            show_default="a plan for the data and the time",
        ),
    ] = None,
    backbone: Backbone = None,
    epochs: Epochs = None,
    folds: Folds = None,
    refit: Refit = None,
    ordinal: Ordinal = None,
    protocol: Annotated[str | None, Option(help="A long-tail protocol: clt, alt or glt.")] = None,
    seed: Annotated[int | None, Option(help="Seeds training. It never changes the split.")] = None,
    split_seed: Annotated[int | None, Option(help="Seeds the split.")] = None,
    device: Device = "auto",
    settings: Overrides = None,
    no_test: Annotated[bool, Option("--no-test", help="Leave the test split unscored. Use it for all tuning.")] = False,
    out: Annotated[Path | None, Option(help="The run's folder.", show_default="a new one under runs/")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out, or else the latest.")] = False,
    init: Annotated[Path | None, Option(metavar="RUN", help="Start from a finished run's model.")] = None,
    task: TaskOption = None,
    case: Case = None,
    hold_out: HoldOut = None,
    split_from: SplitFrom = None,
    corrections: Annotated[Path | None, Option(metavar="FILE", help="Apply the verdicts of 'medlt review'.")] = None,
) -> None:
    """Train a classifier and score it on held-out images."""
    medlt.train(**locals() | {"settings": parse_overrides(settings)})
