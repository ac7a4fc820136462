"""`medlt inspect`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from medlt.cli.options import DataFolder, Dataset, Overrides, parse_overrides
from medlt.errors import listing

_EXAMPLES = 5
_STYLES = {"error": "bold red", "warning": "yellow", "note": None}


def inspect(
    dataset: Dataset,
    data: DataFolder = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object, with every example.")] = False,
    overrides: Overrides = None,
    out: Annotated[
        Path | None, typer.Option(help="The PNG file for the contact sheet.", show_default="in the cache folder")
    ] = None,
) -> None:
    """Check a dataset for missing files, duplicates, conflicting labels and leaks, without training."""
    import medlt

    with redirect_stdout(sys.stderr):
        result = medlt.inspect(dataset, data=data, settings=parse_overrides(overrides), out=out)
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        _print_summary(result)
        _print_findings(result)


def _print_summary(result: dict[str, Any]) -> None:
    from rich import box
    from rich.table import Column, Table

    from medlt.console import printable, say, show

    nouns = f"{result['group_noun']}s"
    usable = f", {result['usable_images']:,} of them usable," if result["usable_images"] < result["images"] else ""
    title = result["dataset"] + (" (synthetic)" if result["synthetic"] else "")
    say(f"{title}: {result['images']:,} images{usable} in {result['groups']:,} {nouns}", style="bold")
    figures = [Column(printable(name), justify="right") for name in ("Images", "Share", nouns.capitalize())]
    table = Table("Class", *figures, box=box.SIMPLE_HEAD)
    for code, count in result["classes"].items():
        name = code if result["class_names"][code] == code else f"{result['class_names'][code]} ({code})"
        share = count / result["images"]
        table.add_row(printable(name), f"{count:,}", f"{share:.1%}", f"{result['class_groups'][code]:,}")
    show(table)
    if result["image_sizes"]:
        say(f"Sizes: {listing((f'{size} ({count:,})' for size, count in result['image_sizes'].items()), 4)}")
    if result["splits"]:
        say("Split: " + ", ".join(f"{count:,} {part}" for part, count in result["splits"].items()))


def _print_findings(result: dict[str, Any]) -> None:
    from medlt.console import say

    for finding in (*result["problems"], *result["notes"]):
        say()
        say(f"{finding['level'].capitalize()}: {finding['message']}", style=_STYLES[finding["level"]])
        for example in finding["examples"][:_EXAMPLES]:
            say(f"    {example[:400]}{'…' if len(example) > 400 else ''}", style="dim")
        if len(finding["examples"]) > _EXAMPLES:
            say(f"    and {len(finding['examples']) - _EXAMPLES:,} more; --json lists them all", style="dim")
        if finding["advice"]:
            say(f"  {finding['advice']}")
    say()
    if result["contact_sheet"]:
        say(f"The images as the model will see them: {result['contact_sheet']}")
    if any(finding["level"] == "error" for finding in result["problems"]):
        say("Training will not start until the errors are mended.", style=_STYLES["error"])
    else:
        say("Nothing stops training.", style="green")
