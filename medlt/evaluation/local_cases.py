"""A model's probabilities and thresholds, refitted on a clinic's own cases. Its weights stay as they are."""

from collections.abc import Iterator
from math import ceil

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold

from medlt.errors import MedltError, listing
from medlt.evaluation.applied_model import AppliedModel
from medlt.metrics.calibration import log_odds
from medlt.metrics.conformal import groups_needed
from medlt.run.alarms import conditions
from medlt.run.folder import Run
from medlt.run.notices import Notice
from medlt.run.schema import FittedModel
from medlt.tasks.base import Task

LEAST_GROUPS = 20
_GROUPS_FOR_A_THRESHOLD = 5  # with fewer cases, a finding keeps the boundary that it had
_TRIAL_FOLDS = 5
_MOST_LISTED = 15
_SENSITIVITY = 0.95


def calibrate_model(applied: AppliedModel) -> Run:
    """The cases that it is fitted on become the new run's validation rows. A dataset's own test part stays apart."""
    scorer, task, rows = applied.scorer, applied.scorer.task, applied.rows
    is_test = (applied.manifest.rows["given_split"] == "test").to_numpy()
    rows["split"] = np.where(is_test, "test", "val")
    truths, groups = task.truths(rows["label"][~is_test]), pd.factorize(rows["group"][~is_test])[0]
    noun = applied.manifest.card.group_noun if applied.manifest.has_groups else "image"
    _require_enough(truths, groups, noun, bool(is_test.any()))

    logits = applied.score()
    before, local = [member.fitted for member in scorer.members], [own[~is_test] for own in logits]
    for member, fitted in zip(scorer.members, recalibrated(task, before, local, truths, groups), strict=True):
        member.calibrate(fitted)
    predictions = scorer.prediction_rows(rows, scorer.score_logits(logits))
    notices = [_trial(task, before, local, truths, groups), *_cases_needed(applied, truths, groups, noun)]
    if not is_test.any():
        notices.append(
            Notice(
                kind="scored_where_fitted",
                level="warning",
                message="These figures are measured on the very cases that the probabilities and thresholds were "
                "refitted on, so they look better than they will on new cases.",
                advice="To test the model, mark some patients 'test' in a column 'split', or evaluate it on later "
                "cases.",
            )
        )
    with applied.new_run("calibration", "recalibrating", predictions, notices) as run:
        run.write_split(rows)
        run.write_predictions(predictions)
        run.write_seen(
            pd.concat([applied.seen, rows[["id", "group"]].assign(digest=applied.prepared.digests)[~is_test]])
        )
    return run


def recalibrated(
    task: Task, models: list[FittedModel], logits: list[np.ndarray], truths: np.ndarray, groups: np.ndarray
) -> list[FittedModel]:
    """Each is calibrated once more, starting from where it stood. The thresholds are those of their mean."""
    refitted = []
    for model, own in zip(models, logits, strict=True):
        earlier = np.array(model.prevalence)
        prevalence = _local_prevalence(task, truths, earlier)
        calibrated = own / np.array(model.temperature) + model.offsets
        temperature, offsets = task.calibrate(calibrated, truths, prevalence, earlier, consecutive=True)
        changes = {
            "temperature": np.multiply(model.temperature, temperature).tolist(),
            "offsets": (np.divide(model.offsets, temperature) + offsets).tolist(),
            "local_prevalence": prevalence.tolist(),
        }
        if model.thresholds:
            changes["thresholds"] = task.probabilities(
                log_odds(np.array(model.thresholds)), temperature, offsets
            ).tolist()
        refitted.append(model.model_copy(update=changes))
    if chosen := task.choose_thresholds(_probabilities(task, refitted, logits), truths):
        enough = np.array([len(set(groups[own == 1])) >= _GROUPS_FOR_A_THRESHOLD for own in truths.T])
        thresholds = np.where(enough, chosen, np.mean([model.cutoffs for model in refitted], axis=0)).tolist()
        return [model.model_copy(update={"thresholds": thresholds}) for model in refitted]
    return refitted


def _local_prevalence(task: Task, truths: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Up to half a case is added, so that a disease that these cases lack becomes rare and not impossible."""
    known = (~np.isnan(truths)).sum(0) + 1
    shares = ((truths == 1).sum(0) + np.minimum(0.5, earlier * known)) / known
    return np.asarray(shares / shares.sum() if task.exclusive else np.where(known > 1, shares, earlier))


def _probabilities(task: Task, models: list[FittedModel], logits: list[np.ndarray]) -> np.ndarray:
    pairs = zip(models, logits, strict=True)
    return np.mean([task.probabilities(own, model.temperature, model.offsets) for model, own in pairs], axis=0)


def _require_enough(truths: np.ndarray, groups: np.ndarray, noun: str, has_test_part: bool) -> None:
    count, varies = len(set(groups)), ((truths == 1).any(0) & (truths == 0).any(0)).any()
    if count < LEAST_GROUPS or not varies:
        raise MedltError(
            f"Calibrating takes at least {LEAST_GROUPS} {noun}s, with and without a disease, and each alarm takes "
            f"{groups_needed(_SENSITIVITY)} with its condition. Found {count}"
            + (", all alike" if count >= LEAST_GROUPS else "")
            + (
                " outside the test part. To use that too, add --set data.use_given_split=false"
                if has_test_part
                else "."
            )
        )


def _trial(
    task: Task, models: list[FittedModel], logits: list[np.ndarray], truths: np.ndarray, groups: np.ndarray
) -> Notice:
    """Whether refitting helps, judged on cases that each trial fit has not seen."""
    before = _probabilities(task, models, logits)
    after = np.empty_like(before)
    for fitting, held_out in GroupKFold(_TRIAL_FOLDS).split(truths, groups=groups):
        tried = recalibrated(task, models, [own[fitting] for own in logits], truths[fitting], groups[fitting])
        after[held_out] = _probabilities(task, tried, [own[held_out] for own in logits])
    old, new = (np.nansum(np.square(own - truths)) / len(truths) for own in (before, after))
    return Notice(
        kind="recalibration",
        level="note",
        message=f"Refitted on {len(truths):,} local images. On those held out from the fit in turn, the Brier score "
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
