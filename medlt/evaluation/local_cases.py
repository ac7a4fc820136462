"""A model's probabilities and thresholds, refitted on a clinic's own cases. Its weights stay as they are."""

from collections.abc import Iterator, Mapping
from math import ceil

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold

from medlt.errors import MedltError, listing
from medlt.evaluation.applied_model import AppliedModel
from medlt.metrics.calibration import log_odds
from medlt.metrics.conformal import groups_needed
from medlt.model.scorer import Scores
from medlt.run.alarms import conditions, question_classes
from medlt.run.contents import with_split
from medlt.run.folder import Run
from medlt.run.models import FittedModel, Scaling
from medlt.run.notices import Notice
from medlt.tasks.base import Task

LEAST_GROUPS = 20
_GROUPS_FOR_A_THRESHOLD = 5  # with fewer cases, a finding keeps the boundary that it had
_FOLDS = 5
_MOST_LISTED = 15
_SENSITIVITY = 0.95
_CROSS_FITTED = Notice(
    kind="cross_fitted",
    level="note",
    message=f"The figures are cross-fitted: each of {_FOLDS} parts of the cases is scored with probabilities and "
    "thresholds that were fitted on the other parts. The model that predicts was fitted on all of them.",
)


def calibrate_model(applied: AppliedModel) -> Run:
    """A dataset's own test part stays out of the fit. Without one, the figures come from cross-fitting."""
    scorer, task, is_test = applied.scorer, applied.scorer.task, applied.marked_test
    rows, local = applied.rows.assign(split=np.where(is_test, "test", "val")), np.flatnonzero(~is_test)
    truths, groups = task.truths(rows["label"]), pd.factorize(rows["group"])[0]
    noun = applied.manifest.card.group_noun if applied.manifest.has_groups else "image"
    _require_enough(truths[local], groups[local], noun, bool(is_test.any()), applied.notices)
    scores, questions = applied.score(), question_classes(scorer.info)

    def fitted_on(cases: np.ndarray, fold: int | None) -> FittedModel:
        model = recalibrated(task, scorer.model, scores.logits[cases], truths[cases], groups[cases], questions)
        return model.model_copy(update={"fold": fold, "members": [] if fold else model.members})

    def predicted(by: FittedModel, table: pd.DataFrame) -> pd.DataFrame:
        return scorer.prediction_rows(table, scorer.calibrated(scores.logits, scores.own_logits, by))

    model, fits, splits, held_out = fitted_on(local, None), [], [], scores.probabilities.copy()
    for fold, (fitting, tested) in enumerate(GroupKFold(_FOLDS).split(local, groups=groups[local]), 1):
        fits.append(fit := fitted_on(local[fitting], fold))
        held_out[local[tested]] = task.probabilities(scores.logits[local[tested]], fit.temperature, fit.offsets)
        splits.append(rows.assign(split=np.where(np.isin(np.arange(len(rows)), tested), "test", "val"), fold=fold))
    notices = [
        _gain(scores.probabilities[local], held_out[local], truths[local]),
        *_cases_needed(applied, truths[local], groups[local], noun),
    ]
    split, predictions = rows, (final := predicted(model, rows))
    if is_test.any():
        fits = []
    else:
        split, predictions = pd.concat(splits), pd.concat(map(predicted, fits, splits), ignore_index=True)
        notices.append(_CROSS_FITTED)
    with applied.new_run(
        "recalibrating", predictions, notices, kind="calibration", models=[model], cross_fits=fits
    ) as run:
        run.write_split(split)
        run.write_predictions(predictions)
        run.write_before(_before(applied, scores, rows.assign(split=np.where(is_test | bool(fits), "test", "val"))))
        run.write_seen(pd.concat([applied.seen, applied.images.loc[rows.index[local]].assign(split="val")]))
        if fits:
            run.write_validation(with_split(final, rows))
    return run


def _before(applied: AppliedModel, scores: Scores, rows: pd.DataFrame) -> pd.DataFrame:
    """The source's validation rows set its thresholds. They are numbered, since its folds can share an image."""
    tested = with_split(applied.scorer.prediction_rows(rows, scores), rows).query("split == 'test'")
    validation = applied.validation.assign(id=[f"{number:09}" for number in range(len(applied.validation))])
    return pd.concat([validation.reindex(columns=tested.columns, fill_value=""), tested])


