"""NIH ChestX-ray14 and CheXpert, whose downloads hold several tables that could pass for the labels."""

import re
from pathlib import Path

import pandas as pd

from medlt.data.sources import label_table
from medlt.data.sources.draft import Draft
from medlt.data.sources.metadata import in_years
from medlt.data.sources.published import Download
from medlt.data.sources.tables import name_key
from medlt.data.sources.walking import without_suffix
from medlt.errors import MedltError, listing
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings

_NIH_COLUMNS = {"patientgender": "sex", "patientsex": "sex", "patientage": "age", "viewposition": "view"}
_CHEXPERT_COLUMNS = {"sex": "sex", "age": "age", "frontallateral": "direction", "appa": "view"}
_OLDEST = 120  # NIH's first table gives some ages of over 400


def read_nih(root: Path, card: Card, settings: DataSettings) -> Draft:
    download = Download(root, card, settings, "Data_Entry_2017.csv, or its _v2020, with the images")
    tables = _named(download, r"(data_entry|sample_labels).*\.(csv|tsv|txt|xlsx)")
    if not tables:
        raise download.lacks("no label table")
    newest = max(tables, key=lambda path: ("v2020" in path.name.lower(), "entry" in path.name.lower()))
    draft = _read([newest], root, card, settings, _NIH_COLUMNS)
    rows = draft.rows
    if "age" in rows:
        rows["age"] = rows["age"].mask(pd.to_numeric(rows["age"].map(in_years), errors="coerce") > _OLDEST, "")
    listed = [name for path in _named(download, r"test_list\.txt") for name in path.read_text("utf-8-sig").split()]
    tested = rows["id"].isin(set(map(without_suffix, listed)))
    if tested.any() and not tested.all():
        rows["given_split"] = tested.map({True: "test", False: "train"})
        draft.reading.split = "NIH's test_list.txt"
    return draft


def read_chexpert(root: Path, card: Card, settings: DataSettings) -> Draft:
    download = Download(root, card, settings, "train.csv and valid.csv (Path,Sex,Age,...) with the images")
    parts = [_named(download, rf"{part}(_labels)?\.(csv|tsv|xlsx)") for part in ("train", "val(id)?", "test")]
    if not any(parts):
        raise download.lacks("no label table")
    if several := next((tables for tables in parts if len({path.name for path in tables}) < len(tables)), None):
        raise MedltError(f"Expected one copy of CheXpert, found {listing(several)}. Point --data at one.")
    # CheXlocalize's val_labels.csv repeats valid.csv.
    chosen = [min(tables, key=lambda path: len(path.name)) for tables in parts if tables]
    return _read(chosen, root, card, settings, _CHEXPERT_COLUMNS)


def _named(download: Download, pattern: str) -> list[Path]:
    found = ((folder, name) for folder, names in download.folders for name in names)
    return [Path(folder, name) for folder, name in found if re.fullmatch(pattern, name, re.IGNORECASE)]


def _read(tables: list[Path], root: Path, card: Card, settings: DataSettings, metadata: dict[str, str]) -> Draft:
    """`metadata` maps each release's headings to one set of column names."""
    if settings.metadata_columns is not None:
        return label_table.read(tables, root, card, settings, is_partial=True)
    draft = label_table.read(tables, root, card, settings.model_copy(update={"metadata_columns": ()}), is_partial=True)
    for heading, values in draft.other_columns.items():
        if name := metadata.get(name_key(heading)):
            draft.rows[name], draft.reading.kept[name] = draft.rows["id"].map(values), heading
    return draft
