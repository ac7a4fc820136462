"""APTOS 2019, as Kaggle lays it out and as the resized copy with a folder for each grade does."""

import re
from pathlib import Path

from medlt.data.sources import label_table
from medlt.data.sources.draft import Draft
from medlt.data.sources.published import Download
from medlt.data.sources.tables import has_columns
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings

_EXPECTED = "train.csv (id_code,diagnosis) with train_images/<id>.png or colored_images/<grade>/<id>.png"
_LABEL_TABLES = re.compile(r"(train|val|valid|test)(_\d+)?(\.\w+)?", re.IGNORECASE)  # some copies cut it in three


def read(root: Path, card: Card, settings: DataSettings) -> Draft:
    download = Download(root, card, settings, _EXPECTED)
    tables = download.tables(has_columns("id_code", "diagnosis"), usual_name=r"^train\.")
    own = [path for path in tables if len(tables) == 1 or _LABEL_TABLES.fullmatch(path.name)]
    own = [path for path in own if tables[path]["diagnosis"].nunique() > 1]  # Kaggle's sample gives every image 0
    if not own:
        raise download.lacks("no table with real labels named train.csv")
    draft = label_table.read(own, root, card, settings)
    if others := tuple(str(path) for path in tables if path not in own):
        message = f"Other tables of grades ({len(others)}) are not used: they may hold a model's predictions."
        draft.note("not_labels", message, "If one holds real labels, add its rows to train.csv.", others)
    draft.reading.group_advice = ["APTOS 2019 was published without patient ids, so validate on data from elsewhere."]
    return draft
