"""`medlt methods`."""

import medlt


def methods() -> None:
    """List the training methods."""
    from rich import box
    from rich.table import Column, Table

    from medlt import console

    columns = Column("Method", no_wrap=True), "When to use it", "Paper", Column("Cost", justify="right")
    table = Table(*columns, "IFL", "Labels", box=box.SIMPLE_HEAD)
    one, several = ({each.name: each for each in medlt.list_methods(task)} for task in ("single-label", "multi-label"))
    for name, summary, paper, cost, takes_ifl in (one | several | one).values():
        labels = "several" if name not in one else "either" if name in several else "one"
        table.add_row(name, summary, paper, f"{cost:.1f}×", "yes" if takes_ifl else "no", labels)
    console.show(table)
    console.say("Cost is a ResNet's arithmetic per epoch, relative to ce. Add --ifl for rare presentations of a class.")
