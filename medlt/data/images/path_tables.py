"""The images that a user names for prediction, directly or in a table whose other columns go with them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from medlt.data.images.inputs import Inputs, Items, find_inputs
from medlt.data.sources.columns import choose_columns, usual_names
from medlt.data.sources.frames import require_plain, with_named_index
from medlt.data.sources.locating import Locator, refuse_rounded_ids
from medlt.data.sources.tables import TABLE_SUFFIXES, UNREAD_SUFFIXES, name_key, read_table
from medlt.errors import MedltError, listing
from medlt.recipe.data_settings import DataSettings, as_flag
from medlt.recipe.image_settings import ImageSettings
from medlt.recipe.values import flatten_values

Images: TypeAlias = Items | pd.DataFrame
TABLE_SETTINGS = ("data.image_column", "data.view_column", "data.encoding", "data.sheet")
_NO_PATH = "<empty cell>"  # no such file, so its row gets an error


@dataclass
class ListedImages(Inputs):
    """`rows` and `ids` have an entry for each image of a table, and are empty without a table."""

    rows: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row that names a folder is repeated for its images
    ids: list[str] = field(default_factory=list)  # the image's cell, or its path if the cell names its folder
    is_frame: bool = False  # the index of `rows` is the caller's
    has_own_paths: bool = False  # the table's column `path` names each image, and stays as it is written
    views: list[tuple[str, ...]] = field(default_factory=list)  # of each part, where the entries are cases

    def carried_into(self, answers: pd.DataFrame, positions: slice) -> pd.DataFrame:
        """`answers` with the table's index and columns. One whose name is taken gets `input_` before it."""
        if self.rows.empty:
            return answers
        rows = self.rows.iloc[positions]
        joined = answers.set_axis(rows.index)
        taken = set(answers) - ({"path"} if self.has_own_paths else set())
        for column in rows:
            name = column
            while name in taken or (name != column and name in rows):
                name = f"input_{name}"
            joined[name] = rows[column].array
        return joined


def list_images(
    paths: Images, image: ImageSettings, data: str | Path | None = None, settings: Mapping[str, Any] | None = None
) -> ListedImages:
    """A table's paths start from `data`, or else from its own folder. A DataFrame's start from the working folder."""
    given = dict(flatten_values(settings or {}))
    if others := [name for name in given if name not in TABLE_SETTINGS]:
        raise MedltError(f"--set {others[0]}: only {listing(TABLE_SETTINGS)} apply to a table of paths.")
    values = {name.removeprefix("data."): given[name] for name in given if name != "data.view_column"}
    reading = DataSettings.parse(values, "--set", "data.")
    root = Path(data).expanduser().absolute() if data else None
    if isinstance(paths, pd.DataFrame):
        origin, table = Path("The DataFrame"), require_plain(paths)
    elif file := _table_file(paths):
        origin, table, root = file, _read(file, reading), root or file.parent
    elif data or given:
        raise MedltError("--data and --set say how to read a table of paths. Name one such table, or leave them out.")
    else:
        return ListedImages(**vars(find_inputs(paths, image)))

    cells = _image_cells(with_named_index(table), reading, origin)
    files = _located(cells, root, origin) if root else [os.path.expanduser(cell) for cell in cells]  # noqa: PTH111
    if not any(map(os.path.exists, files)):
        raise MedltError(
            f"{origin}: found none of the images under '{cells.name}', such as '{cells.iloc[0]}', in "
            f"{root or Path.cwd()}. Point --data at their folder, or name their column with data.image_column."
        )
    listed, positions = ListedImages(is_frame=isinstance(paths, pd.DataFrame)), []
    for position, (cell, path) in enumerate(zip(cells, files, strict=True)):
        own = find_inputs(path, image) if os.path.isdir(path) else Inputs([(path or _NO_PATH,)])  # noqa: PTH112
        listed.images += own.images
        listed.folders += own.folders
        listed.skipped += own.skipped
        listed.ids += [str(found) if own.folders and found != path else cell for (found,) in own.images]
        positions += [position] * len(own.images)
    holders = {Path(path).parent for path in files if os.path.isfile(path)}  # noqa: PTH113
    listed.rows, listed.folders = table.iloc[positions], [*listed.folders, *holders]
    listed.has_own_paths = cells.name == "path" and listed.ids == cells.tolist()
    return listed


def _table_file(paths: Items) -> Path | None:
    only = paths[0] if isinstance(paths, list | tuple) and len(paths) == 1 else paths
    if isinstance(only, str | os.PathLike) and os.fspath(only).lower().endswith(TABLE_SUFFIXES + UNREAD_SUFFIXES):
        return None if Path(only).is_dir() else Path(only).expanduser().absolute()
    return None


def _read(file: Path, settings: DataSettings) -> pd.DataFrame:
    wanted = {name_key(settings.image_column)} if settings.image_column else usual_names("image")

    def score(cells: list[str]) -> int:
        """A table may have one column, but a row of several is likelier to be the header than a title is."""
        keys = {name_key(cell) for cell in cells if cell}
        return min(len(keys), 2) if keys & wanted else 0

    return read_table(file, settings, is_header=score, expected="a first line with a heading 'path'", any_header=True)


def _image_cells(table: pd.DataFrame, settings: DataSettings, origin: Path) -> pd.Series:
    """As text. A DataFrame's rows are numbered from 1 for messages, since its own index may repeat."""
    table = table.rename(columns=str)
    column = choose_columns(table, {"image": settings.image_column}, origin).get("image")
    if column is None:
        raise MedltError(
            f"{origin}: expected a column of paths, found {listing(map(repr, table), 30)}. "
            f"Name it, as in {as_flag('image_column', table.columns[0])}"
        )
    cells = table[column].astype(object).where(table[column].notna(), "").map(str)
    cells = cells if origin.is_absolute() else cells.set_axis(range(1, len(cells) + 1))
    refuse_rounded_ids(cells, origin)
    return cells


def _located(cells: pd.Series, root: Path, origin: Path) -> list[str]:
    """Found as a label table's images are, so that a cell may lack its folder or its ending."""
    if not root.is_dir():
        raise MedltError(f"Looked for the images in {root} and found no such folder. Point --data at them.")
    named = cells[cells != ""]
    sources = Locator(root, origin, by_part=False).locate(named, pd.Series("", named.index))["source"].to_dict()
    return [sources[line].paths[0] if line in sources else "" for line in cells.index]
