"""`medlt download`."""

from pathlib import Path
from typing import Annotated

import typer

import medlt


def download(
    dataset: Annotated[str, typer.Argument(help="isic2018. For the other datasets it says where to ask.")],
    out: Annotated[Path | None, typer.Option(help="The folder to unpack into.", show_default="data/DATASET")] = None,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="A web folder with the same files, in place of the usual host.")
    ] = None,
) -> None:
    """Fetch, check and unpack a public dataset."""
    medlt.download(dataset, out=out, mirror=mirror)
