"""`model.json`: what a model needs to predict, with no id and no path of its data."""

from typing import Any

import numpy as np
import pandas as pd

from medlt.metrics.operating import KnownCases
from medlt.run.alarms import conditions
from medlt.run.schema import RunInfo

# Named one by one, so that a field that is added later stays private.
_SHARED = {"format_version", "kind", "state", "created", "versions", "classes", "has_groups", "projections", "models"}


def model_description(info: RunInfo, split: pd.DataFrame, predictions: pd.DataFrame) -> dict[str, Any]:
    rows, folds = validation_rows(split, predictions), split["fold"].unique() if "fold" in split else ()
    by_fold = {"all": rows} | {str(fold): of_fold(rows, fold) for fold in folds}
    card = info.card.model_dump(mode="json", exclude={"table", "images", "plain_names", "reader"})
    scores = {kind: {name: find(info, own) for name, own in by_fold.items()} for kind, find in SCORES.items()}
    return info.model_dump(mode="json", include=_SHARED) | {"card": card} | scores


def validation_rows(split: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    keys = ["fold", "id", "split"] if "fold" in split else ["id", "split"]
    return predictions[predictions["split"] == "val"].merge(split[[*keys, "group"]], on=keys).sort_values(keys)


def of_fold(table: pd.DataFrame, fold: int | None) -> pd.DataFrame:
    return table[table["fold"] == fold] if fold is not None and "fold" in table else table


def _conformal_scores(info: RunInfo, rows: pd.DataFrame) -> list[Any]:
    """For each class, its probability on the first validation image of each group that has it, from low to high."""
    present = info.task.truths(rows["label"]).T == 1
    return [
        np.sort(rows.loc[cases, ["group", column]].drop_duplicates("group")[column].to_numpy(float)).tolist()
        for cases, column in zip(present, info.task.probability_columns, strict=True)
    ]


def _known_cases(info: RunInfo, rows: pd.DataFrame) -> list[Any]:
    task, groups = info.task, pd.factorize(rows["group"])[0]
    present, probabilities = task.truths(rows["label"]) == 1, rows[task.probability_columns].to_numpy(float)
    cases = [(present[:, positive].any(1), positive) for positive in conditions(info)]
    return [KnownCases.of(task.risk(probabilities, positive)[sick], groups[sick]) for sick, positive in cases]


SCORES = {"conformal_scores": _conformal_scores, "known_cases": _known_cases}
