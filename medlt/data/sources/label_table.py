"""A table with a row for each image, or one for each part: its file, its label, and perhaps its patient and more."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from medlt.data.manifest import DatasetReading
from medlt.data.sources.columns import choose_columns, group_noun, header_score, no_label_column
from medlt.data.sources.draft import Draft
from medlt.data.sources.locating import image_ids, locate_images, refuse_rounded_ids
from medlt.data.sources.marked_columns import (
    are_one_hot,
    are_plainly_findings,
    marked_columns,
    one_hot_labels,
    read_finding_columns,
    widened,
)
from medlt.data.sources.metadata import add_metadata, named_metadata
from medlt.data.sources.multi_label import is_plainly_multi_label, read_findings, settle_joined_labels
from medlt.data.sources.other_tables import joined_with_second_table, suggest_second_table, tables_beside
from medlt.data.sources.parts import given_splits, part_of
from medlt.data.sources.tables import name_key, read_table
from medlt.errors import MedltError, listing
from medlt.recipe.card import Card, Columns, TaskName
from medlt.recipe.data_settings import DataSettings

_TOO_MANY_ALIKE = 10
_EXPECTED = (
    "a header with an image column and a label column. "
    "Name them with the settings data.image_column and data.label_column, each after --set"
)


def named_columns(card: Card | None, settings: DataSettings) -> dict[str, str | None]:
    in_card = (card.columns if card else Columns()).model_dump()
    return {role: getattr(settings, f"{role}_column") or name for role, name in in_card.items()}


def asked_task(card: Card | None, settings: DataSettings) -> TaskName | None:
    """None leaves it to the table."""
    stated = card.task if card and ("task" in card.model_fields_set or card.ordinal or card.layout) else None
    return settings.task or ("multi-label" if settings.finding_columns else stated)


def read_label_table(path: Path, named: dict[str, str | None], settings: DataSettings) -> pd.DataFrame:
    return read_table(path, settings, is_header=lambda cells: header_score(cells, named), expected=_EXPECTED)


def read(paths: Sequence[Path], root: Path, card: Card | None, settings: DataSettings) -> Draft:
    """Several tables are the parts of one dataset, each named for its part."""
    named = named_columns(card, settings)
    parts = [_read_part(path, root, named, card, settings, len(paths) > 1) for path in paths]
    labels = {
        path: reading.columns.get("label", "no such column") for path, (*_, reading) in zip(paths, parts, strict=True)
    }
    if len(set(map(name_key, labels.values()))) > 1:
        found = listing(f"'{label}' in {path.name}" for path, label in labels.items())
        raise MedltError(f"{root}: expected the same label column in every part, found {found}. Name them alike.")
    reading = parts[0][2]
    reading.tables = tuple(paths)
    draft = Draft(pd.concat(rows for rows, _, _ in parts), paths[0] if len(paths) == 1 else root, reading)
    draft.rows["id"] = image_ids(draft.rows, root)
    draft.rows = draft.rows.drop(columns="part").fillna("")
    if len(paths) > 1:
        reading.split = reading.split or f"the tables {listing(repr(path.name) for path in paths)}"

    headings: dict[str, str] = {}  # the parts may write a heading differently
    for _, rest, _ in parts[1:]:
        headings = {name_key(name): name for name in parts[0][1]} | headings
        rest.columns = [headings.setdefault(name_key(name), name) for name in rest]
    rest = pd.concat(rest for _, rest, _ in parts).fillna("")
    rest = rest.drop(columns=_read_labels(draft, rest, card, settings))
    beside = tables_beside(paths, root)
    rest = joined_with_second_table(draft, rest, named["group"], beside, settings)
    _add_groups(draft, rest, named["group"])
    add_metadata(draft, rest, _group_columns(reading), named_metadata(card, settings), draft.origin)
    if not reading.group and not named["group"] and not settings.group_pattern:
        suggest_second_table(draft, beside, settings)

    _keep_labelled(draft, settings)
    if draft.task == "single-label":
        settle_joined_labels(draft, card, settings)
    _check_splits(draft)
    return draft


def add_second_table(draft: Draft, settings: DataSettings) -> None:
    """For a layout that has no label table: groups and metadata from the table that `data.second_table` names."""
    rest = joined_with_second_table(draft, draft.rows[[]], settings.group_column, [], settings)
    _add_groups(draft, rest, settings.group_column)
    add_metadata(draft, rest, _group_columns(draft.reading), settings.metadata_columns, draft.origin)


def _read_part(
    path: Path,
    root: Path,
    named: dict[str, str | None],
    card: Card | None,
    settings: DataSettings,
    is_one_of_several: bool,
) -> tuple[pd.DataFrame, pd.DataFrame, DatasetReading]:
    """The table's images and splits; its other columns; and what was taken."""
    table = read_label_table(path, named, settings)
    if not (image := choose_columns(table, {"image": named["image"]}, path).get("image")):
        raise MedltError(f"{path}: found the columns {listing(map(repr, table), 30)}. Expected {_EXPECTED}.")
    if not named["label"] and asked_task(card, settings) != "single-label":
        table = widened(table, image)
    named = named | {"image": image, "group": "none"} | ({"label": "none"} if settings.finding_columns else {})
    columns = choose_columns(_without_reader(table, card), named, path)

    rows = pd.DataFrame({"id": table[columns["image"]]})
    if not rows["id"].all():
        lines = listing(rows.index[rows["id"] == ""])
        raise MedltError(f"{path}: expected an image on every row, found none on line {lines}.")
    refuse_rounded_ids(rows["id"], path)
    rows["label"] = table[columns["label"]] if "label" in columns else ""
    rows["part"] = part_of(str(path.relative_to(root)) if is_one_of_several else path.name)
    rows["given_split"] = rows["part"] if is_one_of_several else ""
    if "split" in columns and settings.use_given_split:
        rows["given_split"] = given_splits(table[columns["split"]], path)
        rows["part"] = rows["part"] if is_one_of_several else rows["given_split"]
    rows["id"], rows["source"] = locate_images(rows, root, path, is_one_of_several)

    words = {role: f"the column '{column}'" for role, column in columns.items()}
    reading = DatasetReading(words["image"], words.get("label", ""), split=words.get("split", ""), columns=columns)
    return rows, table.drop(columns=list(columns.values())), reading


