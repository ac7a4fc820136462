"""The images of a label table: which column names them, and what a row that names a folder means."""

import os
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd

from medlt.data.manifest import Source
from medlt.data.sources.columns import choose_columns, header_score, label_candidates, usual_names
from medlt.data.sources.draft import Draft
from medlt.data.sources.headers import HeaderlessError
from medlt.data.sources.locating import PATIENT, Locator
from medlt.data.sources.other_tables import second_table_flag, tables_beside
from medlt.data.sources.tables import name_key
from medlt.data.sources.walking import IMAGE_SUFFIXES, PICTURE_SUFFIXES, as_text, inside, is_image, walk
from medlt.errors import MedltError, listing
from medlt.recipe.data_settings import DataSettings, as_flag

_LEAST_SLICES = 8  # fewer pictures in a folder are more likely the views of one study
_VOLUME_WORDS = re.compile(r"volume|series|slice|stack", re.IGNORECASE)


def image_column(table: pd.DataFrame, named: str | None, locator: Locator, draft: Draft, settings: DataSettings) -> str:
    """The column that is named, or that has a usual heading. Otherwise the refusal offers those that name files."""
    path = locator.table
    image = choose_columns(table, {"image": named}, path).get("image")
    if image and name_key(image) in usual_names("image"):
        return image
    fit = [image] if image else [name for name in table if _names_images(table[name], locator)]
    if any(locator.finds(name) for name in fit):
        raise HeaderlessError(path, list(table))
    if image:
        return image
    found = f"{path}: found the columns {listing(map(repr, table), 30)}"
    if fit:
        has_label = settings.label_column or usual_names("label") & set(map(name_key, table))
        labels = [] if has_label else label_candidates(table.drop(columns=fit))
        label = f" {as_flag('label_column', labels[0])}" if len(labels) == 1 else ""
        options = "".join(f"\n  {as_flag('image_column', name)}{label}" for name in fit)
        raise MedltError(f"{found}, and no usual heading for the images. Name their column:{options}")
    beside = tables_beside(draft, locator.root, settings)
    ties = [other for other in beside if header_score(list(beside[other]), {"image": None})]
    raise MedltError(
        f"{found}, and none names an image in {locator.root}. Point --data at the images. If a row is a study, medlt "
        "also needs a row for each image: name a table of images and their studies as data.second_table."
        + "".join(f"\n  {second_table_flag(other, draft)}" for other in ties)
    )


def _names_images(cells: pd.Series, locator: Locator) -> bool:
    texts = [text for text in cells.unique() if text]
    return 10 * len(texts) > len(cells) and any(map(locator.finds, texts[:5]))


def with_folders_opened(
    rows: pd.DataFrame, rest: pd.DataFrame, heading: str, subfolders: str, path: Path
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows and their other columns, with a row for each image of a folder unless the folders are volumes."""
    paths = [source.paths[0] for source in rows["source"]]
    folders = {
        folder: [name for name in next(walk(Path(folder)))[1] if is_image(inside(folder, name))]
        for folder in paths
        if not folder.lower().endswith(IMAGE_SUFFIXES) and os.path.isdir(folder)  # noqa: PTH112
    }
    if subfolders == "auto":
        _require_slices(folders, heading, path)
    if subfolders in ("auto", "volumes") or not folders:
        return rows, rest
    images = [
        [(f"/{as_text(name)}", inside(each, name)) for name in folders.get(each, ())] or [("", each)] for each in paths
    ]
    repeats = np.repeat(np.arange(len(rows)), list(map(len, images)))
    rows, rest = rows.iloc[repeats].copy(), rest.iloc[repeats]
    rows["_folder"] = [found[0] if (found := PATIENT.search(name)) else name for name in rows["id"]]
    rows["id"] += [name for each in images for name, _ in each]
    rows["source"] = [Source((file,)) for each in images for _, file in each]
    return rows, rest


def _require_slices(folders: dict[str, list[str]], heading: str, path: Path) -> None:
    """Pictures are stacked unasked only if every folder has many, or if a name says that they are slices."""
    stacks = [names for names in folders.values() if names and all(n.lower().endswith(PICTURE_SUFFIXES) for n in names)]
    counts = sorted(map(len, stacks))
    if counts and counts[-1] > 1 and counts[0] < _LEAST_SLICES and not _VOLUME_WORDS.search(heading + stacks[0][0]):
        raise MedltError(
            f"{path}: the rows name folders of pictures, such as {listing(stacks[0], 3)}, which may not be slices.\n"
            "If each picture is an image with its row's label, add --set data.subfolders=images\n"
            f"If each folder is one case, with one answer for all its pictures, add --case {shlex.quote(heading)}\n"
            "If each folder is one volume, add --set data.subfolders=volumes"
        )
