"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from medlt.errors import MedltError

Dataset = Annotated[
    str,
    typer.Argument(
        help="isic2018, aptos2019, idrid, octa500, nih-cxr14, chexpert, demo, a data card, a label table or a folder."
    ),
]
DataFolder = Annotated[
    Path | None, typer.Option("--data", help="The folder that holds the images.", show_default="data/DATASET")
]
Device = Annotated[str, typer.Option(help="auto, cpu, mps, cuda or cuda:N.")]
TaskOption = Annotated[
    str | None,
    typer.Option("--task", help="single-label, or multi-label for several findings.", show_default="as the table is"),
]
Case = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Give one answer for the images that share a value in this column.")
]
HoldOut = Annotated[
    str | None,
    typer.Option(metavar="COLUMN=VALUE", help="Test on one site, as in clinic=North, or from a day: date=2024-01-01."),
]
SplitFrom = Annotated[Path | None, typer.Option(metavar="RUN", help="Keep this run's split, though labels changed.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a recipe setting, such as image.size=168."),
]


def _is_plain_text(key: str, text: str) -> bool:
    """A pattern such as `[0-9]+`, or a name such as `no` or `Follow-up #`, must not be read as YAML."""
    if text in ("", "null") or (len(text) > 1 and text[0] == text[-1] and text[0] in "'\""):
        return False
    takes_list = key.endswith(("_columns", "_labels", ".attributes"))
    return key.endswith(("_pattern", "_column", "_table", ".sheet", ".hold_out", ".from_run", ".corrections")) or (
        takes_list and not text.startswith("[")
    )


def parse_overrides(pairs: list[str] | None) -> dict[str, Any]:
    import yaml

    overrides = {}
    for pair in pairs or []:
        key, equals, text = pair.partition("=")
        if not equals:
            raise MedltError(f"--set: expected KEY=VALUE, found '{pair}'.")
        try:
            overrides[key.strip()] = text if _is_plain_text(key.strip(), text) else yaml.safe_load(text)
        except yaml.YAMLError:
            raise MedltError(f"--set {key}: cannot read '{text}'. Write a list as [a,b], and quote odd text.") from None
    return overrides
