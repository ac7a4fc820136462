"""`medlt review`: a local page for looking at cases and giving verdicts."""

import os
import shlex
import shutil
import time
import webbrowser
from contextlib import suppress
from pathlib import Path

import pandas as pd

from medlt import console
from medlt.errors import MedltError, listing
from medlt.files import atomic, require_outside
from medlt.reviewing.casebook import Casebook
from medlt.reviewing.server import serving
from medlt.reviewing.sources import open_casebook
from medlt.reviewing.verdicts import Verdicts
from medlt.run.folder import Run


def review(
    source: str | Path,
    *,
    port: int | None = None,
    no_browser: bool = False,
    corrections: str | Path | None = None,
    data: str | Path | None = None,
) -> Path:
    """Serve a run, or a table of `audit`, `find` or `shortcuts`, until interrupted. Returns the verdicts' file.

    That is `corrections`: by default `corrections.csv` beside the table. For a run, it is the user's file that the run
    was trained with, or else `review/corrections.csv` in it. `data` is the dataset's folder, where it has moved.
    """
    if isinstance(source, pd.DataFrame):
        raise MedltError("A review saves verdicts beside a table's file. Give audit or find an out=, and review that.")
    source = Path(source).expanduser()
    book = open_casebook(source, Path(data) if data else None)
    verdicts = _open_verdicts(Path(corrections or _usual_file(source)).expanduser().absolute(), book)
    with serving(book, verdicts, port or 0) as link, suppress(KeyboardInterrupt):
        console.say(f"The page is at {link}", style="bold")
        console.say(f"Each verdict is saved at once in {verdicts.path}. Press Ctrl-C here when you have finished.")
        if not no_browser:
            webbrowser.open(link)
        while True:
            time.sleep(1)
    _sum_up(verdicts)
    return verdicts.path


def _usual_file(source: Path) -> Path:
    """Training takes one file, so a second round goes on with the first's. A run's own copy never changes."""
    folder = source if source.is_dir() else source.parent
    run, copy, own = Run(folder), folder / "corrections.csv", folder / "review" / "corrections.csv"
    if not run.exists():
        return copy
    if own.exists():
        return own
    earlier = run.read_info().corrections_source or run.read_recipe().data.corrections
    if earlier and (path := Path(earlier)).is_file() and path.suffix.lower() == ".csv" and not _is_runs_copy(path):
        return path
    if copy.exists():
        with atomic(own) as partial:
            shutil.copy(copy, partial)
    return own


def _is_runs_copy(path: Path) -> bool:
    return path.resolve().name == "corrections.csv" and Run(path.resolve().parent).exists()


def _open_verdicts(path: Path, book: Casebook) -> Verdicts:
    if path.resolve().suffix.lower() != ".csv" or path.is_dir():
        raise MedltError(f"--corrections: expected a file name that ends in .csv, found {path}.")
    if _is_runs_copy(path):
        raise MedltError(f"{path} is where a run records what it was trained with. Name a file outside the run.")
    require_outside(path, book.data_folders, "--corrections")
    verdicts = Verdicts(path, book.subjects, book.encoding)
    rows = verdicts.rows()
    named = rows[~rows["id"].map(os.path.isabs).astype(bool)]
    if len(named) and (named["kind"] == "absent").all() and (book.source != "find" or book.run):
        raise MedltError(
            f"{path} holds verdicts on another dataset, such as {listing(named['id'].unique(), 2)}. "
            "Name a new file with --corrections."
        )
    book.subjects.require_same_pictures(rows, path)
    return verdicts


def _sum_up(verdicts: Verdicts) -> None:
    last = verdicts.last_of_each_reader()
    if last.empty:
        console.say("No verdict was given.")
        return
    counts = last["verdict"].value_counts()
    console.say(f"Verdicts in {verdicts.path}: {listing(f'{count:,} {name}' for name, count in counts.items())}.")
    if len(disputed := last["subject"][last["disputed"]].unique()):
        console.warn(f"Reviewers disagree on {listing(disputed)}. These stay as they were until they are settled.")
    console.say(f"To train with them, add: --corrections {shlex.quote(str(verdicts.path))}", style="bold")
