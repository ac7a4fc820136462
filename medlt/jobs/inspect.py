"""What a dataset holds and what is wrong with it, before any training."""

import hashlib
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from medlt.data.cache_folder import cache_folder
from medlt.data.checks.contact_sheet import write_contact_sheet
from medlt.data.images.decoded import size_of
from medlt.data.images.reading import describe_preprocessing
from medlt.data.manifest import Manifest
from medlt.data.preparation import examine
from medlt.data.sources import card_writing
from medlt.data.sources.frames import Table, as_file
from medlt.data.sources.loading import load_card
from medlt.data.splits.choosing import choose_split
from medlt.devices import choose_device
from medlt.errors import MedltError
from medlt.files import require_outside
from medlt.planning.flags import overrides_from
from medlt.planning.plan import make_plan
from medlt.planning.resolve import Request
from medlt.recipe.schema import Recipe
from medlt.run.notices import Notice


def inspect(
    dataset: Table,
    *,
    data: str | Path | None = None,
    task: str | None = None,
    case: str | None = None,
    settings: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    write_card: str | Path | None = None,
) -> dict[str, Any]:
    """Run the checks that training runs, and return the object that `medlt inspect --json` prints.

    `settings` changes the recipe, as in `{"image.size": 168}`. `out` is the PNG file for the contact sheet, which
    goes to the cache folder by default. `write_card` is a new YAML file for a data card that loads the same data.
    Faults in the images are returned under `problems`, not raised.
    """
    if write_card and isinstance(dataset, pd.DataFrame):
        raise MedltError("A data card names a table's file. Save the DataFrame with to_csv, and inspect that file.")
    dataset = as_file(dataset)
    card, overrides = load_card(dataset), overrides_from(locals())
    # Training's own plan, so that training reuses the cache.
    recipe, listed, *_ = make_plan(Request(None, overrides, card, choose_device()), dataset, data)
    sheet = _sheet_path(listed, dataset, out)
    card_file = Path(os.path.normpath(Path(write_card).expanduser().absolute())) if write_card else None
    if card_file:
        card_writing.require_new_card(card_file, listed)
    prepared = examine(listed, recipe.image, recipe.data)
    if card_file:
        card_writing.write_card(card_file, listed, card, recipe.data)
    manifest, rows = prepared.manifest, prepared.manifest.rows
    if len(rows):
        write_contact_sheet(prepared, sheet)

    splits, about_split = _try_split(prepared.manifest, recipe)
    notices = sorted([*about_split, *manifest.notices], key=lambda notice: notice.level != "error")
    counted = listed if listed.card.codes == manifest.card.codes else manifest  # rare classes may be gone
    counts, reading = counted.class_counts()["images"], manifest.reading
    return {
        "dataset": manifest.card.name,
        "synthetic": manifest.card.synthetic,
        "task": manifest.card.task,
        "taken": {role: getattr(reading, role) or None for role in ("image", "label", "group", "split")},
        "kept_columns": list(reading.kept.values()),
        "left_out_columns": reading.left_out,
        "unit": listed.unit,  # what every count of images is a count of
        "images": len(listed.rows),
        "usable_images": len(rows),
        "classes": counts.to_dict(),
        "images_with_no_finding": len(rows) - manifest.task.class_rows(rows)["id"].nunique(),
        "class_names": {disease.code: disease.name for disease in manifest.card.classes},
        "imbalance": float(counts.max() / max(counts.min(), 1)),
        "groups": int(rows["group"].nunique()),
        "group_noun": manifest.card.group_noun,
        "class_groups": manifest.class_counts()["groups"].to_dict(),
        "duplicate_groups": prepared.duplicate_groups,
        "conflicting_groups": prepared.conflicting_groups,
        "near_duplicate_groups": sum(len(found.examples) for found in notices if found.kind == "near_duplicates"),
        "splits": splits,
        "image_sizes": dict(Counter(map(size_of, prepared.headers)).most_common()),
        "preprocessing": describe_preprocessing(prepared.image),
        "contact_sheet": str(sheet) if len(rows) else None,
        "card": str(card_file) if card_file else None,
        "problems": [found.model_dump(mode="json") for found in notices if found.level != "note"],
        "notes": [found.model_dump(mode="json") for found in notices if found.level == "note"],
    }


def _sheet_path(manifest: Manifest, dataset: str | Path, out: str | Path | None) -> Path:
    if out is None:
        key = hashlib.sha256(ascii((str(dataset), str(manifest.root))).encode()).hexdigest()[:12]
        folder = cache_folder() / "contact-sheets"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # these are patients' images
        return folder / f"{key}.png"
    path = Path(out).expanduser().absolute()
    if path.suffix.lower() != ".png":
        raise MedltError(f"--out: expected the contact sheet's file name, ending in .png, found {out}.")
    require_outside(path, [manifest.root])
    return path


def _try_split(manifest: Manifest, recipe: Recipe) -> tuple[dict[str, int], list[Notice]]:
    """The images in each split (of the first fold), and what is to be said about it."""
    if manifest.rows.empty or recipe.split.protocol:  # a protocol's split needs the backbone's features
        return {}, []
    try:
        split, divided = choose_split(manifest, recipe, features=lambda: np.empty(0))
    except MedltError as error:
        return {}, [Notice(kind="cannot_split", level="error", message=str(error))]
    parts = split["split"][split["fold"] == split["fold"].min()] if "fold" in split else split["split"]
    counts = {part: int((parts == part).sum()) for part in ("train", "val", "test")}
    return counts, divided.notices[len(manifest.notices) :]
