"""Tables that say more about images which are already listed: finding them, and joining them by image."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from medlt.data.sources.columns import header_score, usual_names
from medlt.data.sources.draft import Draft
from medlt.data.sources.labels import NUMBER, spelling_key
from medlt.data.sources.tables import TABLE_SUFFIXES, name_key, read_table
from medlt.data.sources.walking import walk, without_suffix
from medlt.errors import MedltError, listing
from medlt.recipe.data_settings import DataSettings, as_flag
from medlt.run.folder import Run

_NOT_ABOUT_THE_DATA = re.compile(r"hmnist|licen[cs]e|attribution|readme|submission|predict|(?<![a-z])preds?(?![a-z])")
_USUAL: dict[str, str | None] = dict.fromkeys(["image", "label", "group", "split"])


class Listing(NamedTuple):
    """A table that lists the images."""

    path: Path
    table: pd.DataFrame
    image_column: str
    pairs: pd.DataFrame  # an image's `id`, and the `line` of each row that names it

    def values(self, columns: list[str]) -> pd.DataFrame:
        """The cells of these columns, by image."""
        return self.table.loc[self.pairs["line"], columns].set_axis(self.pairs["id"].to_numpy())


def tables_among(paths: Iterable[str | Path]) -> list[Path]:
    tables = [Path(path) for path in paths if str(path).lower().endswith(TABLE_SUFFIXES)]
    return [path for path in tables if not (_NOT_ABOUT_THE_DATA.search(path.name.lower()) or Run(path.parent).exists())]


def tables_beside(tables: Sequence[Path], root: Path) -> list[Path]:
    found = []
    for folder in dict.fromkeys([*(table.parent for table in tables), root]):
        with suppress(MedltError):  # a table can be readable in a folder that cannot be listed
            found += tables_among(folder / name for name in next(walk(folder))[1])
    return [path for path in found if path not in tables]


def listings(paths: Iterable[Path], ids: pd.Series, settings: DataSettings) -> Iterator[Listing]:
    """Those of the tables that can be read and that list these images."""
    for path in paths:
        with suppress(MedltError):
            found = _listing(path, ids, settings)
            if 2 * found.pairs["id"].nunique() >= min(ids.nunique(), len(found.table)):
                yield found


def suggest_second_table(draft: Draft, paths: Iterable[Path], settings: DataSettings) -> None:
    def has_groups(path: Path) -> bool:  # by the header alone, which spares reading tables of no use
        with suppress(MedltError):
            return bool(_group_columns(_read(path, settings, rows=1)))
        return False

    for found in listings(filter(has_groups, paths), draft.rows["id"], settings):
        column, home = _group_columns(found.table)[0], _home(draft)
        flags = as_flag(
            "second_table", str(found.path.relative_to(home) if found.path.is_relative_to(home) else found.path.name)
        )
        draft.reading.group_advice.append(
            f"{found.path.name} gives these images a '{column}'. To use it, add {flags} "
            f"{as_flag('group_column', column)} to the command."
        )
        return


def joined_with_second_table(
    draft: Draft, columns: pd.DataFrame, group: str | None, beside: list[Path], settings: DataSettings
) -> pd.DataFrame:
    """`columns`, and those of `data.second_table`; or of the one table beside it that has the named group column."""
    ids, present = draft.rows["id"], {name_key(name) for name in columns}
    if settings.second_table:
        name = Path(settings.second_table).expanduser()
        places = [_home(draft) / name, *(path for path in beside if path.name == str(name)), name.absolute()]
        found = _listing(next(filter(Path.is_file, places), places[0]), ids, settings)
    elif group and name_key(group) not in {"none", *present}:
        have_it = [each for each in listings(beside, ids, settings) if name_key(group) in map(name_key, each.table)]
        if len(have_it) != 1:
            return columns
        found = have_it[0]
    else:
        return columns

    known = present | {name_key(name) for name in [found.image_column, *draft.reading.columns.values()]}
    added = [name for name in found.table if name_key(name) not in known | usual_names("split")]
    values = found.values(added)
    values = values[~values.reset_index(drop=True).assign(**{"": values.index}).duplicated().to_numpy()]
    _refuse_unclear(found, values)
    draft.reading.second_table = found.path
    if len(absent := ids[~ids.isin(values.index)].unique()):
        message = f"{len(absent):,} images are not in the second table, so what it adds is unknown for them."
        draft.warn("not_in_second_table", message, examples=tuple(absent))
    return columns.assign(**{name: ids.map(values[name]).fillna("").astype(object) for name in added})


def _refuse_unclear(found: Listing, values: pd.DataFrame) -> None:
    pairs = found.pairs
    if values.index.has_duplicates:
        name = values.index[values.index.duplicated()][0]
        lines = listing(pairs["line"][pairs["id"] == name])
        raise MedltError(f"{found.path}: expected one row for the image '{name}', found lines {lines}, which differ.")
    if (shared := pairs["line"][pairs.duplicated("line")]).any():
        names = listing(pairs["id"][pairs["line"] == shared.iloc[0]], 3)
        raise MedltError(
            f"{found.path}, line {shared.iloc[0]}: expected one image, found {names}. Write its folder too."
        )


def _home(draft: Draft) -> Path:
    return draft.origin.parent if draft.origin.is_file() else draft.origin


def _group_columns(table: pd.DataFrame) -> list[str]:
    return [column for column in table if name_key(column) in usual_names("group")]


def _read(path: Path, settings: DataSettings, rows: int | None = None) -> pd.DataFrame:
    def score(cells: list[str]) -> int:
        has_image = header_score(cells, {"image": settings.image_column}) or header_score(cells, {"image": None})
        return (header_score(cells, _USUAL) if has_image else 0) + (sum(map(bool, cells)) > 1)

    settings = settings.model_copy(update={"sheet": None})  # that names a sheet of the label table
    return read_table(path, settings, is_header=score, expected="an image column and at least one other", rows=rows)


def _listing(path: Path, ids: pd.Series, settings: DataSettings) -> Listing:
    """The image column is the one that names most of the images. Plain numbers count only under a usual heading."""
    table, names = _read(path, settings), usual_names("image") | {name_key(settings.image_column or "image")}
    endings = {name: _endings(name) for name in ids.unique()}
    files = {each[-1] for each in endings.values()}
    columns = [name for name in table if name_key(name) in names or not NUMBER.fullmatch(table[name].iloc[0] or "0")]
    hits = {name: len(files & {_endings(cell)[-1] for cell in set(table[name])}) for name in columns}
    if not any(hits.values()):
        raise MedltError(
            f"{path}: expected a column that names the images, such as '{ids.iloc[0]}', "
            f"found only {listing(map(repr, table), 30)}."
        )
    column = max(hits, key=lambda name: (hits[name], name_key(name) in names))
    lines = defaultdict(list)
    for line, cell in table[column].items():
        for ending in _endings(cell):
            lines[ending].append(line)
    nearest = {name: next((lines[end] for end in each if end in lines), []) for name, each in endings.items()}
    pairs = pd.DataFrame([(name, line) for name, each in nearest.items() for line in each], columns=["id", "line"])
    return Listing(path, table, column, pairs)


def _endings(path: str) -> list[str]:
    """Every end of an image's path, from the whole to its bare name."""
    *folders, name = re.split(r"[\\/]", path)
    pieces = [spelling_key(piece) for piece in (*folders, without_suffix(name))]
    return ["/".join(pieces[start:]) for start in range(len(pieces))]
