"""A table with a row for each image, or one for each part: its file, its label, and perhaps its patient and more."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from medlt.data.manifest import DatasetReading
from medlt.data.sources.cases import mark_cases
from medlt.data.sources.columns import choose_columns, header_score, no_label_column, reader_column, usual_names
from medlt.data.sources.draft import Draft
from medlt.data.sources.groups import add_groups
from medlt.data.sources.labels import leave_out_unlabelled, means_no_label
from medlt.data.sources.locating import Locator, image_ids, refuse_rounded_ids
from medlt.data.sources.marked_columns import (
    OR_FINDINGS,
    are_one_hot,
    are_plainly_findings,
    marked_alike,
    marked_columns,
    marks_in,
    one_finding,
    one_hot_labels,
    read_finding_columns,
    widened,
)
from medlt.data.sources.metadata import add_metadata, named_metadata
from medlt.data.sources.multi_label import check_joined_labels, is_plainly_multi_label, read_findings, unpacked
from medlt.data.sources.other_tables import joined_by_image, joined_by_study, suggest_second_table, tables_beside
from medlt.data.sources.parts import given_splits, part_of
from medlt.data.sources.table_images import image_column, with_folders_opened
from medlt.data.sources.tables import name_key, read_table
from medlt.errors import MedltError, listing
from medlt.recipe.card import Card, Columns, TaskName
from medlt.recipe.data_settings import DataSettings

_TOO_MANY_ALIKE = 10


def named_columns(card: Card | None, settings: DataSettings) -> dict[str, str | None]:
    in_card = (card.columns if card else Columns()).model_dump()
    return {role: getattr(settings, f"{role}_column") or name for role, name in in_card.items()}


def asked_task(card: Card | None, settings: DataSettings) -> TaskName | None:
    """None leaves it to the table."""
    stated = card.task if card and ("task" in card.model_fields_set or card.ordinal or card.layout) else None
    return settings.task or ("multi-label" if settings.finding_columns else stated)


def read_label_table(path: Path, named: dict[str, str | None], settings: DataSettings) -> pd.DataFrame:
    expected = "a header with an image column and a label column"
    return read_table(
        path, settings, is_header=lambda row: header_score(row, named), expected=expected, any_header=True
    )


def read(
    paths: Sequence[Path], root: Path, card: Card | None, settings: DataSettings, is_partial: bool = False
) -> Draft:
    """Several tables are the parts of one dataset, each named for its part.

    `is_partial` is for a download that comes in pieces: rows whose image is not there are left out.
    """
    parts = [_read_part(path, root, card, settings, len(paths) > 1) for path in paths]
    is_found = [part.rows["_exists"].any() for part, _ in parts]
    if not (any if is_partial else all)(is_found):
        lacking = parts[is_found.index(False)][0]
        raise MedltError(
            f"Looked in {root} for the images of {lacking.origin}, such as '{lacking.rows['id'].iloc[0]}', and found "
            "none. Point --data at their folder, or name their column with the setting data.image_column."
        )
    draft, rest = _together(parts, root)
    reading, group = draft.reading, named_columns(card, settings)["group"]
    readers = _readers(draft, rest, card)
    rest = rest.drop(columns=_read_labels(draft, rest, readers, card, settings))
    if settings.second_table and not reading.second_table:
        rest = joined_by_image(draft, rest, settings)
    mark_cases(draft, rest, settings)
    add_groups(draft, rest, group)
    add_metadata(draft, rest, named_metadata(card, settings))
    if not (reading.group or group or settings.group_pattern):
        suggest_second_table(draft, tables_beside(draft, root, settings), settings)

    if readers is not None:  # a reader who drew several boxes still has one vote
        draft.rows = draft.rows[~draft.rows[["id", "label"]].assign(reader=readers).duplicated()]
    if is_partial:
        advice = "Unpack the rest of the download to use them."
        draft.leave_out(~draft.rows["_exists"], "images_not_downloaded", "rows have no image here", advice)
    draft.rows = draft.rows.drop(columns=["_part", "_exists"])
    leave_out_unlabelled(draft, card, settings)
    if draft.task == "single-label" and not card:  # a card refuses every label that it does not list
        check_joined_labels(draft, is_asked=bool(settings.task))
    _check_splits(draft)
    return draft


def add_second_table(draft: Draft, settings: DataSettings) -> None:
    """For a layout that has no label table: groups and metadata from the table that `data.second_table` names."""
    rest = joined_by_image(draft, draft.rows[[]], settings)
    mark_cases(draft, rest, settings)
    add_groups(draft, rest, settings.group_column)
    add_metadata(draft, rest, settings.metadata_columns)


def _read_part(
    path: Path, root: Path, card: Card | None, settings: DataSettings, is_one_of_several: bool
) -> tuple[Draft, pd.DataFrame]:
    """The table's images, labels and splits, and its other columns."""
    named, locator = named_columns(card, settings), Locator(root, path, is_one_of_several)
    draft = Draft(pd.DataFrame(), path, DatasetReading(tables=(path,)))
    table = read_label_table(path, named, settings)
    if settings.second_table and not header_score(list(table), {"image": named["image"]}):
        table = joined_by_study(draft, table, settings)
    image, long = image_column(table, named["image"], locator, draft, settings), table
    if asked_task(card, settings) != "single-label":
        table = widened(table, image, named["label"], path)
    in_columns = settings.finding_columns or table is not long
    named |= {"image": image, "group": "none"} | ({"label": "none"} if in_columns else {})
    columns = choose_columns(_without_reader(table, card), named, path)

    if not table[image].all():
        lines = listing(table.index[table[image] == ""])
        raise MedltError(f"{path}: expected an image on every row, found none on line {lines}.")
    refuse_rounded_ids(table[image], path)
    part = part_of(str(path.relative_to(root)) if is_one_of_several else path.name)
    rows = pd.DataFrame({"_part": part, "given_split": part if is_one_of_several else ""}, table.index)
    rows["label"] = unpacked(table[columns["label"]]) if "label" in columns else ""
    if "split" in columns and settings.use_given_split:
        rows["given_split"] = given_splits(table[columns["split"]], path).where(
            table[columns["split"]] != "", rows["given_split"]
        )
        rows["_part"] = part if is_one_of_several else rows["given_split"]
    rows = rows.assign(**locator.locate(table[image], rows["_part"]))
    draft.reading.take(columns)
    rest = table.drop(columns=list(columns.values()))
    subfolders = settings.subfolders
    if name_key(settings.case_column or "") == name_key(image):  # each row names a case's folder
        rest, subfolders = rest.assign(**{image: rows["id"]}), "images"
    draft.rows, rest = with_folders_opened(rows, rest, image, subfolders, path)
    return draft, rest