def _without_reader(table: pd.DataFrame, card: Card | None) -> pd.DataFrame:
    return table[[name for name in table if not (card and card.reader and name_key(name) == name_key(card.reader))]]


def _read_labels(draft: Draft, rest: pd.DataFrame, card: Card | None, settings: DataSettings) -> list[str]:
    """Settle the task and each row's label. The columns of `rest` that gave the labels are returned."""
    reading, task, rest = draft.reading, asked_task(card, settings), _without_reader(rest, card)
    is_plain = bool(reading.label) and task != "single-label" and is_plainly_multi_label(draft, card, settings)
    # Asked for findings, a label column that holds one class for each image is only a summary of their columns.
    may_be_summary = task == "multi-label" and not is_plain and not named_columns(card, settings)["label"]
    is_open = not reading.label or (may_be_summary and not draft.rows["id"].duplicated().any())
    marked = marked_columns(rest, card, settings) if is_open else []
    if reading.label and len(marked) < 2:
        if is_plain or task == "multi-label":
            draft.task = "multi-label"
            read_findings(draft, card, settings)
        return []
    if marked and (task == "multi-label" or (task is None and are_plainly_findings(rest, marked))):
        draft.task = "multi-label"
        reading.columns.pop("label", None)
        read_finding_columns(draft, rest[marked], settings)
    elif are_one_hot(rest[marked]):
        try:
            draft.rows["label"] = one_hot_labels(rest[marked], draft.origin)
        except MedltError as error:
            raise MedltError(
                f"{error}\nIf an image can have several of these, or none, add --task multi-label"
            ) from None
        reading.label = f"the columns {listing(sorted(marked))}"
    else:
        raise no_label_column(rest, marked, reading.columns["image"], draft.origin)
    return marked


def _add_groups(draft: Draft, rest: pd.DataFrame, named: str | None) -> None:
    reading = draft.reading
    if column := choose_columns(rest, {"group": named}, draft.origin).get("group"):
        refuse_rounded_ids(rest[column], draft.origin)
        draft.rows["group"], draft.group_noun = rest[column], group_noun(column)
        reading.columns["group"], reading.group = column, f"the column '{column}'"


def _group_columns(reading: DatasetReading) -> list[str]:
    return [reading.columns["group"]] if "group" in reading.columns else []


def _keep_labelled(draft: Draft, settings: DataSettings) -> None:
    rows = draft.rows
    empty = rows["label"].isna() if draft.task == "multi-label" else rows["label"] == ""
    if empty.any() and (settings.unlabelled == "refuse" or empty.all()):
        advice = "" if empty.all() else " To leave such rows out, add --set data.unlabelled=skip"
        if draft.task == "multi-label" and settings.unmentioned != "negative":
            advice += "\nIf an empty cell means that there is no finding, add --set data.unmentioned=negative"
        raise MedltError(
            f"{draft.origin}: expected a label on every row, found none on line {listing(rows.index[empty])}, which "
            f"starts with '{rows['id'][empty].iloc[0]}'.{advice}"
        )
    draft.leave_out(empty, "unlabelled", "rows have no label")


def _check_splits(draft: Draft) -> None:
    rows = draft.rows
    tested = rows["label"][rows["given_split"] == "test"]
    if len(tested) >= _TOO_MANY_ALIKE and tested.nunique() == 1 < rows["label"].nunique():
        draft.warn(
            "test_labels_alike",
            f"All {len(tested):,} test images have one label. A contest's test table often holds such a stand-in.",
            "If these are no real labels, remove their rows or their table.",
        )
    if rows["given_split"].any() and (empty := rows["given_split"] == "").any():
        draft.warn(
            "some_splits_missing",
            f"{empty.sum():,} rows name no split. Each follows its group, or else counts as training.",
            "Fill in the column, or remove the rows that are not meant to be used.",
            tuple(rows["id"][empty]),
        )
