"""Images in each part of the split, as a table with bars."""

from collections.abc import Iterable

import pandas as pd

from medlt.reporting.blocks import Table
from medlt.reporting.results import Results

PARTS = {"train": "Training", "val": "Validation", "test": "Test"}


def count_images(split: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """With folds, those of the first."""
    counts = split[split["fold"] == split["fold"].min()].groupby([*columns, "split"]).size().unstack(fill_value=0)
    return counts[[part for part in PARTS if part in counts]]


def class_distribution(heading: str, results: Results) -> Table:
    rows = results.info.task.class_rows(results.split[["label", "split", "fold"]])
    return distribution(heading, results.names, count_images(rows, "label").reindex(results.codes, fill_value=0))


def distribution(heading: str, names: Iterable[str], counts: pd.DataFrame) -> Table:
    rows = [[name, *(f"{count:,}" for count in row)] for name, row in zip(names, counts.to_numpy(), strict=True)]
    widths = (100 * counts / counts.max().clip(1)).round(1).to_numpy().tolist()
    return Table([heading, *(PARTS[part] for part in counts)], rows, caption=heading, look="bars", drawn=widths)
