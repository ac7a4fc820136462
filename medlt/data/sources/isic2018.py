"""ISIC 2018 Task 3 (HAM10000), as the challenge, Kaggle and the Harvard Dataverse lay it out."""

import re
from pathlib import Path

import pandas as pd

from medlt.data.manifest import DatasetReading
from medlt.data.sources.draft import Draft
from medlt.data.sources.labels import match_labels
from medlt.data.sources.marked_columns import one_hot_labels
from medlt.data.sources.published import Download, require_ids
from medlt.data.sources.tables import name_key
from medlt.errors import MedltError, listing
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings
from medlt.run.notices import FlowStep, Notice

_EXPECTED = (
    "ISIC_*.jpg images with ISIC2018_Task3_Training_GroundTruth.csv (image,MEL,NV,...) "
    "or HAM10000_metadata.csv (lesion_id,image_id,dx,...)"
)
_LESION_ADVICE = (
    "Put ISIC2018_Task3_Training_LesionGroupings.csv, from the challenge, or HAM10000_metadata.csv, from Kaggle or "
    "the Harvard Dataverse, anywhere in the folder that --data names."
)
_RENAMED = {
    "image": "id",
    "imageid": "id",
    "dx": "label",
    "lesionid": "group",
    "localization": "site",
    "dxtype": "dx_type",
    "dataset": "collection",
}
_OFFICIAL_TABLE = re.compile(r"isic2018task3(test|validation)groundtruth")  # as `name_key` gives it
_NOT_SCORED = "ISIC_0035068"  # the challenge's own scorer leaves it out, and the Dataverse copy lacks it


def read(root: Path, card: Card, settings: DataSettings) -> Draft:
    download = Download(root, card, settings, _EXPECTED)
    classes = {name_key(code) for code in card.codes}

    def is_header(cells: list[str]) -> bool:
        keys = {name_key(cell) for cell in cells}
        return bool(keys & {"image", "imageid"}) and (bool(keys & {"dx", "lesionid"}) or classes <= keys)

    tables = download.tables(is_header, usual_name="groundtruth|ham10000_metadata|lesiongroupings")
    tidy = {path: _tidy(table, path, card) for path, table in tables.items()}
    if not any("label" in table for table in tidy.values()):
        raise download.lacks("no label table")
    rows = _joined(tidy, card)
    pictures = {name: paths for name, paths in download.pictures(str.upper).items() if re.fullmatch(r"ISIC_\d+", name)}

    reading = DatasetReading(
        "the ISIC id", "the ground truth's diagnosis", "the column 'lesion_id'", "the tables' names"
    )
    reading.group_advice.append(_LESION_ADVICE)
    draft = Draft(rows, root, reading, flow=[FlowStep(step="Images in the label tables", images=len(rows))])
    from_official = [table["id"] for path, table in tidy.items() if _OFFICIAL_TABLE.search(name_key(path.name))]
    rows["official"] = rows["id"].isin(pd.concat(from_official) if from_official else [])
    used = _choose_parts(rows, set(pictures), draft.notices)
    is_official = rows.pop("official")[used]
    for name in rows["id"][~used]:
        pictures.pop(name, None)
    draft.rows = rows = rows[used].copy()
    rows["source"] = download.sources(rows["id"], pictures, draft.notices)
    if rows["given_split"].nunique() == 1:
        rows["given_split"] = ""
    elif settings.use_given_split and is_official.any() and is_official.equals(rows["given_split"] == "test"):
        message = (
            f"The test split is the official ISIC 2018 test set, of {(rows['given_split'] == 'test').sum():,} images. "
            "Validation images are taken from the training set."
        )
        draft.notices.append(Notice(kind="official_test_set", level="note", message=message))
    return draft


def _tidy(table: pd.DataFrame, path: Path, card: Card) -> pd.DataFrame:
    """One table as `id` and whichever of the label, part, lesion and metadata it holds."""
    rows = table.rename(columns=_RENAMED)
    rows = rows.loc[:, ~rows.columns.duplicated()]
    rows["id"] = require_ids(rows["id"], path).str.upper()
    one_hot = [name_key(code) for code in card.codes]
    if "label" not in rows and set(one_hot) <= set(rows):
        rows["label"] = one_hot_labels(rows[one_hot].set_axis(card.codes, axis="columns"), path)
    if "label" in rows:
        rows["label"] = match_labels(rows["label"], card, path)
        part = re.search(r"(?<![a-z])(test|val)(?:idation)?(?![a-z])", path.name.lower())
        rows["given_split"] = part[1] if part else "train"
    return rows.filter(["id", "label", "group", "given_split", *card.metadata]).replace({"unknown": ""})


def _joined(tables: dict[Path, pd.DataFrame], card: Card) -> pd.DataFrame:
    """One row for each labelled image, with what any table says of it. The tables must agree."""
    stacked = pd.concat(tables.values(), keys=list(map(str, tables))).astype(object).replace({"": None})
    for column, noun in {"label": "label", "group": "lesion", "given_split": "part"}.items():
        stated = stacked.filter(["id", column]).dropna().drop_duplicates()
        clashes = stated[stated.duplicated("id", keep=False)]
        if len(clashes):
            same = clashes[clashes["id"] == clashes["id"].iloc[0]]
            places = (f"'{value}' ({path}, line {line})" for (path, line), value in same[column].items())
            raise MedltError(f"Expected one {noun} for the image {same['id'].iloc[0]}, found {listing(places)}.")
    rows = stacked.groupby("id", as_index=False).first()
    return rows[rows["label"].notna()].filter(["id", "label", "group", "given_split", *card.metadata])


def _choose_parts(rows: pd.DataFrame, on_disk: set[str], notices: list[Notice]) -> pd.Series:
    """Which rows to use: the training set, and the official test set if its images are there."""
    part = rows["given_split"].where(rows["official"], "train")  # a user's own parts are used as they are
    test, unscored = part == "test", rows["id"] == _NOT_SCORED
    no_test_images = not rows["id"][test].isin(on_disk).any()
    left_out = {
        "The official validation set is not used, because it holds a single dermatofibroma": (part == "val")
        & (part == "train").any(),
        "The official test set has labels here but no images, so it is not used": test & no_test_images,
        "The test image that the challenge does not score is not used": test & unscored & (not no_test_images),
    }
    used = pd.Series(True, index=rows.index)
    for reason, which in left_out.items():
        if which.any() and not which.all():
            notices.append(Notice(kind="part_not_used", level="note", message=f"{reason} ({which.sum():,} left out)."))
            used &= ~which
    return used
