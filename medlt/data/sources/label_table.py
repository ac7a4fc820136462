"""A table with a row for each image: its file, its label, and perhaps its patient, split and metadata."""

import re
from pathlib import Path

import pandas as pd

from medlt.data.sources.assembly import SPLIT_NAMES, Draft, metadata_name
from medlt.data.sources.class_folders import shortest_ids
from medlt.data.sources.columns import choose_columns, group_noun, header_score, named_column, usual_names
from medlt.data.sources.labels import one_hot_labels
from medlt.data.sources.locating import Locator, refuse_rounded_ids
from medlt.data.sources.tables import name_key, read_table, whole_number
from medlt.errors import MedltError, listing
from medlt.recipe.card import Card, Columns
from medlt.recipe.data_settings import DataSettings
from medlt.run.findings import Finding, FlowStep

_EXPECTED = (
    "a header with an image column and a label column. "
    "Name them with --set data.image_column=NAME --set data.label_column=NAME"
)


def read(path: Path, root: Path, card: Card | None, settings: DataSettings) -> Draft:
    in_card = (card.columns if card else Columns()).model_dump()
    named = {role: getattr(settings, f"{role}_column") or name for role, name in in_card.items()}
    table = read_table(path, settings, is_header=lambda cells: header_score(cells, named), expected=_EXPECTED)
    columns = choose_columns(table, named, path)
    one_hot = [] if "label" in columns else _one_hot_columns(table.drop(columns=list(columns.values())))
    if "image" not in columns or not ("label" in columns or one_hot):
        raise MedltError(f"{path}: found the columns {listing(map(repr, table), 30)}. Expected {_EXPECTED}.")

    rows = pd.DataFrame({"id": table[columns["image"]]})
    refuse_rounded_ids(rows["id"], path)
    rows["label"] = one_hot_labels(table[one_hot], path) if one_hot else table[columns["label"]]
    if "group" in columns:
        rows["group"] = table[columns["group"]]
        refuse_rounded_ids(rows["group"], path)
    if "split" in columns and settings.use_given_split:
        rows["given_split"] = given_splits(table[columns["split"]], path)
    for column in metadata_columns(table, [*columns.values(), *one_hot], card, settings, path):
        name = metadata_name(column)
        while name in rows:
            name += "_2"
        rows[name] = table[column]

    used = {role: f"'{column}'" for role, column in columns.items()} | ({"label": listing(one_hot)} if one_hot else {})
    message = f"Columns used: {'; '.join(f'{column} as the {role}' for role, column in used.items())}."
    draft = Draft(
        rows, path, group_noun(columns.get("group")), [Finding(kind="columns", level="note", message=message)]
    )
    _keep_labelled(draft, settings)
    _note_missing_splits(draft)
    _add_sources(draft, root)
    return draft


def _one_hot_columns(table: pd.DataFrame) -> list[str]:
    """The columns of noughts and ones, if most rows have exactly one 1 among them."""
    columns = [name for name in table if {whole_number(text) for text in set(table[name])} <= {"0", "1"}]
    ones = (table[columns].map(whole_number) == "1").sum(axis="columns")
    return columns if len(columns) > 1 and (ones == 1).mean() > 0.9 else []


def given_splits(cells: pd.Series, path: Path) -> pd.Series:
    splits = cells.map({text: SPLIT_NAMES.get(name_key(text)) if text else "" for text in set(cells)})
    if splits.isna().any():
        line = splits.isna().idxmax()
        raise MedltError(
            f"{path}, line {line}: expected train, val, test or nothing under '{cells.name}', found '{cells[line]}'. "
            "If that column is no split, add --set data.split_column=none."
        )
    return splits


def metadata_columns(
    table: pd.DataFrame, used: list[str], card: Card | None, settings: DataSettings, path: Path
) -> list[str]:
    if settings.metadata_columns is not None:
        return [named_column(name, list(table), "data.metadata_columns", path) for name in settings.metadata_columns]
    if card and card.metadata:
        return [named_column(name, list(table), "the card's metadata", path) for name in card.metadata]
    # Metadata reaches reports, so identifiers stay out unless they are asked for.
    identifiers = usual_names("image") | usual_names("group") | {"name", "patientname", "dob", "dateofbirth"}
    return [
        column
        for column in table
        if column not in used
        and name_key(column) not in identifiers
        and not re.fullmatch(r"column \d+|Unnamed: \d+", column)
    ]


def _keep_labelled(draft: Draft, settings: DataSettings) -> None:
    rows = draft.rows
    if not rows["id"].all():
        lines = rows.index[rows["id"] == ""]
        raise MedltError(f"{draft.origin}: expected an image on every row, found none on line {listing(lines)}.")
    empty = rows["label"] == ""
    if not empty.any():
        return
    if settings.unlabelled == "refuse" or empty.all():
        raise MedltError(
            f"{draft.origin}: expected a label on every row, found none on line {listing(rows.index[empty])}, which "
            f"starts with '{rows['id'][empty].iloc[0]}'. To leave such rows out, add --set data.unlabelled=skip."
        )
    message = f"{empty.sum():,} rows have no label and are not used."
    draft.findings.append(Finding(kind="unlabelled", level="note", message=message, examples=tuple(rows["id"][empty])))
    draft.flow.append(FlowStep(step="Rows in the label table", images=len(rows)))
    draft.rows = rows[~empty].copy()


def _note_missing_splits(draft: Draft) -> None:
    rows = draft.rows
    if "given_split" in rows and rows["given_split"].any() and (empty := rows["given_split"] == "").any():
        draft.findings.append(
            Finding(
                kind="some_splits_missing",
                level="warning",
                message=f"{empty.sum():,} rows name no split. Each follows its group, or else counts as training.",
                advice="Fill in the column, or remove the rows that are not meant to be used.",
                examples=tuple(rows["id"][empty]),
            )
        )


def _add_sources(draft: Draft, root: Path) -> None:
    rows, locator = draft.rows, Locator(root, draft.origin)
    names, sources = zip(*(locator.locate(text, line) for line, text in rows["id"].items()), strict=True)
    if locator.missing == len(rows):
        raise MedltError(
            f"Looked in {root} for the images of {draft.origin}, such as '{rows['id'].iloc[0]}', and found none. "
            "Point --data at their folder, or name their column with --set data.image_column=NAME."
        )
    first_name: dict[object, str] = {}  # one file may be written in two ways
    rows["id"] = [first_name.setdefault(source, name) for name, source in zip(names, sources, strict=True)]
    rows["source"] = list(sources)
    files = rows.drop_duplicates("source")
    shared = rows["id"].isin(files["id"][files["id"].duplicated()])  # and one name may reach two files
    rows["id"] = shortest_ids(rows["id"].where(~shared, rows["source"].map(lambda source: source.paths[0])))
