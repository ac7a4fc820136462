"""`medlt find`."""

import shlex
from itertools import takewhile
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option
from typer.core import TyperCommand

import medlt
from medlt.cli.options import Device


class ManyExamples(TyperCommand):
    """Reads `--like a b` as `--like a --like b`. Otherwise `b` would be taken for a part of the archive."""

    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:  # type: ignore[override]
        spelled_out, rest = [], list(args)
        while rest:
            spelled_out.append(word := rest.pop(0))
            if word.partition("=")[0] == "--like" and rest:
                spelled_out += [rest.pop(0)] if word == "--like" else []
                for _ in list(takewhile(lambda later: not later.startswith("-"), rest)):
                    spelled_out += ["--like", rest.pop(0)]
        return super().parse_args(ctx, spelled_out)


def find(
    run: Annotated[Path, Argument(help="A run folder.")],
    paths: Annotated[list[Path], Argument(help="The archive: images, volumes, DICOM series, or folders of them.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    class_: Annotated[str | None, Option("--class", metavar="CODE", help="The class to look for.")] = None,
    like: Annotated[
        list[Path] | None, Option(metavar="IMAGE...", help="Or example images, or a folder of them, to look for.")
    ] = None,
    top: Annotated[int, Option(help="How many images to list.")] = 200,
    stack: Annotated[
        bool, Option("--stack", help="The paths are channels, in the order of training. Folders pair files by name.")
    ] = False,
    device: Device = "auto",
) -> None:
    """Rank an unlabelled archive for a rare class, or by likeness to a few examples."""
    from medlt.console import say

    examples = ([tuple(like)] if stack else like) if like else None
    archive = [tuple(paths)] if stack else paths
    table = medlt.find(run, archive, class_=class_, like=examples, top=top, out=out, device=device)
    say(f"Listed {len(table):,} images, with scores from {table['score'].max():.2f} to {table['score'].min():.2f}.")
    say(f"Saved in {out}. Next: medlt review {shlex.quote(str(out))}", style="bold")
