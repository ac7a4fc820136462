"""A finished run under another decision rule. No stored file is changed."""

import numpy as np

from medlt.errors import MedltError
from medlt.run.models import FittedModel
from medlt.run.schema import RunInfo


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
