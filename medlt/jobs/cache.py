"""`medlt.cache`: what the cache folder holds, and removing it."""

import gc
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd

from medlt.data.cache_folder import DATA_NOTE, cache_folder, claimed
from medlt.errors import MedltError

# MEDLT_CACHE may name a folder that holds other things too, so only names that medlt gives are touched.
_KINDS = {
    "images": ("images", r"[0-9a-f]{16}"),
    "features": ("features", r"(\.partial-\d+-)?[0-9a-f]{16,}(\.bin|\.lock)?"),
    "contact sheets": ("contact-sheets", r"(\.partial-\d+-)?[0-9a-f]{12}\.png"),
    "unpacked": ("", r"unpacked-[0-9a-f]{16}|\.partial-unpacked-\w+"),
    "DataFrame": ("", r"dataframe-[0-9a-f]{16}|\.partial-dataframe-\w+"),
    "demo": ("", r"synthetic-demo-\d+|\.partial-demo-\w+"),
}
_COLUMNS = ["kind", "data", "bytes", "state", "path"]


def cache(*, clear: bool = False) -> pd.DataFrame:
    """A row for each entry of the cache: `kind`, the `data` folder where that is known, `bytes`, `state` and `path`.

    `clear` removes every entry that no running job needs. `state` is `kept`, `in use` or `removed`.
    """
    entries = list(_entries())
    if not entries:
        return pd.DataFrame(columns=_COLUMNS)
    gc.collect()  # a job that has ended in this process gives up its claim when its images are collected
    rows = []
    try:
        with claimed() as in_use:
            for kind, path in entries:
                needed = path.name in in_use if kind == "images" else bool(in_use) and kind != "contact sheets"
                state = "in use" if needed else "removed" if clear else "kept"
                rows.append([kind, _data_of(kind, path), _size(path), state, str(path)])
                if state == "removed":
                    _remove(path)
                    if kind == "images":
                        _remove(path.with_suffix(".lock"))
    except OSError as error:
        raise MedltError(f"Cannot work in the cache folder: {error}. Check who owns it.") from error
    return pd.DataFrame(rows, columns=_COLUMNS)


def _entries() -> Iterator[tuple[str, Path]]:
    for kind, (folder, name) in _KINDS.items():
        for path in sorted((cache_folder() / folder).glob("*")):
            if re.fullmatch(name, path.name):
                yield kind, path


def _data_of(kind: str, path: Path) -> str:
    if kind == "demo":
        return "demo"
    with suppress(OSError):
        return os.fsdecode((path / DATA_NOTE).read_bytes())
    return ""


def _size(path: Path) -> int:
    total = 0
    for file in path.rglob("*") if path.is_dir() and not path.is_symlink() else [path]:
        with suppress(FileNotFoundError):  # a running job has just replaced it
            total += file.lstat().st_size if file.is_file() else 0
    return total


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