def _together(parts: list[tuple[Draft, pd.DataFrame]], root: Path) -> tuple[Draft, pd.DataFrame]:
    """One draft and one table of other columns. The parts may write a heading differently."""
    labels = {part.origin: part.reading.columns.get("label", "no such column") for part, _ in parts}
    if len(set(map(name_key, labels.values()))) > 1:
        found = listing(f"'{label}' in {path.name}" for path, label in labels.items())
        raise MedltError(f"{root}: expected the same label column in every part, found {found}. Name them alike.")
    draft, first = parts[0]
    draft.rows = pd.concat(part.rows for part, _ in parts).fillna("")
    draft.rows["id"] = image_ids(draft.rows, root)
    headings = {name_key(name): name for name in first}
    for part, rest in parts[1:]:
        rest.columns = [headings.setdefault(name_key(name), name) for name in rest]
        draft.notices += part.notices
    if len(parts) > 1:
        draft.origin, draft.reading.tables = root, tuple(labels)
        draft.reading.split = draft.reading.split or f"the tables {listing(repr(path.name) for path in labels)}"
    return draft, pd.concat(rest for _, rest in parts).fillna("")


def _without_reader(table: pd.DataFrame, card: Card | None) -> pd.DataFrame:
    """Without the card's `reader` column, whose answers are compared with the model's and never learned."""
    return table[[name for name in table if not (card and card.reader and name_key(name) == name_key(card.reader))]]


