"""Tables that say more about a dataset's images: finding them, and joining them by image or by study."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from medlt.data.sources.columns import header_score, id_columns, usual_names
from medlt.data.sources.draft import Draft
from medlt.data.sources.groups import group_key
from medlt.data.sources.labels import NUMBER, spelling_key
from medlt.data.sources.tables import TABLE_SUFFIXES, name_key, read_table
from medlt.data.sources.walking import walk, without_suffix
from medlt.errors import MedltError, listing
from medlt.metrics.banding import words_in
from medlt.recipe.data_settings import DataSettings, as_flag
from medlt.run.folder import Run

_NOT_ABOUT_THE_DATA = re.compile(r"hmnist|licen[cs]e|attribution|readme|submission|predict|(?<![a-z])preds?(?![a-z])")
_USUAL: dict[str, str | None] = dict.fromkeys(["image", "label", "group", "split"])


class Listing(NamedTuple):
    """A table, and those of its rows that name the dataset's images."""

    path: Path
    table: pd.DataFrame
    image_column: str
    pairs: pd.DataFrame  # an image's `id`, and the `line` of each row that names it

    def values(self, columns: list[str]) -> pd.DataFrame:
        """The cells of these columns, by image."""
        return self.table.loc[self.pairs["line"], columns].set_axis(self.pairs["id"].to_numpy())

    def covers(self, ids: pd.Series) -> bool:
        return bool(2 * self.pairs["id"].nunique() >= min(ids.nunique(), len(self.table)))


def tables_among(paths: Iterable[str | Path], suffixes: tuple[str, ...] = TABLE_SUFFIXES) -> list[Path]:
    tables = [Path(path) for path in paths if str(path).lower().endswith(suffixes)]
    return [path for path in tables if not (_NOT_ABOUT_THE_DATA.search(path.name.lower()) or Run(path.parent).exists())]


def tables_beside(tables: Sequence[Path], root: Path) -> list[Path]:
    found = []
    for folder in dict.fromkeys([*(table.parent for table in tables), root]):
        with suppress(MedltError):  # a table can be readable in a folder that cannot be listed
            found += tables_among(folder / name for name in next(walk(folder))[1])
    return [path for path in found if path not in tables]


def read_other_table(path: Path, settings: DataSettings) -> pd.DataFrame:
    named = _USUAL | {"own": settings.image_column or "image"}
    settings = settings.model_copy(update={"sheet": None})  # that names a sheet of the label table
    return read_table(
        path, settings, is_header=lambda cells: header_score(cells, named), expected="a header", any_header=True
    )


def suggest_second_table(draft: Draft, paths: Iterable[Path], settings: DataSettings) -> None:
    for path, table in _readable(paths, settings):
        if (columns := id_columns(table)) and listing_of(path, table, draft.rows["id"], settings).covers(
            draft.rows["id"]
        ):
            name = str(path.relative_to(_home(draft)) if path.is_relative_to(_home(draft)) else path.name)
            draft.reading.group_advice.append(
                f"{path.name} gives these images a '{columns[0]}'. To use it, add {as_flag('second_table', name)} "
                f"{as_flag('group_column', columns[0])} to the command."
            )
            return


def joined_by_study(draft: Draft, labels: pd.DataFrame, beside: list[Path], settings: DataSettings) -> pd.DataFrame:
    """A row for each image, from labels with a row for each study and a second table of images and their studies.

    The second table is the one that is named, or the only one that fits; of several, the one with a split.
    Without any, `labels` is unchanged.
    """
    own = {name_key(name): name for name in labels}
    ids = [key for key, name in own.items() if key in usual_names("group") or words_in(name)[-1:] == ["id"]]
    if settings.second_table:
        path = _second_table(draft, beside, settings.second_table)
        found = {path: read_other_table(path, settings)}
        ids = ids or [key for key in own if key in map(name_key, found[path])]
    else:
        found = dict(_readable(beside, settings))
    found = {path: table for path, table in found.items() if ids and set(ids) <= set(map(name_key, table))}
    found = {
        path: table for path, table in found.items() if header_score(list(table), {"image": settings.image_column})
    }
    found = {path: table for path, table in found.items() if header_score(list(table), {"split": None})} or found
    if len(found) > 1:
        options = "\n".join(f"  {as_flag('second_table', path.name)}" for path in found)
        raise MedltError(f"{draft.origin} has no image column. Name the table that ties images to its rows:\n{options}")
    if not found:
        return labels
    ((path, images),) = found.items()
    wanted, stated = (_study_keys(table, ids) for table in (labels, images))
    added = images[[name for name in images if name_key(name) not in {*own, *usual_names("label")}]]
    joined = labels.assign(**{"": wanted}).join(added.set_axis(stated)[stated.notna().to_numpy()], on="", how="inner")
    if joined.empty:
        raise MedltError(f"{draft.origin} and {path.name} share no value of {listing(own[key] for key in ids)}.")
    if (lost := (~stated.isin(joined[""])).sum(), unused := (~wanted.isin(joined[""])).sum()) != (0, 0):
        message = f"Not used: {lost:,} images of the second table that have no row of labels"
        draft.warn("not_joined", f"{message}, and {unused:,} rows of labels that have no image there.")
    draft.reading.second_table = path
    return joined.drop(columns="").sort_index(kind="stable")


