"""`model.json`: what a model needs to predict, with no id and no path of its data."""

from typing import Any

import numpy as np
import pandas as pd

from medlt.run.schema import RunInfo
from medlt.tasks.base import Task

# Named one by one, so that a field that is added later stays private.
_SHARED = {"format_version", "kind", "state", "created", "versions", "classes", "has_groups", "projections", "models"}


def model_description(info: RunInfo, split: pd.DataFrame, predictions: pd.DataFrame) -> dict[str, Any]:
    folds = {"all": None} | {str(fitted.fold): fitted.fold for fitted in info.models if fitted.fold is not None}
    scores = {name: conformal_scores(info.task, split, predictions, fold) for name, fold in folds.items()}
    return info.model_dump(mode="json", include=_SHARED) | {
        "card": info.card.model_dump(mode="json", exclude={"table", "images"}),
        "conformal_scores": {name: [own.tolist() for own in by_class] for name, by_class in scores.items()},
    }


def conformal_scores(task: Task, split: pd.DataFrame, predictions: pd.DataFrame, fold: int | None) -> list[np.ndarray]:
    """For each class, its probability on the first validation image of each group that has it, from low to high."""
    keys = ["fold", "id", "split"] if "fold" in split else ["id", "split"]
    rows = predictions[predictions["split"] == "val"].merge(split[[*keys, "group"]], on=keys).sort_values(keys)
    rows = rows if fold is None else rows[rows["fold"] == fold]
    present = task.truths(rows["label"]).T == 1
    return [
        np.sort(rows.loc[cases, ["group", column]].drop_duplicates("group")[column].to_numpy(float))
        for cases, column in zip(present, task.probability_columns, strict=True)
    ]
