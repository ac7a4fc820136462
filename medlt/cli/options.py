"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from medlt.errors import MedltError

Dataset = Annotated[
    str, typer.Argument(help="isic2018, aptos2019, octa500, demo, a data card, a label table or a folder of classes.")
]
DataFolder = Annotated[
    Path | None, typer.Option("--data", help="The folder that holds the images.", show_default="data/DATASET")
]
Device = Annotated[str, typer.Option(help="auto, cpu, mps, cuda or cuda:N.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a recipe setting, such as image.size=168."),
]


def parse_overrides(pairs: list[str] | None) -> dict[str, Any]:
    import yaml

    overrides = {}
    for pair in pairs or []:
        key, equals, text = pair.partition("=")
        if not equals:
            raise MedltError(f"--set: expected KEY=VALUE, found '{pair}'.")
        try:
            overrides[key.strip()] = yaml.safe_load(text)
        except yaml.YAMLError:
            raise MedltError(f"--set {key}: cannot read '{text}'. Write a list as [a,b], and quote odd text.") from None
    return overrides
