"""The command line: each module parses one command's arguments and calls the function of the same name.

Command modules import the library inside the command, so that `--help` answers at once.
"""

import sys
from typing import Annotated

import typer

from medlt.cli import (
    audit,
    bench,
    cache,
    calibrate,
    compare,
    doctor,
    download,
    evaluate,
    export,
    find,
    inspect,
    methods,
    predict,
    report,
    review,
    runs,
    train,
)
from medlt.errors import MedltError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(train.train)
app.command()(report.report)
app.command()(runs.runs)
app.command()(predict.predict)
app.command()(evaluate.evaluate)
app.command()(calibrate.calibrate)
app.command()(export.export)
app.command()(compare.compare)
app.command()(bench.bench)
app.command()(inspect.inspect)
app.command()(audit.audit)
app.command(cls=find.ManyExamples)(find.find)
app.command()(review.review)
app.command()(download.download)
app.command()(cache.cache)
app.command()(doctor.doctor)
app.command()(methods.methods)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"medlt {version('medlt')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Train medical image classifiers when some diseases are rare, and report how well each is caught."""


def main() -> None:
    try:
        app(prog_name="medlt")
    except (MedltError, OSError) as error:
        from medlt.console import printable

        print(f"Error: {printable(error)}", file=sys.stderr)
        sys.exit(2)
