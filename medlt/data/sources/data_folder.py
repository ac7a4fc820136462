"""A folder given as the dataset: a folder for each class, or images with a label table for each part."""

import shlex
from contextlib import suppress
from pathlib import Path

from medlt.data.sources import class_folders, label_table
from medlt.data.sources.columns import choose_columns, usual_names
from medlt.data.sources.draft import Draft
from medlt.data.sources.headers import NoHeaderError
from medlt.data.sources.labels import spelling_key
from medlt.data.sources.marked_columns import are_one_hot, are_plainly_findings, marked_columns
from medlt.data.sources.other_tables import Listing, listings, suggest_second_table, tables_among
from medlt.data.sources.parts import part_of
from medlt.data.sources.tables import name_key
from medlt.data.sources.walking import inside, walk
from medlt.errors import MedltError, listing
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings, as_flag

_KEEP_FOLDERS = "If the folders are the classes, add --set data.label_column=none"


def read(root: Path, card: Card | None, settings: DataSettings) -> Draft:
    folders = list(walk(root))
    tables = tables_among(inside(folder, name) for folder, names in folders for name in names if "." in name)
    label = label_table.named_columns(card, settings)["label"]
    needs_table = (card and card.layout == "tables") or label_table.asked_task(card, settings) == "multi-label"
    if needs_table or (tables and label and label.lower() != "none"):
        return label_table.read(_label_tables(tables, root, card, settings), root, card, settings)
    try:
        draft = class_folders.read(root, folders, settings, is_certain=bool(card or label))
    except class_folders.NotClassFoldersError as error:
        found = _with_images(tables, card, settings)
        if parts := _parts(found, root):
            return label_table.read(parts, root, card, settings)
        likely = [*sorted(found, key=lambda path: not found[path]), *(t for t in tables if t.suffix.lower() != ".txt")]
        if not likely:
            raise
        raise MedltError(f"{error}\nIf {likely[0].name} holds the labels, run: {_command(likely[0], root)}") from None

    if not (card or label):
        if draft.rows["label"].nunique() == 1 and (parts := _parts(_with_images(tables, card, settings), root)):
            return label_table.read(parts, root, card, settings)
        for other in listings(tables, draft.rows["id"], settings):
            _check_against(other, draft, bool(_parts(dict.fromkeys(tables, True), root)), settings)
    if not settings.second_table:
        suggest_second_table(draft, tables, settings)
    return draft


def _label_tables(tables: list[Path], root: Path, card: Card | None, settings: DataSettings) -> list[Path]:
    found = _with_images(tables, card, settings)
    labelled = [path for path, has_labels in found.items() if has_labels] or list(found)
    if chosen := _parts(found, root) or (labelled if len(labelled) == 1 else []):
        return chosen
    if not labelled:
        access = f" Point --data at the unpacked download. {card.access}" if card else ""
        raise MedltError(f"{root}: expected a label table with an image column, found none at any depth.{access}")
    raise MedltError(
        f"{root}: expected one label table, or one each named for train, val and test, found "
        f"{listing(path.name for path in labelled)}. Name one, as in: {_command(labelled[0], root)}"
    )


def _with_images(tables: list[Path], card: Card | None, settings: DataSettings) -> dict[Path, bool]:
    """The tables that have an image column, and whether each has labels. One that cannot be read may well have both."""
    named, found = label_table.named_columns(card, settings), {}
    for path in tables:
        try:
            table = label_table.read_label_table(path, named, settings)
        except MedltError as error:
            if not isinstance(error, NoHeaderError) and path.suffix.lower() != ".txt":
                found[path] = True
            continue
        with suppress(MedltError):
            if choose_columns(table, {"image": named["image"]}, path):
                found[path] = not named["label"]  # if the label is ambiguous, reading the table will say so
                has_column = choose_columns(table, {"label": named["label"]}, path)
                found[path] = bool(has_column) or len(marked_columns(table, card, settings)) > 1
    return found


def _parts(found: dict[Path, bool], root: Path) -> list[Path]:
    """The tables that are named for parts, if they make up a split. A part without labels, as in contests, is none."""
    parts = {path: part for path in found if (part := part_of(str(path.relative_to(root))))}
    if any(found.values()):
        parts = {path: part for path, part in parts.items() if found[path]}
    in_order = sorted(parts, key=lambda path: ("train", "val", "test").index(parts[path]))
    return in_order if len(set(parts.values())) > 1 else []


def _check_against(other: Listing, draft: Draft, has_parts: bool, settings: DataSettings) -> None:
    """A table that lists the images must not contradict the folders. It may be finer, as subtypes of a class are."""
    table, root = other.table.drop(columns=other.image_column), draft.origin
    unique = other._replace(pairs=other.pairs[~other.pairs.duplicated("line", keep=False)])
    cells = unique.values(list(table))
    folders = cells.index.map(draft.rows.set_index("id")["label"])

    def follows_folders(column: str) -> bool:
        stated = (cells[column] != "").to_numpy()
        keys = cells[column][stated].map(spelling_key).to_numpy()
        if draft.rows["label"].nunique() == 1:  # a lone folder is no class of which the labels are kinds
            return len(set(keys)) <= 1
        return not (folders[stated].to_series().groupby(keys).nunique() > 1).any()

    marked = marked_columns(table)
    try:
        labels = list(choose_columns(table, {"label": None}, other.path).values())
    except MedltError:  # several usual names
        labels = [column for column in table if name_key(column) in usual_names("label")]
    if not labels and (are_one_hot(table[marked]) or are_plainly_findings(table, marked)):
        cells["one of the columns of 0 and 1"] = cells[marked].agg("".join, axis="columns")
        labels = ["one of the columns of 0 and 1"]
    others = [column for column in table if 1 < table[column].nunique() <= len(table) / 2]
    others = [column for column in others if name_key(column) not in usual_names("group")]
    if labels and not any(map(follows_folders, labels)):
        is_part = has_parts and labels[0] in table and part_of(str(other.path.relative_to(root)))
        way = f"add {as_flag('label_column', labels[0])}" if is_part else f"run: {_command(other.path, root)}"
        raise MedltError(
            f"{root}: the folders {listing(sorted(set(folders)), 4)} look like classes, but {other.path.name} lists "
            f"these images with other labels, under '{labels[0]}'.\nTo use the table's labels, {way}\n{_KEEP_FOLDERS}"
        )
    if not (labels or settings.second_table) and others and not any(map(follows_folders, others)):
        draft.warn(
            "unused_table",
            f"The folders are taken as the classes. {other.path.name} lists these images too, and is not used.",
            f"If it holds the labels, name it in place of the folder. {_KEEP_FOLDERS}",
        )


def _command(table: Path, root: Path) -> str:
    return shlex.join(["medlt", "inspect", str(table), *([] if table.parent == root else ["--data", str(root)])])