def recalibrated(
    task: Task,
    model: FittedModel,
    logits: np.ndarray,
    truths: np.ndarray,
    groups: np.ndarray,
    questions: Mapping[str, list[int]],
) -> FittedModel:
    """The model calibrated once more, starting from its present calibration."""
    earlier = np.array(model.prevalence)
    prevalence = _local_prevalence(task, truths, earlier)
    calibrated = logits / np.array(model.temperature) + model.offsets
    temperature, offsets = task.calibrate(calibrated, truths, prevalence, earlier, consecutive=True)
    probabilities = task.probabilities(calibrated, temperature, offsets)
    risks = {code: task.fit_risk(probabilities, truths, positive, truths) for code, positive in questions.items()}
    changes = model.followed_by(Scaling(temperature=temperature, offsets=offsets.tolist())) | {
        "local_prevalence": prevalence.tolist(),
        "risks": model.risks | {code: scaling for code, scaling in risks.items() if scaling},
    }
    chosen = task.choose_thresholds(probabilities, truths, model.decision_rule)
    if task.exclusive:
        changes["thresholds"] = chosen
    elif chosen:
        enough = np.array([len(set(groups[own == 1])) >= _GROUPS_FOR_A_THRESHOLD for own in truths.T])
        same_calls = task.probabilities(log_odds(np.array(model.cutoffs)), temperature, offsets)
        changes["thresholds"] = np.where(enough, chosen, same_calls).tolist()
    return model.model_copy(update=changes)


def _local_prevalence(task: Task, truths: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Up to half a case is added, so that a disease that these cases lack becomes rare and not impossible."""
    known = (~np.isnan(truths)).sum(0) + 1
    shares = ((truths == 1).sum(0) + np.minimum(0.5, earlier * known)) / known
    return task.normalised(np.where(known > 1, shares, earlier))


def _require_enough(truths: np.ndarray, groups: np.ndarray, noun: str, has_test_part: bool, seen: list[Notice]) -> None:
    count, varies = len(set(groups)), ((truths == 1).any(0) & (truths == 0).any(0)).any()
    if count < LEAST_GROUPS or not varies:
        where = (
            " outside the test part. To use that too, add --set data.use_given_split=false" if has_test_part else "."
        )
        raise MedltError(
            f"Calibrating takes at least {LEAST_GROUPS} {noun}s, with and without a disease, and each alarm takes "
            f"{groups_needed(_SENSITIVITY)} with its condition. Found {count}"
            + f"{', all alike' if count >= LEAST_GROUPS else ''}{where}"
            + "".join(f"\n{notice.message}" for notice in seen)
        )


def _gain(before: np.ndarray, held_out: np.ndarray, truths: np.ndarray) -> Notice:
    old, new = (np.nansum(np.square(own - truths)) / len(truths) for own in (before, held_out))
    return Notice(
        kind="recalibration",
        level="note",
        message=f"Refitted on {len(truths):,} local cases. On those held out from the fit in turn, the Brier score "
        f"(lower is better) went from {old:.3f} to {new:.3f}. The probabilities now assume that each disease is as "
        "common as among these cases, which is right for consecutive patients and wrong for chosen ones.",
    )


def _cases_needed(applied: AppliedModel, truths: np.ndarray, groups: np.ndarray, noun: str) -> Iterator[Notice]:
    info, needed, total = applied.scorer.info, groups_needed(_SENSITIVITY), len(set(groups))
    names = [*(question.name for question in info.questions), *info.card.codes]
    counts = [len(set(groups[(truths[:, positive] == 1).any(1)])) for positive in conditions(info)]
    lacking = [
        f"{name} has {count} (about {ceil(needed * total / count):,} in all would do)"
        for name, count in zip(names, counts, strict=True)
        if 0 < count < needed
    ]
    if absent := [name for name, count in zip(names, counts, strict=True) if not count]:
        lacking.insert(0, f"there is no case of {listing(absent)}")
    rule = f"An alarm at {_SENSITIVITY:.0%} sensitivity takes {needed} {noun}s with its condition."
    if not lacking:
        yield Notice(kind="cases_needed", level="note", message=f"{rule} Every condition has that many.")
        return
    more = f"; and {len(lacking) - _MOST_LISTED} more have too few" if lacking[_MOST_LISTED:] else ""
    yield Notice(
        kind="cases_needed",
        level="warning",
        message=f"{rule} Among these {total:,}, {'; '.join(lacking[:_MOST_LISTED])}{more}. These have no such alarm in "
        "this run.",
        advice="Collect more cases, choose a lower --sensitivity when you predict, or take these alarms from the first "
        "run.",
    )
