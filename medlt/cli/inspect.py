"""`medlt inspect`."""

import json
import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from medlt.cli.options import Case, DataFolder, Dataset, Overrides, TaskOption, parse_overrides
from medlt.errors import listing

_EXAMPLES = 5
_MOST_CLASSES, _LARGEST, _SMALLEST = 30, 12, 5
_STYLES = {"error": "bold red", "warning": "yellow", "note": None}


def inspect(
    dataset: Dataset,
    data: DataFolder = None,
    task: TaskOption = None,
    case: Case = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object, with every example.")] = False,
    overrides: Overrides = None,
    out: Annotated[
        Path | None, typer.Option(help="The PNG file for the contact sheet.", show_default="in the cache folder")
    ] = None,
    write_card: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save what was taken as a data card to edit, such as card.yaml.")
    ] = None,
) -> None:
    """Check a dataset for missing files, duplicates, conflicting labels and leaks, without training."""
    import medlt

    with redirect_stdout(sys.stderr):
        settings = parse_overrides(overrides)
        result = medlt.inspect(
            dataset, data=data, task=task, case=case, settings=settings, out=out, write_card=write_card
        )
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        _print_taken(result)
        _print_summary(result)
        _print_notices(result)


def _print_taken(result: dict[str, Any]) -> None:
    from medlt.console import say

    for role, words in result["taken"].items():
        if words or role == "group":
            say(f"{'Given split' if role == 'split' else role.capitalize()}: {words or 'none found'}")
    say(f"Task: {result['task']}")
    for notice in result["notes"]:
        if notice["kind"] == "metadata_columns":
            say(f"{notice['message']} {notice['advice']}".strip())
    say()


def _print_summary(result: dict[str, Any]) -> None:
    from rich import box
    from rich.table import Column, Table

    from medlt.console import printable, say, show

    unit, nouns = result["unit"], f"{result['group_noun']}s"
    usable = f", {result['usable_images']:,} of them usable," if result["usable_images"] < result["images"] else ""
    title = result["dataset"] + (" (synthetic)" if result["synthetic"] else "")
    say(f"{title}: {result['images']:,} {unit}s{usable} in {result['groups']:,} {nouns}", style="bold")
    figures = [Column(printable(name), justify="right") for name in (f"{unit.title()}s", "Share", nouns.capitalize())]
    table = Table("Class", *figures, box=box.SIMPLE_HEAD)
    classes, total = (
        list(result["classes"].items()),
        min(result["images"], sum(result["classes"].values()) + result["images_with_no_finding"]),
    )
    between = []
    if len(classes) > _MOST_CLASSES:
        classes.sort(key=lambda item: -item[1])
        between, classes = classes[_LARGEST:-_SMALLEST], classes[:_LARGEST] + classes[-_SMALLEST:]
    for place, (code, count) in enumerate(classes):
        if between and place == _LARGEST:
            images = sum(images for _, images in between)
            table.add_row(
                f"{len(between):,} more; --json lists all", f"{images:,}", f"{images / total:.1%}", style="dim"
            )
        name = code if result["class_names"][code] == code else f"{result['class_names'][code]} ({code})"
        table.add_row(printable(name), f"{count:,}", f"{count / total:.1%}", f"{result['class_groups'][code]:,}")
    if clear := result["images_with_no_finding"]:
        table.add_row("No finding", f"{clear:,}", f"{clear / total:.1%}", style="dim")
    show(table)
    if result["image_sizes"]:
        say(f"Sizes: {listing((f'{size} ({count:,})' for size, count in result['image_sizes'].items()), 4)}")
    if result["splits"]:
        say("Split: " + ", ".join(f"{count:,} {part}" for part, count in result["splits"].items()))


def _print_notices(result: dict[str, Any]) -> None:
    from medlt.console import say

    for notice in (*result["problems"], *result["notes"]):
        if notice["kind"] in ("columns", "metadata_columns"):  # these came first
            continue
        say()
        say(f"{notice['level'].capitalize()}: {notice['message']}", style=_STYLES[notice["level"]])
        for example in notice["examples"][:_EXAMPLES]:
            say(f"    {example[:400]}{'…' if len(example) > 400 else ''}", style="dim")
        if len(notice["examples"]) > _EXAMPLES:
            say(f"    and {len(notice['examples']) - _EXAMPLES:,} more; --json lists them all", style="dim")
        if notice["advice"]:
            say(f"  {notice['advice']}")
    say()
    if result["contact_sheet"]:
        say(f"The images as the model will see them: {result['contact_sheet']}")
    if result["card"]:
        say(f"The data card is saved. Edit it, then run: {shlex.join(['medlt', 'train', result['card']])}")
    if any(notice["level"] == "error" for notice in result["problems"]):
        say("Training will not start until the errors are mended.", style=_STYLES["error"])
    else:
        say("Nothing stops training.", style="green")
