"""APTOS 2019, as Kaggle lays it out and as the resized copy with a folder for each grade does."""

import re
from pathlib import Path

import pandas as pd

from medlt.data.manifest import DatasetReading
from medlt.data.sources.draft import Draft
from medlt.data.sources.labels import match_labels
from medlt.data.sources.parts import SPLIT_NAMES
from medlt.data.sources.published import Download, require_ids
from medlt.data.sources.tables import has_columns, whole_number
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings
from medlt.run.notices import Notice

_EXPECTED = "train.csv (id_code,diagnosis) with train_images/<id>.png or colored_images/<grade>/<id>.png"
_ID_LENGTH = 12
# Some copies cut train.csv in three.
_LABEL_TABLES = re.compile(r"(train|val|valid|test)(_\d+)?(\.\w+)?", re.IGNORECASE)


def read(root: Path, card: Card, settings: DataSettings) -> Draft:
    download = Download(root, card, settings, _EXPECTED)
    notices, parts = [], []
    tables = download.tables(has_columns("id_code", "diagnosis"), usual_name=r"^train\.")
    if len(tables) > 1 and (others := [path for path in tables if not _LABEL_TABLES.fullmatch(path.name)]):
        message = f"Other tables of grades ({len(others)}) are not used: they may hold a model's predictions."
        advice = "If one holds real labels, add its rows to train.csv."
        notices.append(
            Notice(kind="not_labels", level="note", message=message, advice=advice, examples=tuple(map(str, others)))
        )
        tables = {path: table for path, table in tables.items() if path not in others}
    for path, table in tables.items():
        labels = match_labels(table["diagnosis"], card, path)
        if labels.nunique() == 1 and not path.name.lower().startswith("train"):  # Kaggle's sample, renamed
            message = (
                f"A table that gives all its {len(table):,} images one grade is taken for a submission, not labels."
            )
            notices.append(Notice(kind="not_labels", level="note", message=message, examples=(str(path),)))
        else:
            ids, named = require_ids(table["idcode"], path).map(_full_id), _LABEL_TABLES.fullmatch(path.name)
            part = SPLIT_NAMES[named[1].lower()] if named else "train"
            parts.append(pd.DataFrame({"id": ids, "label": labels, "given_split": part}))
    if not parts:
        raise download.lacks("no table with real labels named train.csv")
    rows = pd.concat(parts)
    if rows["given_split"].nunique() == 1:
        rows["given_split"] = ""
    rows["source"] = download.sources(rows["id"], download.pictures(_full_id), notices)
    reading = DatasetReading("the column 'id_code'", "the column 'diagnosis'", split="the tables' names")
    reading.group_advice.append("APTOS 2019 was published without patient ids, so validate on data from elsewhere.")
    return Draft(rows, root, reading, notices=notices)


def _full_id(text: str) -> str:
    """An id of digits alone, with the leading zeros that a spreadsheet took."""
    return number.zfill(_ID_LENGTH) if (number := whole_number(text)).isdecimal() else text.lower()
