"""ISIC 2018 Task 3 (HAM10000), as the challenge, Kaggle and the Harvard Dataverse lay it out."""

import re
from collections import defaultdict
from pathlib import Path

import pandas as pd

from medlt.data.manifest import DatasetReading, Source
from medlt.data.sources.draft import Draft
from medlt.data.sources.labels import match_labels
from medlt.data.sources.marked_columns import one_hot_labels
from medlt.data.sources.published import Download, require_ids, require_same_copies
from medlt.data.sources.tables import name_key
from medlt.data.sources.walking import PICTURE_SUFFIXES, inside, without_suffix
from medlt.errors import MedltError, listing
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings
from medlt.run.notices import FlowStep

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
_ID = re.compile(r"ISIC_\d+")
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
    rows, pictures = _joined(tidy, card), _pictures(download)
    reading = DatasetReading("the ISIC id", "the ground truth's diagnosis", "the column 'lesion_id'")
    reading.split, reading.group_advice = "the tables' names", [_LESION_ADVICE]
    draft = Draft(rows, root, reading, flow=[FlowStep(step="Images in the label tables", images=len(rows))])
    if unlabelled := tuple(sorted(set(pictures) - set(rows["id"]))):
        draft.note("unlabelled", f"{len(unlabelled):,} images have no label and are not used.", examples=unlabelled)
    from_official = [table["id"] for path, table in tidy.items() if _OFFICIAL_TABLE.search(name_key(path.name))]
    is_official = rows["id"].isin(pd.concat(from_official) if from_official else [])
    draft.rows = rows = rows[_choose_parts(draft, is_official, set(pictures))].copy()

    found = {name: pictures[name] for name in rows["id"] if name in pictures}
    if not found:
        raise download.lacks(f"a label table but none of its images, such as {rows['id'].iloc[0]}")
    require_same_copies(found.values())
    beside = Path(next(iter(found.values()))[0])  # a missing image is reported at the place where it should be
    rows["source"] = [
        Source((found[name][0] if name in found else str(beside.with_stem(name)),)) for name in rows["id"]
    ]
    is_tested = rows["given_split"] == "test"
    if rows["given_split"].nunique() == 1:
        rows["given_split"] = ""
    elif settings.use_given_split and is_tested.any() and is_tested.equals(is_official[rows.index]):
        message = f"The test split is the official ISIC 2018 test set, of {is_tested.sum():,} images."
        draft.note("official_test_set", f"{message} Validation images are taken from the training set.")
    return draft


def _pictures(download: Download) -> dict[str, list[str]]:
    """The paths of the pictures with each id."""
    paths = defaultdict(list)
    for folder, names in download.folders:
        if folder == str(download.root) or not re.search("mask|segmentation", Path(folder).name, re.IGNORECASE):
            for name in names:
                if name.lower().endswith(PICTURE_SUFFIXES) and _ID.fullmatch(stem := without_suffix(name).upper()):
                    paths[stem].append(inside(folder, name))
    return dict(paths)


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


def _choose_parts(draft: Draft, is_official: pd.Series, on_disk: set[str]) -> pd.Series:
    """Which rows to use: the training set, and the official test set if its images are there."""
    rows = draft.rows
    part = rows["given_split"].where(is_official, "train")  # a user's own parts are used as they are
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
            draft.note("part_not_used", f"{reason} ({which.sum():,} left out).")
            used &= ~which
    return used
