"""Fit one member of a model: a linear probe, a fine-tuned network, or the better of the two."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import pandas as pd
import torch

from medlt import console
from medlt.backbones.backbone import Backbone
from medlt.backbones.from_recipe import backbone_for
from medlt.devices import describe_device
from medlt.methods.base import Method, Objective
from medlt.methods.ifl import Ifl
from medlt.methods.registry import build_method, find_method
from medlt.recipe.schema import Recipe
from medlt.run.alarms import question_classes
from medlt.run.models import PoolingKind
from medlt.run.notices import Notice
from medlt.training.checkpoint import Checkpoint
from medlt.training.display import show_epoch, show_probe
from medlt.training.floor import Floor, fit_floor
from medlt.training.handover import FittedMember, hand_over
from medlt.training.learning_curve import record_learning_curve
from medlt.training.loop import Loop, seed_everything
from medlt.training.session import Session
from medlt.training.shortcuts import balanced_head, environments_of
from medlt.training.starting_run import StartingRun
from medlt.training.steps import MEND_DIVERGENCE, Diverged
from medlt.training.validation import Fold, Validation, validate

Record = Callable[[Loop], None]  # called after each epoch


class PendingMember(NamedTuple):
    session: Session  # with this member's recipe and feed
    fold: Fold
    loop: Loop | None  # none for the probe alone
    probe: Method | None  # not yet fitted
    starts_from_probe: bool
    resume: Checkpoint | None


def prepare_member(
    session: Session, number: int | None, rows: pd.DataFrame, resume: Checkpoint | None = None
) -> PendingMember:
    """Build the networks for the fold `number`, whose part of the split is `rows`. Nothing is trained yet."""
    recipe, fold = session.recipe, _fold(session, number, rows)
    for_the_start = recipe.probe == "start" or (recipe.probe == "curve" and number in (None, 1))
    probing = not recipe.epochs or recipe.probe == "floor" or (for_the_start and not resume)
    probing = probing or bool(session.feed.cases)  # the pooling starts from the frozen features
    needs_weights = probing or not resume
    starting = StartingRun(recipe.init) if recipe.init and needs_weights else None

    seed_everything(recipe.seed, fold.number or 0)
    backbone = starting.fill(backbone_for(recipe, False)) if starting else backbone_for(recipe, needs_weights)
    probe = _built(recipe.as_probe(), copy.deepcopy(backbone), fold, session) if probing else None
    if not recipe.epochs:
        return PendingMember(session, fold, None, probe, False, None)
    method = _built(recipe, backbone, fold, session)
    has_head = resume or (starting and starting.pass_on_head(method, session.info))
    objective: Objective = method
    if recipe.ifl:
        objective = Ifl(method, recipe.ifl_options, len(fold.training_positions), fold.environments)
    loop = Loop(objective, method, recipe, session.feed, fold)
    return PendingMember(session, fold, loop, probe, recipe.probe in ("start", "floor") and not has_head, resume)


def _built(recipe: Recipe, backbone: Backbone, fold: Fold, session: Session) -> Method:
    method = build_method(recipe, backbone, fold.pool.class_counts, session.info.card.task)
    method.meet(fold.pool)
    return method


def _fold(session: Session, number: int | None, rows: pd.DataFrame) -> Fold:
    task, recipe = session.info.task, session.recipe
    pool_kind = find_method(recipe.method, session.info.card.task).pool_kind
    training, validation = (rows[rows["split"] == part] for part in ("train", "val"))
    truths = task.truths(training["label"])
    return Fold(
        number,
        task,
        session.info.card.ordinal,
        pool_kind.of(torch.tensor(truths), recipe.max_images_per_class),
        questions=question_classes(session.info),
        training_truths=truths,
        training_positions=torch.tensor(training.index.to_numpy()),
        validation_positions=torch.tensor(validation.index.to_numpy()),
        validation_truths=task.truths(validation["label"]),
        validation_groups=pd.factorize(validation["group"])[0],
        environments=environments_of(session, number, training),
    )


def start_member(pending: PendingMember, penalty: float | None = None, kind: PoolingKind | None = None) -> Floor | None:
    """Fit the probe, if there is one, and start the network's head and pooling from it."""
    if not pending.probe:
        return None
    session, loop = pending.session, pending.loop
    floor = fit_floor(pending.probe, session.recipe, session.feed, pending.fold, penalty, kind)
    if loop and pending.starts_from_probe:
        loop.method.start_from(floor.start)
    if loop and floor.method.case_pooling:
        loop.method.case_pooling = copy.deepcopy(floor.method.case_pooling).to(session.feed.device)
        loop.picture_weights = floor.picture_weights
    return floor


def fit_member(pending: PendingMember, record: Record) -> FittedMember:
    """The fine-tuned network, or the linear probe where that is the recipe's floor and is not clearly beaten."""
    recipe, fold, loop = pending.session.recipe, pending.fold, pending.loop
    floor = start_member(pending)
    penalty = floor.inverse_penalty if floor else None
    if floor:
        show_probe(floor.validation(fold), floor.method.case_pooling)
    if floor and not floor.method.case_pooling:  # a pooling has seen every case, which would flatten the curve
        record_learning_curve(pending.session, fold, floor)
    if loop:
        floor = floor if recipe.probe == "floor" else None
        tuned = _train(pending, loop, record, has_floor=bool(floor))
        if head := balanced_head(loop) if tuned else None:
            logits = head(loop.features(fold.validation_positions, "Validating").cpu())
            tuned = validate(logits.numpy(), fold, fold.task.neutral_prior)
        loop.objective.cpu()  # make room on the device for the next member
        if tuned and (not floor or tuned.clearly_beats(floor.validation(fold), fold.validation_groups)):
            return hand_over(loop.method, recipe, tuned.logits, loop.best_epoch, penalty, head)
    assert floor
    return hand_over(floor.method, recipe, floor.logits, 0, penalty)


def train_epochs(pending: PendingMember, loop: Loop, record: Record) -> None:
    if pending.resume:
        console.say(f"Resuming after epoch {len(pending.resume.history)}.")
    epochs = loop.epochs(pending.resume)
    if not loop.method.backbone.autocast_dtype:  # perhaps because half precision failed its check
        pending.session.info.device = describe_device(loop.feed.device, "float32")
    for row in epochs:
        record(loop)
        show_epoch(row, sum(loop.stage_epochs))


def _train(pending: PendingMember, loop: Loop, record: Record, has_floor: bool) -> Validation | None:
    """What validation says of the chosen epoch; or nothing, if training diverged before there was one."""
    try:
        train_epochs(pending, loop, record)
    except Diverged:
        if not (loop.best_epoch or has_floor):
            raise
        where = f"epoch {len(loop.history) + 1}" + (f" of fold {loop.fold.number}" if loop.fold.number else "")
        message = f"Training diverged in {where} and stopped there. The best model until then was kept."
        notice = Notice(kind="diverged", level="warning", message=message, advice=MEND_DIVERGENCE)
        pending.session.info.notices.append(notice)
        console.warn(f"{message} {MEND_DIVERGENCE}")
    return loop.finish() if loop.best_epoch else None
