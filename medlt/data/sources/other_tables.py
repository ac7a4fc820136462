"""Tables that say more about a dataset's images: finding them, and joining `data.second_table` by image or by study."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from medlt.data.sources.columns import choose_columns, header_score, id_columns, usual_names
from medlt.data.sources.draft import Draft
from medlt.data.sources.groups import group_key
from medlt.data.sources.labels import NUMBER, spelling_key
from medlt.data.sources.parts import given_splits
from medlt.data.sources.tables import TABLE_SUFFIXES, name_key, read_table
from medlt.data.sources.walking import walk, without_suffix
from medlt.errors import MedltError, listing
from medlt.metrics.banding import words_in
from medlt.recipe.data_settings import DataSettings, as_flag
from medlt.run.folder import Run

_NOT_ABOUT_THE_DATA = re.compile(r"hmnist|licen[cs]e|attribution|readme|submission|predict|(?<![a-z])preds?(?![a-z])")


class Listing(NamedTuple):
    """Those rows of a table that name the dataset's images."""

    image_column: str
    pairs: pd.DataFrame  # an image's `id`, and the `line` of each row that names it
    covers: bool  # they are half of the images or of the rows


def tables_among(paths: Iterable[str | Path], suffixes: tuple[str, ...] = TABLE_SUFFIXES) -> list[Path]:
    tables = [Path(path) for path in paths if str(path).lower().endswith(suffixes)]
    return [path for path in tables if not (_NOT_ABOUT_THE_DATA.search(path.name.lower()) or Run(path.parent).exists())]


def tables_beside(draft: Draft, root: Path, settings: DataSettings) -> dict[Path, pd.DataFrame]:
    """The other readable tables in the label table's folder and in the data folder."""
    tables: dict[Path, pd.DataFrame] = {}
    for folder in dict.fromkeys([*(table.parent for table in draft.reading.tables), root]):
        with suppress(MedltError):  # a table can be readable in a folder that cannot be listed
            for path in tables_among(folder / name for name in next(walk(folder))[1]):
                if path not in draft.reading.tables:
                    with suppress(MedltError):
                        tables[path] = _read(path, settings)
    return tables


def second_table_flag(path: Path, draft: Draft) -> str:
    return as_flag("second_table", str(path.relative_to(_home(draft)) if path.is_relative_to(_home(draft)) else path))


def suggest_second_table(draft: Draft, tables: Mapping[Path, pd.DataFrame], settings: DataSettings) -> None:
    for path, table in tables.items():
        if (columns := id_columns(table)) and listing_of(table, draft.rows["id"], settings).covers:
            draft.reading.group_advice.append(
                f"{path.name} gives these images a '{columns[0]}'. To use it, add {second_table_flag(path, draft)} "
                "to the command."
            )
            return


def joined_by_study(draft: Draft, labels: pd.DataFrame, settings: DataSettings) -> pd.DataFrame:
    """A row for each image, if the second table has an image column and every id of `labels`. Else `labels`."""
    path, images = _second_table(draft, settings)
    own, theirs = {name_key(name): name for name in labels}, set(map(name_key, images))
    ids = [key for key, name in own.items() if key in usual_names("group") or words_in(name)[-1:] == ["id"]]
    ids = ids or [key for key in own if key in theirs]
    if not (ids and theirs.issuperset(ids) and header_score(list(images), {"image": settings.image_column})):
        return labels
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


def joined_by_image(draft: Draft, columns: pd.DataFrame, settings: DataSettings) -> pd.DataFrame:
    """`columns`, which is aligned with the rows, with those of the second table. Rows with no split take its own."""
    ids, (path, table) = draft.rows["id"], _second_table(draft, settings)
    image, pairs, _ = listing_of(table, ids, settings)
    if pairs.empty:
        raise MedltError(
            f"{path}: expected a column that names the images, such as '{ids.iloc[0]}', "
            f"found only {listing(map(repr, table), 30)}."
        )
    if (shared := pairs["line"][pairs.duplicated("line")]).any():
        names = listing(pairs["id"][pairs["line"] == shared.iloc[0]], 3)
        raise MedltError(f"{path}, line {shared.iloc[0]}: expected one image, found {names}. Write its folder too.")
    known = set(map(name_key, [*columns, image, *draft.reading.columns.values()]))
    is_settled = settings.split_column or not settings.use_given_split or any(draft.rows.get("given_split", ()))
    split = None if is_settled else choose_columns(table, {"split": None}, path).get("split")
    added = [name for name in table if name_key(name) not in known | usual_names("split") and name != split]
    values = table.loc[pairs["line"], [*added, split] if split else added]
    if split:
        values[split] = given_splits(values[split], path)
    values = values.assign(**{"": pairs["id"].to_numpy()}).drop_duplicates().set_index("")
    if values.index.has_duplicates:
        name = values.index[values.index.duplicated()][0]
        lines = listing(pairs["line"][pairs["id"] == name])
        raise MedltError(f"{path}: expected one row for the image '{name}', found lines {lines}, which differ.")
    draft.reading.second_table = path
    if split:
        draft.rows["given_split"] = ids.map(values[split]).fillna("")
        draft.reading.split = f"'{split}' in {path.name}"
    if len(absent := ids[~ids.isin(values.index)].unique()):
        message = f"{len(absent):,} images are not in the second table, so what it adds is unknown for them."
        draft.warn("not_in_second_table", message, examples=tuple(absent))
    return columns.assign(**{name: ids.map(values[name]).fillna("").astype(object) for name in added})


def listing_of(table: pd.DataFrame, ids: pd.Series, settings: DataSettings) -> Listing:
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
    return Listing(column, pairs, 2 * pairs["id"].nunique() >= min(len(endings), len(table)))


def _study_keys(table: pd.DataFrame, ids: list[str]) -> pd.Series:
    """One text for each row, from its ids in any spelling; None if they are all empty."""
    cells = table.rename(columns=name_key)[ids].to_numpy()
    return pd.Series(["\n".join(map(group_key, row)) if any(row) else None for row in cells], table.index, object)


def _second_table(draft: Draft, settings: DataSettings) -> tuple[Path, pd.DataFrame]:
    name = Path(str(settings.second_table)).expanduser()
    places = [_home(draft) / name, *(table.parent / name for table in draft.reading.tables), name.absolute()]
    path = next(filter(Path.is_file, places), places[0])
    return path, _read(path, settings)


def _read(path: Path, settings: DataSettings) -> pd.DataFrame:
    named = {"image": None, "label": None, "group": None, "split": None, "own": settings.image_column or "image"}
    settings = settings.model_copy(update={"sheet": None})  # that names a sheet of the label table
    return read_table(
        path, settings, is_header=lambda row: header_score(row, named), expected="a header", any_header=True
    )


def _home(draft: Draft) -> Path:
    return draft.origin.parent if draft.origin.is_file() else draft.origin


def _endings(path: str) -> list[str]:
    """Every end of an image's path, from the whole to its bare name."""
    *folders, name = re.split(r"[\\/]", path)
    pieces = [spelling_key(piece) for piece in (*folders, without_suffix(name))]
    return ["/".join(pieces[start:]) for start in range(len(pieces))]
