"""A DataFrame in place of a table's file. It is saved in the cache, so that one reader serves both, and so that
`--resume` and `review` find it again."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from medlt import console
from medlt.data.cache_folder import cache_folder
from medlt.data.sources.made_folders import TABLE, made_folder
from medlt.errors import MedltError
from medlt.files import csv_text

Table = str | Path | pd.DataFrame
_Other = TypeVar("_Other")


def as_file(table: pd.DataFrame | _Other) -> Path | _Other:
    """Equal DataFrames give the same file. Anything else is returned as it is."""
    if not isinstance(table, pd.DataFrame):
        return table
    content = csv_text(with_named_index(require_plain(table)).astype(object).map(_cell)).encode()

    def write(folder: Path) -> None:
        (folder / TABLE).write_bytes(content)

    path = made_folder(f"dataframe-{hashlib.sha256(content).hexdigest()[:16]}", "dataframe", write) / TABLE
    console.say(f"The DataFrame is kept as {path}, whose line 2 is its first row.")
    return path


def with_files(settings: Mapping[str, Any] | None) -> dict[str, Any]:
    """Settings such as `data.second_table` name a table too."""
    found = dict(settings or {})
    for name, value in found.items():
        if isinstance(value, Mapping):
            found[name] = with_files(value)
        elif isinstance(value, pd.DataFrame):
            found[name] = str(as_file(value))
    return found


def is_saved_frame(path: Path) -> bool:
    return path.parent.parent == cache_folder() and bool(re.fullmatch(r"dataframe-[0-9a-f]{16}", path.parent.name))


def require_plain(frame: pd.DataFrame) -> pd.DataFrame:
    if frame.empty:
        raise MedltError(f"Expected a DataFrame with a row for each image, found one of shape {frame.shape}.")
    if frame.columns.nlevels > 1 or frame.columns.has_duplicates:
        raise MedltError("Expected a DataFrame with one row of headings, each used once. Rename its columns.")
    return frame


def with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    """An index that has a name, as after `set_index("image")`, counts as a column."""
    names = [name for name in frame.index.names if isinstance(name, str) and name not in frame]
    return frame.assign(**{name: frame.index.get_level_values(name) for name in names})


def common_folder(paths: pd.Series) -> Path:
    """The deepest folder that holds all of those paths that exist."""
    found = {os.path.dirname(os.path.abspath(path)) for path in paths if os.path.exists(path)}  # noqa: PTH100, PTH110, PTH120
    folder = Path(os.path.commonpath(found)) if len({Path(each).anchor for each in found}) == 1 else None
    if folder is None or folder == folder.parent:
        raise MedltError(
            f"Expected the DataFrame's images, such as '{paths.iloc[0]}', to be paths from the working folder, "
            "with a folder in common. Otherwise name the folder of the images, as in data='images'."
        )
    return folder


def _cell(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.ndim > 1:
        raise MedltError("Expected paths in the DataFrame, found pixels. Save the images as files first.")
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):  # several findings
        return json.dumps(sorted(map(str, value)), ensure_ascii=False)
    return "" if pd.isna(value) else str(value)
