"""Files that medlt writes or ships."""

import errno
import os
import re
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from filelock import BaseFileLock, FileLock, SoftFileLock

from medlt import console
from medlt.errors import MedltError

_MARKS_OF_A_RUN = ("run.json", "model.json")
# A spreadsheet runs a cell that starts like this. Leading apostrophes count, so that the guard can be undone exactly.
_FORMULA = r"'*(?:[=@\t\r]|[+-](?![\d.]*$))"
_NEEDS_GUARD, _GUARD = re.compile(f"^(?={_FORMULA})"), re.compile(f"^'(?={_FORMULA})")


def shipped(folder: str) -> Path:
    """`recipes` or `data_cards`: beside the package in a checkout, inside it in a wheel."""
    package = Path(__file__).parent
    return (package / "_shipped" if (package / "_shipped").is_dir() else package.parent) / folder


def require_outside(path: Path, data_folders: Iterable[Path], flag: str = "--out") -> None:
    for folder in data_folders:
        if path.resolve().is_relative_to(folder.resolve()):
            raise MedltError(f"{flag} {path} is inside the data folder {folder}. Choose a place outside it.")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once it is wholly on disk. The file keeps its mode and group."""
    try:
        target, earlier = _destination(path)
        partial = target.with_name(f".partial-{os.getpid()}-{target.name}")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            if earlier:
                partial.touch(0o600)  # the file may be private, so nobody may open its next version either
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            if earlier:
                _copy_access(earlier, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise MedltError(f"Cannot write {path}: {error.strerror or error}. Any earlier version is intact.") from error


def _destination(path: Path) -> tuple[Path, os.stat_result | None]:
    """The file to replace, and its status if it exists.

    A symbolic link is followed, except inside a run. A run may come from someone else, and its links could point at
    any of the user's files, or at the run that it was copied from.
    """
    folders = path.absolute().parents
    if path.is_symlink() and any((folder / name).exists() for folder in folders for name in _MARKS_OF_A_RUN):
        return path, None
    try:
        status = path.stat()  # unlike `resolve`, it obeys the system's ban on strangers' links in shared folders
    except FileNotFoundError:
        return path.resolve(), None
    if not stat.S_ISREG(status.st_mode):
        raise MedltError(f"Cannot write {path}: expected a file, found a folder or a device.")
    return path.resolve(), status


def _copy_access(source: os.stat_result, path: Path) -> None:
    if hasattr(os, "chown"):
        with suppress(OSError):  # only a member of the group may
            os.chown(path, -1, source.st_gid)
    with suppress(OSError):  # some network file systems have no modes
        path.chmod(source.st_mode & 0o777)


def file_lock(path: Path, **options: Any) -> BaseFileLock:
    """`FileLock(path, **options)`, or a marker file where the file system has no locks, as on some clusters."""
    if _has_locks(path.parent):
        return FileLock(path, **options)
    if path.exists():  # unlike a lock, a marker outlives a job that is killed
        console.warn(f"This file system has no locks, and {path} marks a job as running. If none is, delete that file.")
    return SoftFileLock(path, **options)


def _has_locks(folder: Path) -> bool:
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, prefix=".") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # any other error comes again when the lock is taken
        return error.errno not in (errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS)
    return True


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def csv_text(table: pd.DataFrame, header: bool = True) -> str:
    """The table as CSV, with an apostrophe before any text that a spreadsheet would run as a formula."""

    def guard(cell: object) -> object:
        return _NEEDS_GUARD.sub("'", cell) if isinstance(cell, str) else cell

    guarded = table.copy()
    for column in table.select_dtypes(exclude="number"):
        guarded[column] = table[column].map(guard)
    return guarded.rename(columns=guard).to_csv(index=False, header=header, lineterminator="\n")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    write_text(path, csv_text(table))


def read_own_csv(path: Path) -> pd.DataFrame:
    """Undo `write_csv`. Every cell comes back as text, so that an id `007` or a class `NA` survives."""
    table = pd.read_csv(path, dtype=object, keep_default_na=False)
    return table.map(unguarded).rename(columns=unguarded)


def unguarded(cell: str) -> str:
    """A cell's text without the mark that kept a spreadsheet from running it."""
    return _GUARD.sub("", cell) if cell.startswith("'") else cell  # the check is far quicker than the pattern


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise MedltError(f"Cannot read {path}: {error}") from error
    if not isinstance(content, dict):
        raise MedltError(f"{path}: expected lines of 'name: value', found {type(content).__name__}.")
    return content
