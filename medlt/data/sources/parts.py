"""The parts of a dataset's own split, as cells, folders and files name them."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from medlt.data.sources.tables import name_key
from medlt.errors import MedltError, listing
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


def part_name_in(path: str) -> str:
    """The last folder or file along a path that is named for a part."""
    return next(filter(part_named, reversed(re.split(r"[\\/]", path))), "")


def part_of(path: str) -> str:
    return part_named(part_name_in(path))


def second_versions(names: Iterable[str], root: Path) -> set[str]:
    """The names that repeat a plainly named part, as `auto_test` does beside `test`: they may hold its cases again.

    Names that differ only in a number, such as `test_1` and `test_2`, are pieces of one part.
    """
    repeats, names = set(), sorted(set(names))
    for part in ("train", "val", "test"):
        own = [name for name in names if part_named(name) == part]
        if len(plain := [name for name in own if name_key(name) in SPLIT_NAMES]) == 1:
            repeats |= set(own) - set(plain)
        elif part != "train" and len({re.sub(r"\d+", "", name) for name in own}) > 1:
            raise MedltError(f"{root}: expected one {part} part, found {listing(own)}. Move all but one elsewhere.")
    return repeats


def given_splits(cells: pd.Series, path: Path) -> pd.Series:
    splits = cells.map({text: SPLIT_NAMES.get(name_key(text)) if text else "" for text in set(cells)})
    if splits.isna().any():
        line = splits.isna().idxmax()
        raise MedltError(
            f"{path}, line {line}: expected train, val, test or nothing under '{cells.name}', found '{cells[line]}'. "
            "If that column is no split, add --set data.split_column=none"
        )
    return splits
