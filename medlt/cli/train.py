"""`medlt train`. Each option is the function's argument of the same name."""

from pathlib import Path
from typing import Annotated

from typer import Option

import medlt
from medlt.cli.options import DataFolder, Dataset, Device, HoldOut, Overrides, SplitFrom, TaskOption, parse_overrides


def train(
    dataset: Dataset,
    data: DataFolder = None,
    method: Annotated[str | None, Option(help="See 'medlt methods'.", show_default="bpaco")] = None,
    ifl: Annotated[bool, Option("--ifl", help="Add invariant feature learning to the method.")] = False,
    recipe: Annotated[
        str | None,
        Option(
            help="quick, probe, accurate, frozen, standard, bpaco-released, ifl-paper or a YAML file.",
            show_default="standard on a CUDA GPU, else quick",
        ),
    ] = None,
    backbone: Annotated[str | None, Option(help="A timm or transformers model, such as resnet50.")] = None,
    epochs: Annotated[int | None, Option(help="In place of the recipe's.")] = None,
    folds: Annotated[int | None, Option(help="Cross-validate with this many folds.")] = None,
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
    hold_out: HoldOut = None,
    split_from: SplitFrom = None,
    corrections: Annotated[Path | None, Option(metavar="FILE", help="Apply the verdicts of 'medlt review'.")] = None,
) -> None:
    """Train a classifier and score it on held-out images."""
    medlt.train(**locals() | {"settings": parse_overrides(settings), "ifl": ifl or None})
