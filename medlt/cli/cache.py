"""`medlt cache`."""

from typing import Annotated

from typer import Option

import medlt


def cache(clear: Annotated[bool, Option("--clear", help="Remove all that no running job needs.")] = False) -> None:
    """List or clear the cache, which holds copies of your images."""
    from rich import box
    from rich.filesize import decimal
    from rich.table import Column, Table

    from medlt import console
    from medlt.jobs.cache import cache_folder

    found = medlt.cache(clear=clear)
    if found.empty:
        console.say(f"The cache in {cache_folder()} is empty.")
        return
    columns = "Kind", Column("Data", overflow="fold"), Column("Size", justify="right"), "State"
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for (kind, data, state), size in found.groupby(["kind", "data", "state"], sort=False)["bytes"].sum().items():
        table.add_row(kind, console.printable(data or "not recorded"), decimal(size), state)
    console.show(table)
    if not clear:
        console.say(f"{cache_folder()} holds {decimal(found['bytes'].sum())}. To remove it: medlt cache --clear")
        return
    removed = found["state"] == "removed"
    console.say(f"Removed {decimal(found['bytes'][removed].sum())} from {cache_folder()}.")
    if not removed.all():
        console.warn("What a running job needs is still there. When it has ended, run: medlt cache --clear")
