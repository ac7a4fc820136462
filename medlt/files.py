"""Files that medlt writes or ships."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from medlt.errors import MedltError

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
    """Yield a temporary path that replaces `path` once it is wholly on disk."""
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise MedltError(f"Cannot write {path}: {error.strerror or error}. Any earlier version is intact.") from error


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
