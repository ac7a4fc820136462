"""`model.json`: what a model needs to predict, with no id, file name or path of its data."""

from typing import Any

import numpy as np
import pandas as pd

from medlt.metrics.operating import KnownCases
from medlt.run.alarms import conditions
from medlt.run.schema import RunInfo

# Named one by one, so that a field that is added later stays private.
_SHARED = {"format_version", "kind", "state", "created", "versions", "classes", "has_groups", "projections", "models"}
_OF_THE_CARD = {"title", "modality", "task", "classes", "ordinal", "questions", "group_noun", "licence", "citation"}


def model_description(info: RunInfo) -> dict[str, Any]:
    """A card without a title is named after its file, so the name is left out."""
    card = info.card.model_dump(mode="json", include={*_OF_THE_CARD, "synthetic"}) | {"name": "model"}
    if info.source:  # its title names both datasets
        card["title"] = ""
    return info.model_dump(mode="json", include=_SHARED) | {"card": card}


def validation_scores(info: RunInfo, rows: pd.DataFrame, fold: int | None) -> dict[str, list[Any]]:
    """What alarms and conformal sets are set from: the probabilities of the validation `rows`, sorted."""
    task, groups, risks = info.task, pd.factorize(rows["group"])[0], info.model(fold).risks
    present, probabilities = task.truths(rows["label"]) == 1, rows[task.probability_columns].to_numpy(float)
    scalings = [risks.get(question.code) for question in info.questions] + [None] * len(info.classes)
    known = []
    for positive, scaling in zip(conditions(info), scalings, strict=True):
        sick = present[:, positive].any(1)
        known.append(KnownCases.of(task.risk(probabilities, positive, scaling)[sick], groups[sick]))
    first_of_each_group = [  # conformal sets count a group once
        np.sort(own[sick][np.unique(groups[sick], return_index=True)[1]]).tolist()
        for own, sick in zip(probabilities.T, present.T, strict=True)
    ]
    return {"conformal_scores": first_of_each_group, "known_cases": known}
