"""`medlt bench`. Each option is the function's argument of the same name."""

from pathlib import Path
from typing import Annotated

from typer import Option

import medlt
from medlt.cli.options import DataFolder, Dataset, Device, Overrides, TaskOption, parse_overrides


def bench(
    dataset: Dataset,
    methods: Annotated[str, Option(metavar="A,B,...", help="Such as bpaco,ce+ifl, or all. ce is always included.")],
    data: DataFolder = None,
    seeds: Annotated[int, Option(help="Train each method this many times.")] = 3,
    ifl: Annotated[bool, Option("--ifl", help="Add the IFL variant of each listed method that takes it.")] = False,
    recipe: Annotated[
        str | None, Option(help="A recipe's name or a YAML file.", show_default="as for 'medlt train'")
    ] = None,
    backbone: Annotated[str | None, Option(help="In place of the recipe's.")] = None,
    epochs: Annotated[int | None, Option(help="In place of the recipe's.")] = None,
    protocol: Annotated[str | None, Option(help="A long-tail protocol: clt, alt or glt.")] = None,
    folds: Annotated[
        int | None, Option(help="Pool this many folds. With --no-test they leave the test split out.")
    ] = None,
    task: TaskOption = None,
    device: Device = "auto",
    settings: Overrides = None,
    no_test: Annotated[bool, Option("--no-test", help="Leave the test split unscored. Use it for all tuning.")] = False,
    out: Annotated[Path | None, Option(help="The grid's folder.", show_default="runs/bench-DATASET")] = None,
) -> None:
    """Train several methods over several seeds on the same cases, and compare them with ce. Repeat it to resume."""
    medlt.bench(**locals() | {"settings": parse_overrides(settings)})
