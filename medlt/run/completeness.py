"""Signs of damage that need no digest, for the files of format 1. Above all, a file that was cut short."""

from pathlib import Path

import pandas as pd

from medlt.recipe.schema import Recipe
from medlt.run.digests import damaged
from medlt.run.schema import RunInfo


def check_text(file: Path) -> None:
    content = file.read_bytes()
    if b"\0" in content:
        raise damaged(file, "part of it is blanked out")
    if not content.endswith(b"\n"):
        raise damaged(file, "it ends in the middle of a line")


def check_recipe(file: Path, recipe: Recipe) -> None:
    """A run's recipe states every setting. Cut short, it would take defaults for the rest."""
    check_text(file)
    if "second_view_blur" not in recipe.augment.model_fields_set:
        raise damaged(file, "it ends before its last setting")


def check_split(file: Path, split: pd.DataFrame, info: RunInfo, recipe: Recipe, images: pd.DataFrame | None) -> None:
    if info.kind == "training":
        for fitted in info.models:
            rows = split[split["fold"] == fitted.fold] if "fold" in split else split
            found = info.task.truths(rows["label"][rows["split"] == "train"]).sum(0)
            if found.tolist() != fitted.class_counts:
                raise damaged(file, "it does not list the training images that run.json counts")
    if images is not None and not (info.kind == "training" and recipe.split.protocol):  # which leaves images out
        copies, rows = (recipe.split.folds, split) if info.kind == "training" else (1, split[split["split"] == "test"])
        if len(rows) < copies * len(images):
            raise damaged(file, f"expected {copies * len(images):,} rows of images, found {len(rows):,}")
        if not rows["id"].isin(images["id"]).all():
            raise damaged(file.with_name("image_digests.csv"), "it lacks images that split.csv lists")


def check_predictions(file: Path, predictions: pd.DataFrame, split: pd.DataFrame, tested: bool) -> None:
    expected = split["split"].isin(["val", "test"] if tested else ["val"]).sum()
    if len(predictions) < expected:
        raise damaged(file, f"expected {expected:,} rows, found {len(predictions):,}")
    if len(predictions) > expected:
        raise damaged(file.with_name("split.csv"), "it lacks images that predictions.csv scores")
