"""Train each fold of a run, keeping its files current so that it can stop at any moment."""

import copy
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
import torch
from safetensors.torch import load_file

from medlt import console, distributed
from medlt.backbones.backbone import Backbone
from medlt.backbones.from_recipe import backbone_for
from medlt.devices import describe_device
from medlt.errors import MedltError, listing
from medlt.methods.base import Method, Objective
from medlt.methods.ifl import Ifl
from medlt.methods.registry import build_method, find_method
from medlt.model.storage import save_tensors
from medlt.recipe.schema import Recipe
from medlt.run.alarms import question_classes
from medlt.run.contents import of_fold
from medlt.run.folder import Run
from medlt.run.models import FittedModel
from medlt.run.notices import Notice
from medlt.run.provenance import SPLIT_COLUMNS
from medlt.run.schema import RunInfo
from medlt.training.blending import blend, calibrate
from medlt.training.checkpoint import Checkpoint
from medlt.training.display import show_choice, show_epoch, show_probe
from medlt.training.floor import fit_floor
from medlt.training.handover import FittedMember, hand_over
from medlt.training.loop import Loop, seed_everything
from medlt.training.session import Session
from medlt.training.starting_run import StartingRun
from medlt.training.steps import MEND_DIVERGENCE, Diverged
from medlt.training.stopwatch import add_time, phase
from medlt.training.validation import Fold, Validation

_TRAINING_PER_CHECKPOINT_TIME = 20  # fast epochs skip checkpoints, so that saving takes at most 5% of the time


class PendingFold(NamedTuple):
    fold: Fold
    loop: Loop | None  # none for the probe alone
    probe: Method | None  # not yet fitted
    starts_from_probe: bool
    resume: Checkpoint | None


@phase("training")
def next_fold(session: Session, run: Run | None) -> PendingFold | None:
    """The first fold that `run` has not finished, ready to train."""
    recipe, done = session.recipe, len(session.info.models)
    if done == recipe.split.folds:
        return None
    number = done + 1 if recipe.split.folds > 1 else None
    rows = of_fold(session.split, number)
    fold = _fold(session, number, rows)
    checkpoint = Checkpoint.load(run.checkpoint_file) if run and run.checkpoint_file.exists() else None
    resume = checkpoint if checkpoint and checkpoint.fold == fold.number else None
    probing = not recipe.epochs or recipe.probe == "floor" or (recipe.probe == "start" and not resume)
    needs_weights = probing or not resume
    starting = StartingRun(recipe.init) if recipe.init and needs_weights else None

    seed_everything(recipe.seed, fold.number or 0)
    backbone = starting.fill(backbone_for(recipe, False)) if starting else backbone_for(recipe, needs_weights)
    probe = _built(recipe.as_probe(), copy.deepcopy(backbone), fold, session) if probing else None
    if not recipe.epochs:
        return PendingFold(fold, None, probe, False, None)
    method = _built(recipe, backbone, fold, session)
    has_head = resume or (starting and starting.pass_on_head(method, session.info))
    objective: Objective = method
    if recipe.ifl:
        objective = Ifl(method, recipe.ifl_options, len(fold.training_positions), _levels(session, rows))
    return PendingFold(fold, Loop(objective, method, recipe, session.feed, fold), probe, not has_head, resume)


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
    )


def _levels(session: Session, rows: pd.DataFrame) -> torch.Tensor | None:
    """Each training image's value in the column that IFL's environments come from, as a number."""
    if (column := session.recipe.ifl_options.column) is None:
        return None
    kept = {name.casefold(): name for name in rows if name not in SPLIT_COLUMNS}
    if column.casefold() not in kept:
        raise MedltError(
            f"ifl_options.column: expected a metadata column ({listing(kept.values()) or 'none was kept'}), found "
            f"'{column}'. 'medlt inspect' lists the columns that are kept, and data.metadata_columns names others."
        )
    levels, values = pd.factorize(rows.loc[rows["split"] == "train", kept[column.casefold()]])
    if len(values) < 2:
        raise MedltError(f"ifl_options.column: every training image has the same '{column}', so it divides nothing.")
    return torch.tensor(levels)


