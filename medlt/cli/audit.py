"""`medlt audit`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

import medlt
from medlt.cli.options import DataFolder, Dataset, Device, Overrides, parse_overrides

_WORDS = {"label": "Labels that may be wrong", "twin": "Pairs that may be twins", "off_topic": "Least usual pictures"}


def audit(
    dataset: Dataset,
    out: Annotated[Path, Option(help="The CSV file to write.")],
    data: DataFolder = None,
    top: Annotated[int, Option(help="The most to list of each kind.")] = 100,
    overrides: Overrides = None,
    device: Device = "auto",
) -> None:
    """List likely wrong labels, twins under different ids, and pictures that do not belong. It needs no run."""
    from medlt.console import say

    table = medlt.audit(dataset, data=data, top=top, out=out, settings=parse_overrides(overrides), device=device)
    for kind, words in _WORDS.items():
        say(f"{words}: {(table['kind'] == kind).sum():,}")
    say("These are suspicions, and many will be wrong. Look at each before you change anything.")
    say(f"Saved in {out}. Next: medlt review {shlex.quote(str(out))}", style="bold")
