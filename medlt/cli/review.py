"""`medlt review`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import medlt


def review(
    source: Annotated[Path, Argument(metavar="RUN|FILE.csv", help="A run, or the table of audit, find or shortcuts.")],
    port: Annotated[int | None, Option(help="The port on this computer.", show_default="a free one")] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Print the link without opening it.")] = False,
    corrections: Annotated[
        Path | None,
        Option(
            help="The CSV file for the verdicts.", show_default="corrections.csv beside the table, or in RUN/review"
        ),
    ] = None,
    data: Annotated[Path | None, Option(help="The dataset's folder, if it has moved.")] = None,
) -> None:
    """Look at cases in a browser, and confirm, relabel or exclude them."""
    medlt.review(source, port=port, no_browser=no_browser, corrections=corrections, data=data)
