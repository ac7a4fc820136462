"""A finished run under another decision rule. No stored file is changed."""

import numpy as np

from medlt.errors import MedltError
from medlt.run.contents import Contents
from medlt.run.models import FittedModel
from medlt.run.schema import RunInfo


def info_by_rule(run: Contents, info: RunInfo, rule: str | None) -> RunInfo:
    """For predicting. Only a change to `ordinal` reads the validation rows, which a shared model lacks."""
    if rule in (None, info.models[0].decision_rule):
        return info
    if rule != "ordinal":
        return with_rule(info, str(rule), *np.empty((3, 0)))
    rows = run.read_validation(info, None)
    folds = rows["fold"].to_numpy() if "fold" in rows else np.zeros(len(rows), int)
    return with_rule(info, rule, rows[info.task.probability_columns].to_numpy(), info.task.truths(rows["label"]), folds)


def with_rule(info: RunInfo, rule: str, probabilities: np.ndarray, truths: np.ndarray, folds: np.ndarray) -> RunInfo:
    """The arrays describe the validation rows. A model with no fold of its own takes the mean of their thresholds."""
    task, by_fold = info.task, {}
    task.require_rule(rule)
    for fold in np.unique(folds).tolist():
        if found := task.choose_thresholds(probabilities[folds == fold], truths[folds == fold], rule):
            by_fold[fold] = found
    if not by_fold and (rule == "ordinal" or (rule == "balanced" and not info.models)):
        lacking = "training prevalence" if task.exclusive and rule == "balanced" else "validation rows"
        raise MedltError(f"The rule '{rule}' needs the {lacking}, which this run lacks. Choose another.")
    mean = np.mean(list(by_fold.values()), axis=0).tolist() if by_fold else None

    def changed(model: FittedModel) -> FittedModel:
        is_kept = model.decision_rule == rule or not task.exclusive  # a finding's threshold is stored under any rule
        thresholds = model.thresholds if is_kept else by_fold.get(model.fold, mean)
        return model.model_copy(update={"decision_rule": rule, "thresholds": thresholds})

    fits = {name: list(map(changed, getattr(info, name))) for name in ("models", "cross_fits")}
    return info.model_copy(update=fits if info.models else {"table_thresholds": by_fold})