def _readers(draft: Draft, rest: pd.DataFrame, card: Card | None) -> pd.Series | None:
    """Whose answer each row is, in a table with a row for each reader."""
    column = reader_column(_without_reader(rest, card))
    if column is None or not draft.rows["id"].duplicated().any():
        return None
    draft.repeats_images = True
    return rest[column]


def _read_labels(
    draft: Draft, rest: pd.DataFrame, readers: pd.Series | None, card: Card | None, settings: DataSettings
) -> list[str]:
    """Settle the task and each row's label. The columns of `rest` that gave the labels are returned."""
    reading, task = draft.reading, asked_task(card, settings)
    rest = _without_reader(rest, card).drop(columns=[] if readers is None else [readers.name])
    is_plain = bool(reading.label) and task != "single-label" and is_plainly_multi_label(draft, readers, card, settings)
    # Asked for findings, a label column that holds one class for each image is only a summary of their columns.
    may_be_summary = task == "multi-label" and not is_plain and not named_columns(card, settings)["label"]
    is_open = not reading.label or (may_be_summary and not draft.rows["id"].duplicated().any())
    marked = marked_columns(rest, card, settings) if is_open else []
    if reading.label and len(marked) < 2:
        if is_plain or task == "multi-label":
            draft.task = "multi-label"
            read_findings(draft, readers, card, settings)
        elif not card and name_key(reading.columns["label"]) not in usual_names("label"):
            draft.rows["label"] = one_finding(draft.rows["label"], rest, settings)
        return []
    if marked and (task == "multi-label" or (task is None and are_plainly_findings(rest, marked))):
        is_chosen = card or settings.finding_columns
        marked = marked if is_chosen else marked_alike(draft, rest[marked])
        unlabelled = [] if is_chosen else list(filter(means_no_label, marked))  # as labelling tools add one
        draft.task = "multi-label"
        reading.columns.pop("label", None)
        read_finding_columns(draft, rest[marked].drop(columns=unlabelled), settings)
        draft.rows["label"] = draft.rows["label"].mask(marks_in(rest[unlabelled]).eq("1").any(axis="columns"))
    elif are_one_hot(rest[marked]):
        draft.rows["label"] = one_hot_labels(rest[marked], draft.origin, OR_FINDINGS)
        reading.label = f"the columns {listing(sorted(marked))}"
    else:
        raise no_label_column(rest, marked, reading.columns["image"], draft.origin)
    return marked


def _check_splits(draft: Draft) -> None:
    rows = draft.rows
    is_tested = rows["given_split"] == "test"
    are_alike = is_tested.sum() >= _TOO_MANY_ALIKE and rows["label"][is_tested].nunique() == 1 < rows["label"].nunique()
    if are_alike and len(draft.reading.tables) > 1:
        advice = "A contest's test table often holds such a stand-in. If they are real, score them with medlt evaluate."
        draft.leave_out(is_tested, "test_labels_alike", "test images all have the same label", advice)
    elif rows["given_split"].any() and (empty := rows["given_split"] == "").any():
        draft.warn(
            "some_splits_missing",
            f"{empty.sum():,} rows name no split. Each follows its group, or else counts as training.",
            "Fill in the column, or remove the rows that are not meant to be used.",
            tuple(rows["id"][empty]),
        )
    if len(draft.reading.tables) > 1 and draft.rows["given_split"].nunique() == 1:  # the other parts were left out
        draft.rows["given_split"] = ""
