"""A folder given as the dataset: a folder for each class, or images with a label table for each part."""

import re
import shlex
from contextlib import suppress
from pathlib import Path

import pandas as pd

from medlt.data.sources import class_folders, label_table
from medlt.data.sources.columns import describes_the_case, header_score, label_candidates, reader_column, usual_names
from medlt.data.sources.draft import Draft
from medlt.data.sources.headers import NoHeaderError
from medlt.data.sources.labels import leave_out_unlabelled, spelling_key
from medlt.data.sources.marked_columns import are_one_hot, marked_columns
from medlt.data.sources.other_tables import listing_of, suggest_second_table, tables_among
from medlt.data.sources.parts import part_name_in, part_named, second_versions
from medlt.data.sources.tables import TABLE_SUFFIXES, UNREAD_SUFFIXES, NoRowsError, name_key
from medlt.data.sources.walking import Walked, inside, walk, without_suffix
from medlt.errors import MedltError, listing
from medlt.metrics.identifying import named_like_an_id
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings

_Tables = dict[Path, pd.DataFrame]
_MOST_READ = 2**20  # bytes of a JSON or XML file


def read(root: Path, card: Card | None, settings: DataSettings) -> Draft:
    walked, named = list(walk(root)), label_table.named_columns(card, settings)
    tables, faults = _tables_below(walked, named, settings)
    roles = {path: _roles(table, named, card, settings) for path, table in tables.items()}
    # A broken table counts as labels, so that its fault is reported.
    roles |= {path: {"image", "label"} for path in faults if path.name.lower().endswith(TABLE_SUFFIXES)}
    holders = ([path for path in roles if roles[path] >= each] for each in ({"image", "label"}, {"label"}, {"image"}))
    likeliest = next(filter(None, holders), [])
    needs_table = (card and card.layout == "tables") or label_table.asked_task(card, settings) == "multi-label"
    if needs_table or (roles and (named["label"] or "none").lower() != "none"):
        if not likeliest:
            advice = f" Point --data at the unpacked download. {card.access}" if card else "".join(faults.values())
            raise MedltError(f"{root}: expected a label table, found none at any depth.{advice}")
        return label_table.read(_one_for_each_part(likeliest, root), root, card, settings)

    is_certain = bool(card or named["label"])
    is_split = len({part_named(_part_name(path, root)) for path in likeliest} - {""}) > 1
    hugging_face = [
        path for path in tables if path.stem == "metadata" and "file_name" in tables[path] and "label" in roles[path]
    ]
    try:
        draft = class_folders.read(root, walked, settings, is_certain)
    except class_folders.NotClassFoldersError as error:
        if hugging_face or is_split:
            return label_table.read(_one_for_each_part(hugging_face or likeliest, root), root, card, settings)
        raise MedltError(
            f"{error}{_advice([*likeliest, *faults, *tables, *root.glob('*.npz')], faults, root)}"
        ) from None
    rivals = (
        [] if is_certain else [*(path for path in tables if _may_contradict(tables[path], draft, settings)), *faults]
    )
    if rivals:
        classes = sorted(set(draft.rows["label"]))
        if hugging_face or (is_split and len(classes) == 1):
            return label_table.read(_one_for_each_part(hugging_face or likeliest, root), root, card, settings)
        raise MedltError(
            f"{root}: the folders {listing(classes, 4)} look like classes, but {rivals[0].name} may hold other labels."
            f"{_advice(rivals, faults, root)}\n{class_folders.KEEP_FOLDERS}"
        )
    leave_out_unlabelled(draft, card, settings)
    if not settings.second_table:
        suggest_second_table(draft, tables, settings)
    return draft


