"""`medlt review`: a local page for looking at cases and giving verdicts."""

import shlex
import time
import webbrowser
from contextlib import suppress
from pathlib import Path

from medlt import console
from medlt.data.corrections import PAIR
from medlt.errors import MedltError, listing
from medlt.files import require_outside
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
    """Serve the page for a run, or for the table of `audit` or `find`, until interrupted. Returns the verdicts' file.

    That is `corrections`: by default `corrections.csv` beside the table. For a run, it is the file that the run was
    trained with, or else `review/corrections.csv` in it. `data` is the dataset's folder, where it has moved.
    """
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
    if not source.is_dir():
        return source.parent / "corrections.csv"
    earlier = Run(source).read_recipe().data.corrections  # training takes one file, so a second round adds to it
    return Path(earlier) if earlier and Path(earlier).exists() else source / "review" / "corrections.csv"


def _open_verdicts(path: Path, book: Casebook) -> Verdicts:
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise MedltError(f"--corrections: expected a file name that ends in .csv, found {path}.")
    require_outside(path, book.data_folders, "--corrections")
    verdicts = Verdicts(path)
    names = {name for key in verdicts.rows()["id"] if not Path(key).is_absolute() for name in (key, *key.split(PAIR))}
    if names and book.source != "find" and names.isdisjoint(book.rows["id"]):
        raise MedltError(
            f"{path} holds verdicts on another dataset, such as {listing(sorted(names), 2)}. "
            "Name a new file with --corrections."
        )
    verdicts.require_writable()
    return verdicts


def _sum_up(verdicts: Verdicts) -> None:
    counts = verdicts.standing()["verdict"].value_counts()
    if counts.empty:
        console.say("No verdict was given.")
        return
    console.say(f"Verdicts in {verdicts.path}: {listing(f'{count:,} {name}' for name, count in counts.items())}.")
    if len(disputed := verdicts.disputed()):
        console.warn(f"Reviewers disagree on {listing(disputed)}. The last verdict on each stands.")
    console.say(f"To train with them, add: --corrections {shlex.quote(str(verdicts.path))}", style="bold")
