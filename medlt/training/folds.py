"""Train each fold of a run, keeping its files current so that it can stop at any moment."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
import torch
from safetensors.torch import load_file

from medlt import console, distributed
from medlt.methods.ifl import Ifl
from medlt.methods.registry import build_method
from medlt.methods.sampling import Pool
from medlt.models.factory import backbone_for
from medlt.models.storage import save_tensors, weights_prefix
from medlt.run.folder import Run
from medlt.run.schema import FittedModel, RunInfo
from medlt.training.checkpoint import Checkpoint
from medlt.training.display import show_choice, show_epoch
from medlt.training.loop import Fold, Loop, seed_everything
from medlt.training.session import Session

_GROUPS_NEEDED_TO_CHOOSE = 5
_TRAINING_PER_CHECKPOINT_TIME = 20  # fast epochs skip checkpoints, so that saving takes at most 5% of the time


def split_folds(split: pd.DataFrame) -> dict[int | None, pd.DataFrame]:
    if "fold" not in split:
        return {None: split}
    return {int(number): split[split["fold"] == number] for number in sorted(split["fold"].unique())}


class PendingFold(NamedTuple):
    loop: Loop
    resume: Checkpoint | None


def next_fold(session: Session, run: Run | None) -> PendingFold | None:
    """The first fold that `run` has not finished, ready to train."""
    remaining = list(split_folds(session.split).items())[len(session.info.models) :]
    if not remaining:
        return None
    number, rows = remaining[0]
    checkpoint = Checkpoint.load(run.checkpoint_file) if run and run.checkpoint_file.exists() else None
    resume = checkpoint if checkpoint and checkpoint.fold == number else None
    return PendingFold(_build_loop(session, number, rows, load_weights=resume is None), resume)


def _build_loop(session: Session, number: int | None, rows: pd.DataFrame, load_weights: bool) -> Loop:
    recipe, codes, feed = session.recipe, session.info.classes, session.feed
    training, validation = (rows[rows["split"] == part] for part in ("train", "val"))
    labels, validation_labels = (pd.Index(codes).get_indexer(part["label"]) for part in (training, validation))
    pool = Pool(torch.tensor(labels), len(codes), recipe.max_images_per_class)
    groups = validation.groupby("label")["group"].nunique().reindex(codes, fill_value=0)
    positions = [torch.tensor(part.index.to_numpy()) for part in (training, validation)]
    fold = Fold(number, pool, positions[0], positions[1], validation_labels, groups.min() >= _GROUPS_NEEDED_TO_CHOOSE)

    seed_everything(recipe.seed, number or 0)
    method = build_method(recipe, backbone_for(recipe, load_weights), pool.counts)
    objective = Ifl(method, recipe.ifl_options, len(training)) if recipe.ifl else method
    return Loop(objective, method, recipe, feed, fold)


def train_fold(run: Run, info: RunInfo, pending: PendingFold, log: Callable[[dict[str, Any]], None]) -> None:
    """Train to the end, store the chosen weights, and add the fold to `info`."""
    loop, resume = pending
    history, number = run.read_history(), loop.fold.number
    earlier_folds = history[history["fold"] < number].to_dict("records") if "fold" in history else []
    next_checkpoint = 0.0

    def record(row: dict[str, Any]) -> None:
        nonlocal next_checkpoint
        run.write_history(pd.DataFrame(earlier_folds + loop.history))
        log(row)
        if (started := time.monotonic()) >= next_checkpoint:
            loop.checkpoint().save(run.checkpoint_file)
            next_checkpoint = time.monotonic() + _TRAINING_PER_CHECKPOINT_TIME * (time.monotonic() - started)

    if resume:
        console.say(f"Resuming after epoch {len(resume.history)}.")
    for row in loop.epochs(resume):
        distributed.on_main(partial(record, row))
        show_epoch(row, sum(loop.stage_epochs))
    fitted = loop.finish()
    show_choice(fitted, info.card)
    distributed.on_main(partial(_store, run, info, loop, fitted))
    info.models.append(fitted)
    loop.objective.cpu()  # make room on the device for the next fold


def _store(run: Run, info: RunInfo, loop: Loop, fitted: FittedModel) -> None:
    # Cloned, since some systems cannot replace a file that is still mapped into memory.
    earlier = {name: tensor.clone() for name, tensor in load_file(run.weights_file).items()} if info.models else {}
    prefix = weights_prefix(fitted.fold)
    with run.writing(run.weights_file) as file:
        save_tensors(file, earlier | {prefix + name: tensor for name, tensor in loop.best_model.items()})
    run.write_info(info.model_copy(update={"models": [*info.models, fitted]}))
    run.checkpoint_file.unlink(missing_ok=True)