def joined_with_second_table(
    draft: Draft, columns: pd.DataFrame, group: str | None, beside: list[Path], settings: DataSettings
) -> pd.DataFrame:
    """Add the columns of `data.second_table`, or of the only neighbouring table that has the named group column."""
    ids, present = draft.rows["id"], {name_key(name) for name in columns}
    if settings.second_table:
        path = _second_table(draft, beside, settings.second_table)
        found = listing_of(path, read_other_table(path, settings), ids, settings)
    elif group and name_key(group) not in {"none", *present}:
        tables = [
            (path, table) for path, table in _readable(beside, settings) if name_key(group) in map(name_key, table)
        ]
        have_it = [found for each in tables if (found := listing_of(*each, ids, settings)).covers(ids)]
        if len(have_it) != 1:
            return columns
        found = have_it[0]
    else:
        return columns

    known = present | {name_key(name) for name in [found.image_column, *draft.reading.columns.values()]}
    added = [name for name in found.table if name_key(name) not in known | usual_names("split")]
    values = found.values(added)
    values = values[~values.reset_index(drop=True).assign(**{"": values.index}).duplicated().to_numpy()]
    _refuse_unclear(found, values, ids)
    draft.reading.second_table = found.path
    if len(absent := ids[~ids.isin(values.index)].unique()):
        message = f"{len(absent):,} images are not in the second table, so what it adds is unknown for them."
        draft.warn("not_in_second_table", message, examples=tuple(absent))
    return columns.assign(**{name: ids.map(values[name]).fillna("").astype(object) for name in added})


def listing_of(path: Path, table: pd.DataFrame, ids: pd.Series, settings: DataSettings) -> Listing:
    """The image column is the one that names most of the images. Plain numbers count only under a usual heading."""
    names = usual_names("image") | {name_key(settings.image_column or "image")}
    endings = {name: _endings(name) for name in ids.unique()}
    files = {each[-1] for each in endings.values()}
    columns = [name for name in table if name_key(name) in names or not NUMBER.fullmatch(table[name].iloc[0] or "0")]
    hits = {name: len(files & {_endings(cell)[-1] for cell in set(table[name])}) for name in columns}
    column = max(hits, key=lambda name: (hits[name], name_key(name) in names), default="")
    lines = defaultdict(list)
    for line, cell in table[column].items() if column else ():
        for ending in _endings(cell):
            lines[ending].append(line)
    nearest = {name: next((lines[end] for end in each if end in lines), []) for name, each in endings.items()}
    pairs = pd.DataFrame([(name, line) for name, each in nearest.items() for line in each], columns=["id", "line"])
    return Listing(path, table, column, pairs)


def _study_keys(table: pd.DataFrame, ids: list[str]) -> pd.Series:
    """One text for each row, from its ids in any spelling; None if they are all empty."""
    cells = table.rename(columns=name_key)[ids].to_numpy()
    return pd.Series(["\n".join(map(group_key, row)) if any(row) else None for row in cells], table.index, object)


def _refuse_unclear(found: Listing, values: pd.DataFrame, ids: pd.Series) -> None:
    pairs = found.pairs
    if pairs.empty:
        raise MedltError(
            f"{found.path}: expected a column that names the images, such as '{ids.iloc[0]}', "
            f"found only {listing(map(repr, found.table), 30)}."
        )
    if values.index.has_duplicates:
        name = values.index[values.index.duplicated()][0]
        lines = listing(pairs["line"][pairs["id"] == name])
        raise MedltError(f"{found.path}: expected one row for the image '{name}', found lines {lines}, which differ.")
    if (shared := pairs["line"][pairs.duplicated("line")]).any():
        names = listing(pairs["id"][pairs["line"] == shared.iloc[0]], 3)
        raise MedltError(
            f"{found.path}, line {shared.iloc[0]}: expected one image, found {names}. Write its folder too."
        )


def _readable(paths: Iterable[Path], settings: DataSettings) -> Iterator[tuple[Path, pd.DataFrame]]:
    for path in paths:
        with suppress(MedltError):
            yield path, read_other_table(path, settings)


def _second_table(draft: Draft, beside: list[Path], written: str) -> Path:
    name = Path(written).expanduser()
    places = [_home(draft) / name, *(path for path in beside if path.name == str(name)), name.absolute()]
    return next(filter(Path.is_file, places), places[0])


def _home(draft: Draft) -> Path:
    return draft.origin.parent if draft.origin.is_file() else draft.origin


def _endings(path: str) -> list[str]:
    """Every end of an image's path, from the whole to its bare name."""
    *folders, name = re.split(r"[\\/]", path)
    pieces = [spelling_key(piece) for piece in (*folders, without_suffix(name))]
    return ["/".join(pieces[start:]) for start in range(len(pieces))]