@phase("training")
def train_fold(run: Run, session: Session, pending: PendingFold, log: Callable[[dict[str, Any]], None]) -> None:
    """Fit, blend and calibrate the fold's model, store it, and add it to the session's `info`."""
    info, members = session.info, [fit_member(run, session, pending, log)]
    model = calibrate(blend(members, pending.fold), pending.fold, session.recipe.decision_rule)
    show_choice(model, info.card, session.recipe)
    add_time(info)
    distributed.on_main(partial(store_model, run, info, model, members))
    info.models.append(model)


def fit_member(run: Run, session: Session, pending: PendingFold, log: Callable[[dict[str, Any]], None]) -> FittedMember:
    """The fine-tuned network, or the linear probe where that is the recipe's floor and is not clearly beaten."""
    recipe, fold, loop = session.recipe, pending.fold, pending.loop
    floor = fit_floor(pending.probe, recipe, session.feed, fold) if pending.probe else None
    if floor:
        show_probe(floor.validation)
    if floor and loop and pending.starts_from_probe:
        loop.method.start_from(floor.start)
    if loop:
        floor = floor if recipe.probe == "floor" else None
        tuned = _train(run, session.info, loop, pending.resume, log, has_floor=bool(floor))
        loop.objective.cpu()  # make room on the device for the next fold
        if tuned and (not floor or tuned.clearly_beats(floor.validation, fold.validation_groups)):
            return hand_over(loop.method, recipe, tuned, loop.best_epoch)
    assert floor
    return hand_over(floor.method, recipe, floor.validation, epoch=0)


def _train(
    run: Run,
    info: RunInfo,
    loop: Loop,
    resume: Checkpoint | None,
    log: Callable[[dict[str, Any]], None],
    has_floor: bool,
) -> Validation | None:
    """What validation says of the chosen epoch; or nothing, if training diverged before there was one."""
    history, number = run.read_history(), loop.fold.number
    earlier_folds = history[history["fold"] < number].to_dict("records") if "fold" in history else []
    next_checkpoint = 0.0

    def record(row: dict[str, Any]) -> None:
        nonlocal next_checkpoint
        run.write_history(pd.DataFrame(earlier_folds + loop.history))
        log(row)
        if (started := time.monotonic()) >= next_checkpoint:
            add_time(info)
            run.write_info(info)
            loop.checkpoint().save(run.checkpoint_file)
            next_checkpoint = time.monotonic() + _TRAINING_PER_CHECKPOINT_TIME * (time.monotonic() - started)

    if resume:
        console.say(f"Resuming after epoch {len(resume.history)}.")
    epochs = loop.epochs(resume)
    if not loop.method.backbone.autocast_dtype:  # perhaps because half precision failed its check
        info.device = describe_device(loop.feed.device, "float32")
    try:
        for row in epochs:
            distributed.on_main(partial(record, row))
            show_epoch(row, sum(loop.stage_epochs))
    except Diverged:
        if not (loop.best_epoch or has_floor):
            raise
        where = f"epoch {len(loop.history) + 1}" + (f" of fold {number}" if number else "")
        message = f"Training diverged in {where} and stopped there. The best model until then was kept."
        info.notices.append(Notice(kind="diverged", level="warning", message=message, advice=MEND_DIVERGENCE))
        console.warn(f"{message} {MEND_DIVERGENCE}")
    return loop.finish() if loop.best_epoch else None


def store_model(run: Run, info: RunInfo, model: FittedModel, members: Sequence[FittedMember]) -> None:
    # Cloned, since some systems cannot replace a file that is still mapped into memory.
    tensors = {name: tensor.clone() for name, tensor in load_file(run.weights_file).items()} if info.models else {}
    for spec, member in zip(model.members, members, strict=True):
        tensors |= {spec.prefix + name: tensor for name, tensor in member.tensors.items()}
    with run.writing(run.weights_file) as file:
        save_tensors(file, tensors)
    run.write_info(info.model_copy(update={"models": [*info.models, model]}))
    run.checkpoint_file.unlink(missing_ok=True)
