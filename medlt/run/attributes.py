"""What a run records of each attribute of its images: whether it could be a shortcut."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from pydantic import BaseModel

from medlt.metrics.attributes import Link, levels_of, revealed, strongest_link
from medlt.metrics.intervals import mean_over_classes
from medlt.run.provenance import SPLIT_COLUMNS
from medlt.tasks.base import Task

REVEALED = 0.7  # the AUROC from which the features are said to reveal an attribute
_MOST_IMAGES, _MOST_FEATURES = 3000, 1200


class Attribute(BaseModel):
    """A metadata column, or a trait of the image files."""

    name: str
    link: Link
    pointing: list[str]  # the ids of the scored images that have one of the link's levels
    revealed: tuple[float, float, float] | None = None  # an AUROC and its interval, where it could be measured

    @property
    def is_risk(self) -> bool:
        """An attribute that follows the label exactly cannot be measured apart from it, and is the greatest risk."""
        return self.link.is_strong and (self.revealed is None or self.revealed[0] >= REVEALED)


def measure_attributes(split: pd.DataFrame, task: Task, features: pd.DataFrame | None = None) -> list[Attribute]:
    """Of the columns of `split` that vary. `features` are one model's, by id, of images that it did not train on.

    Links are those of the training images, if there are any: what the model could have learned.
    """
    trained, tested = split["id"][split["split"] == "train"], split[split["split"] == "test"]
    rows = tested if trained.empty and len(tested) else split  # validation rows may be another dataset's
    scored, rows = rows["id"][rows["split"] != "train"], rows.drop_duplicates("id").set_index("id")
    linked = list(links_of(rows, task.truths(rows["label"]), rows.index.isin(trained) | trained.empty))
    found = [
        Attribute(name=name, link=link, pointing=rows.index[marks & rows.index.isin(scored)].tolist())
        for name, link, marks in linked
    ]
    if features is not None and found:
        features = features.sample(min(len(features), _MOST_IMAGES), random_state=0)
        places, stride = rows.index.get_indexer(features.index), math.ceil(features.shape[1] / _MOST_FEATURES)
        marks, groups = np.transpose([own[2][places] for own in linked]), pd.factorize(rows["group"].iloc[places])[0]
        aurocs = revealed(features.to_numpy()[:, ::stride], marks, rows["label"].to_numpy()[places], groups)
        for attribute, by_label in zip(found, aurocs, strict=True):
            if (mean := mean_over_classes(by_label, groups)).known:
                attribute.revealed = mean.value, mean.low, mean.high
    return found


def links_of(
    rows: pd.DataFrame, truths: np.ndarray, counted: np.ndarray | slice = slice(None)
) -> Iterator[tuple[str, Link, np.ndarray]]:
    """Each attribute's name, its strongest link among the `counted` rows, and which rows have the link's levels."""
    groups = pd.factorize(rows["group"])[0]
    for name in rows.columns.drop(list(SPLIT_COLUMNS), errors="ignore"):
        levels = levels_of(rows[name].fillna("").astype(str), groups)
        if link := strongest_link(levels[counted], truths[counted], groups[counted]):
            yield name, link, np.isin(levels, link.levels)
