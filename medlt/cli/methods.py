"""`medlt methods`."""

import medlt


def methods() -> None:
    """List the training methods."""
    from rich import box
    from rich.table import Column, Table

    from medlt import console

    columns = Column("Method", no_wrap=True), "When to use it", "Paper", Column("Cost", justify="right"), "IFL"
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for name, summary, paper, cost, takes_ifl in medlt.list_methods():
        table.add_row(name, summary, paper, f"{cost:.1f}×", "yes" if takes_ifl else "no")
    console.show(table)
    console.say("Cost is a ResNet's arithmetic per epoch, relative to ce. Add --ifl for rare presentations of a class.")