def _tables_below(
    walked: Walked, named: dict[str, str | None], settings: DataSettings
) -> tuple[_Tables, dict[Path, str]]:
    """The tables that can be read, and a line on the fault of each other file that may hold labels."""
    images = {name for _, names in walked for name in names if name != without_suffix(name)}
    stems = set(map(without_suffix, images))  # a file that is named like an image is about that image alone
    files = [inside(folder, name) for folder, names in walked for name in names if name.rpartition(".")[0] not in stems]
    tables, faults = {}, {}
    for path in tables_among(files, TABLE_SUFFIXES + UNREAD_SUFFIXES):
        if path.suffix.lower() in (".json", ".xml") and not _mentions(path, images):
            continue
        try:
            tables[path] = label_table.read_label_table(path, named, settings)
        except MedltError as error:
            if not isinstance(error, NoHeaderError | NoRowsError) and path.suffix.lower() != ".txt":
                faults[path] = f"\n{error}"
    return tables, faults


def _mentions(path: Path, images: set[str]) -> bool:
    """Whether an annotation file names several of the images."""
    try:
        with path.open("rb") as file:
            texts = re.findall(r"[^\"'<>/\\]+", file.read(_MOST_READ).decode(errors="replace"))
    except OSError:
        return False
    names = {re.sub(r"^[0-9a-f]{8}-", "", text) for text in texts}.union(texts)  # Label Studio prefixes uploads
    return len(names & images) > 1


def _roles(table: pd.DataFrame, named: dict[str, str | None], card: Card | None, settings: DataSettings) -> set[str]:
    """Which of `image` and `label` the table has."""
    held = {role for role in ("image", "label") if header_score(list(table), {role: named[role]})}
    with suppress(MedltError):  # it lacks the columns that data.finding_columns names
        held |= {"label"} if len(marked_columns(table, card, settings)) > 1 else set()
    return held


def _part_name(table: Path, root: Path) -> str:
    return part_name_in(str(table.relative_to(root).with_suffix("")))


def _one_for_each_part(tables: list[Path], root: Path) -> list[Path]:
    """The only table, or those that are named for train, val and test, in that order."""
    names = {path: name for path in tables if (name := _part_name(path, root))}
    if len(tables) == 1:
        return tables
    if len(set(map(part_named, names.values()))) < 2 or second_versions(names.values(), root):
        raise MedltError(
            f"{root}: expected one label table, or one each named for train, val and test, found "
            f"{listing(path.relative_to(root) for path in tables)}. Move the others elsewhere, or name one, as in: "
            + _inspect_command(tables[0], root)
        )
    return sorted(names, key=lambda path: ("train", "val", "test").index(part_named(names[path])))


def _inspect_command(table: Path, root: Path) -> str:
    return shlex.join(["medlt", "inspect", str(table), *([] if table.parent == root else ["--data", str(root)])])


def _advice(paths: list[Path], faults: dict[Path, str], root: Path) -> str:
    """How to use the first of these files as the labels, or why it cannot be used."""
    if not paths:
        return ""
    return faults.get(paths[0]) or f"\nIf {paths[0].name} holds the labels, run: {_inspect_command(paths[0], root)}"


def _may_contradict(table: pd.DataFrame, draft: Draft, settings: DataSettings) -> bool:
    """Whether the label or, without one, any column of a few values that is no id, sex or such, crosses the folders."""
    folders = draft.rows.set_index("id")["label"]
    found = listing_of(table, draft.rows["id"], settings)

    def agrees(cells: pd.Series) -> bool:
        keys = cells[cells != ""].map(spelling_key)
        if not found.covers:  # it may label studies or patients; a key to the classes repeats no label
            return keys.is_unique or set(keys) <= set(map(spelling_key, folders.unique()))
        if folders.nunique() == 1:
            return keys.nunique() <= 1
        pairs = found.pairs.drop_duplicates("line", keep=False)  # finer labels, such as subtypes, agree too
        return not (pairs["id"].map(folders).groupby(pairs["line"].map(keys)).nunique() > 1).any()

    if labels := [name for name in table if name_key(name) in usual_names("label")]:
        return not any(agrees(table[name]) for name in labels)
    if are_one_hot(marks := table[marked_columns(table)]):
        return not agrees(marks.sum(axis="columns"))
    others = [] if settings.second_table else label_candidates(table)
    others = [name for name in others if not (describes_the_case(name) or named_like_an_id(name))]
    return not all(agrees(table[name]) for name in others if name != reader_column(table))
