"""Train each fold of a run, keeping its files current so that it can stop at any moment."""

import copy
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file

from medlt import console, distributed
from medlt.backbones.adapters import merged_weights
from medlt.backbones.backbone import Backbone
from medlt.backbones.from_recipe import backbone_for
from medlt.backbones.storage import save_tensors, weights_prefix
from medlt.errors import MedltError, listing
from medlt.methods.base import Method, Objective
from medlt.methods.ifl import Ifl
from medlt.methods.registry import find_method, trainable_method
from medlt.recipe.schema import Recipe
from medlt.run.folder import Run
from medlt.run.notices import Notice
from medlt.run.provenance import SPLIT_COLUMNS
from medlt.run.schema import FittedModel, RunInfo
from medlt.training.checkpoint import Checkpoint, Tensors
from medlt.training.display import show_choice, show_epoch, show_probe
from medlt.training.floor import fit_floor
from medlt.training.loop import Loop, seed_everything
from medlt.training.session import Session
from medlt.training.starting_run import StartingRun
from medlt.training.steps import MEND_DIVERGENCE, Diverged
from medlt.training.stopwatch import add_time, phase
from medlt.training.validation import Fold, Validation

_TRAINING_PER_CHECKPOINT_TIME = 20  # fast epochs skip checkpoints, so that saving takes at most 5% of the time


def split_folds(split: pd.DataFrame) -> dict[int | None, pd.DataFrame]:
    if "fold" not in split:
        return {None: split}
    return {int(number): split[split["fold"] == number] for number in sorted(split["fold"].unique())}


class PendingFold(NamedTuple):
    fold: Fold
    loop: Loop | None  # none for the probe alone
    probe: Method | None  # not yet fitted
    starts_from_probe: bool
    resume: Checkpoint | None


@phase("training")
def next_fold(session: Session, run: Run | None) -> PendingFold | None:
    """The first fold that `run` has not finished, ready to train."""
    remaining = list(split_folds(session.split).items())[len(session.info.models) :]
    if not remaining:
        return None
    recipe, fold = session.recipe, _fold(session, *remaining[0])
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
    has_head = resume or (starting and starting.pass_on_head(method, session.info.classes))
    objective: Objective = method
    if recipe.ifl:
        objective = Ifl(method, recipe.ifl_options, len(fold.training_positions), _levels(session, remaining[0][1]))
    return PendingFold(fold, Loop(objective, method, recipe, session.feed, fold), probe, not has_head, resume)


def _built(recipe: Recipe, backbone: Backbone, fold: Fold, session: Session) -> Method:
    method = trainable_method(recipe, backbone, fold.pool.class_counts, session.info.card.task)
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
        class_counts=(truths == 1).sum(0),
        known_counts=(~np.isnan(truths)).sum(0),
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
    """Train to the end, store the chosen weights, and add the fold to the session's `info`."""
    info, recipe, fold, loop = session.info, session.recipe, pending.fold, pending.loop
    floor = fit_floor(pending.probe, recipe, session.feed, fold) if pending.probe else None
    if floor:
        show_probe(floor.validation)
    if floor and loop and pending.starts_from_probe:
        loop.method.start_from(floor.start)
    if loop and recipe.probe != "floor":
        floor = None
    tuned = _train(run, info, loop, pending.resume, log, has_floor=bool(floor)) if loop else None

    if loop and tuned and (not floor or tuned.clearly_beats(floor.validation, fold.validation_groups)):
        weights, fitted = merged_weights(loop.method), _fitted(fold, tuned, loop.best_epoch)
    else:
        assert floor
        weights, fitted = floor.method.state_dict(), _fitted(fold, floor.validation, epoch=0)
    show_choice(fitted, info.card, recipe)
    add_time(info)
    distributed.on_main(partial(_store, run, info, weights, fitted))
    info.models.append(fitted)
    if loop:
        loop.objective.cpu()  # make room on the device for the next fold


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
    try:
        for row in loop.epochs(resume):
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


def _fitted(fold: Fold, validation: Validation, epoch: int) -> FittedModel:
    return FittedModel(
        fold=fold.number,
        epoch=epoch,
        chosen_by="validation" if fold.validation_can_choose or not epoch else "last",
        kept_probe=not epoch,
        class_counts=fold.class_counts.tolist(),
        known_counts=fold.known_counts.tolist(),
        thresholds=validation.thresholds,
        temperature=validation.temperature,
        offsets=validation.offsets.tolist(),
    )


def _store(run: Run, info: RunInfo, weights: Tensors, fitted: FittedModel) -> None:
    # Cloned, since some systems cannot replace a file that is still mapped into memory.
    earlier = {name: tensor.clone() for name, tensor in load_file(run.weights_file).items()} if info.models else {}
    prefix = weights_prefix(fitted.fold)
    with run.writing(run.weights_file) as file:
        save_tensors(file, earlier | {prefix + name: tensor for name, tensor in weights.items()})
    run.write_info(info.model_copy(update={"models": [*info.models, fitted]}))
    run.checkpoint_file.unlink(missing_ok=True)
