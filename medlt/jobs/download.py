"""`medlt.download`: the published files of ISIC 2018, fetched, checked and unpacked."""

import shlex
import shutil
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from filelock import Timeout

from medlt import console
from medlt.data.sources.fetching import BrokenOffError, NotServedError, WebPageError, fetch, unpack
from medlt.data.sources.loading import load_card, load_manifest, shipped_cards
from medlt.data.sources.tables import has_columns, read_table
from medlt.errors import MedltError, listing, nearest
from medlt.files import file_lock
from medlt.recipe.data_settings import DataSettings

_ADDRESSES = (
    "https://isic-archive.s3.amazonaws.com/challenges/2018/",
    "https://isic-challenge-data.s3.amazonaws.com/2018/",
)


class _File(NamedTuple):
    name: str
    holds: str = ""  # a pattern that something in the archive must match
    without_it: str = ""  # what follows if no server has it; empty for a file that is needed


_NO_TEST_SET = "the test split will be taken from the training set"
_FILES = (
    _File("ISIC2018_Task3_Training_GroundTruth.zip", "*GroundTruth.csv"),
    _File(
        "ISIC2018_Task3_Training_LesionGroupings.csv",
        without_it="splits may leak, unless you add HAM10000_metadata.csv",
    ),
    _File("ISIC2018_Task3_Training_Input.zip", "ISIC_*.jpg"),
    _File("ISIC2018_Task3_Test_GroundTruth.zip", "*GroundTruth.csv", _NO_TEST_SET),
    _File("ISIC2018_Task3_Test_Input.zip", "ISIC_*.jpg", _NO_TEST_SET),
)


def download(dataset: str, *, out: str | Path | None = None, mirror: str | None = None) -> Path:
    """Fetch `isic2018` into `out` (by default `data/isic2018`), and return that folder.

    `mirror` is the URL of a folder that holds the challenge's files under their own names. A second call goes on
    where the first stopped, and replaces nothing.
    """
    card = load_card(dataset) if dataset.lower() in shipped_cards() else None
    if card is None:
        raise MedltError(f"Unknown dataset '{dataset}'. {nearest(dataset, shipped_cards())}")
    if card.layout != "isic2018":
        data = "" if card.synthetic else " --data FOLDER"
        raise MedltError(f"medlt cannot download {card.name}. {card.access} Then: medlt train {card.name}{data}")
    if mirror is not None and not mirror.lower().startswith(("http://", "https://")):
        raise MedltError(f"--mirror: expected an address that starts with https:// or http://, found '{mirror}'.")
    addresses = (mirror.rstrip("/") + "/",) if mirror else _ADDRESSES
    folder = Path(out or Path("data", card.name)).expanduser()

    console.say(card.title, style="bold")
    console.say(f"Licence: {card.licence}. You may not use these data commercially, and must give credit.")
    console.say(f"Cite: {card.citation}")
    work = folder / ".download"  # hidden, so that reading the dataset never meets a half-unpacked archive
    try:
        work.mkdir(parents=True, exist_ok=True)
        with file_lock(work / "lock").acquire(timeout=0):
            for file in _FILES:
                _provide(file, addresses, work, folder)
    except Timeout:
        raise MedltError(f"Another process is downloading into {folder}. Wait for it to finish.") from None
    except OSError as error:
        raise MedltError(f"Cannot write to {folder}: {error.strerror or error}.") from error

    rows = load_manifest(card.name, folder, DataSettings()).rows
    if missing := [
        name for name, source in zip(rows["id"], rows["source"], strict=True) if not Path(source.paths[0]).is_file()
    ]:
        raise MedltError(
            f"{folder} lacks {len(missing):,} labelled images: {listing(missing)}. "
            "Delete their *_Input folder and run the same command again, or use another --mirror."
        )
    console.say(
        f"{len(rows):,} labelled images are in {folder}. Lengths, zip CRCs and the presence of each labelled image "
        "were checked; medlt knows no official checksums to compare with."
    )
    console.say(f"Next: medlt train {card.name} --data {shlex.quote(str(folder))}")
    return folder


def _provide(file: _File, addresses: tuple[str, ...], work: Path, folder: Path) -> None:
    fetched, target = work / file.name, folder / file.name.removesuffix(".zip")
    if target.exists():
        console.say(f"{target.name} is already there.")
        return
    failures: list[MedltError] = []
    for address in addresses:
        try:
            if not fetched.exists():
                console.say(f"Fetching {file.name} from {urlsplit(address).hostname}")
                fetch(address + file.name, fetched)
            return _put_in_place(file, fetched, target)
        except BrokenOffError:
            raise  # another server would have to start again
        except WebPageError as error:
            expected = "a sound archive" if file.holds else "a table with the columns image,lesion_id"
            failures.append(WebPageError(f"{error}, which is not {expected}."))
        except MedltError as error:
            if fetched.exists():  # the file is sound, and the fault is on this machine
                raise
            failures.append(error)
    if not file.without_it or {type(failure) for failure in failures} - {WebPageError} != {NotServedError}:
        raise MedltError(f"{' '.join(map(str, failures))} Try again, or name a web folder that has it: --mirror URL")
    console.warn(f"{file.name} is not served, so {file.without_it}.")


def _put_in_place(file: _File, fetched: Path, target: Path) -> None:
    """A file with the wrong content is deleted."""
    if not file.holds:
        try:
            read_table(fetched, is_header=has_columns("image", "lesion_id"), expected="image,lesion_id")
        except MedltError:
            fetched.unlink()
            raise
        fetched.rename(target)
        return

    unpacked = fetched.with_name("unpacked")
    shutil.rmtree(unpacked, ignore_errors=True)  # from a run that was killed
    try:
        unpack(fetched, unpacked)
        if not any(unpacked.rglob(file.holds)):
            fetched.unlink()
            raise MedltError(f"{file.name}: expected it to hold {file.holds}, found none. Use another --mirror.")
        only_its_folder = [entry.name for entry in unpacked.iterdir()] == [target.name]
        (unpacked / target.name if only_its_folder else unpacked).rename(target)
        fetched.unlink()
    finally:
        shutil.rmtree(unpacked, ignore_errors=True)
