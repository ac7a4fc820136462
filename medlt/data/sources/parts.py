"""The parts of a dataset's own split, as cells, folders and files name them."""

import re
from pathlib import Path

import pandas as pd

from medlt.data.sources.tables import name_key
from medlt.errors import MedltError
from medlt.metrics.banding import words_in

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training", "trainset", "trainingset", "trainval", "tr"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "valset", "validationset", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "testset", "testingset", "holdout", "heldout"], "test"),
}
_ONLY_ALONE = ("tr", "dev")  # within a longer name these often mean something else


def part_named(name: str) -> str:
    """`train` for `a. Training Set` or `labels_train`, and empty text for a name that gives no single part."""
    parts = {SPLIT_NAMES[word] for word in words_in(name) if word in SPLIT_NAMES and word not in _ONLY_ALONE}
    if parts == {"train", "val"}:
        return "train"
    return SPLIT_NAMES.get(name_key(name), parts.pop() if len(parts) == 1 else "")


def part_of(path: str) -> str:
    """The part that is named last along a path."""
    return next(filter(None, map(part_named, reversed(re.split(r"[\\/]", path)))), "")


def given_splits(cells: pd.Series, path: Path) -> pd.Series:
    splits = cells.map({text: SPLIT_NAMES.get(name_key(text)) if text else "" for text in set(cells)})
    if splits.isna().any():
        line = splits.isna().idxmax()
        raise MedltError(
            f"{path}, line {line}: expected train, val, test or nothing under '{cells.name}', found '{cells[line]}'. "
            "If that column is no split, add --set data.split_column=none"
        )
    return splits
