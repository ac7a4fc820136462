"""The command line: each module parses one command's arguments and calls the function of the same name.

Command modules import the library inside the command, so that `--help` answers at once.
"""

import sys

import typer

from medlt.cli import bench, compare, download, evaluate, export, inspect, methods, predict, report, train
from medlt.errors import MedltError

app = typer.Typer(
    help="Train medical image classifiers when some diseases are rare, and report how well each is caught.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


app.command()(train.train)
app.command()(report.report)
app.command()(predict.predict)
app.command()(evaluate.evaluate)
app.command()(export.export)
app.command()(compare.compare)
app.command()(bench.bench)
app.command()(inspect.inspect)
app.command()(download.download)
app.command()(methods.methods)


def main() -> None:
    try:
        app(prog_name="medlt")
    except (MedltError, OSError) as error:
        from medlt.console import printable

        print(f"Error: {printable(error)}", file=sys.stderr)
        sys.exit(2)
