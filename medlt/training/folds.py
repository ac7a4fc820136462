"""Train each member of each fold, keeping the run's files current so that it can stop at any moment."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
from safetensors.torch import load_file

from medlt import distributed
from medlt.model.storage import save_tensors
from medlt.run.contents import of_fold
from medlt.run.folder import Run
from medlt.run.models import FittedModel
from medlt.run.schema import RunInfo
from medlt.training.blending import blend, calibrate
from medlt.training.checkpoint import Checkpoint
from medlt.training.display import show_choice, show_member
from medlt.training.handover import FittedMember
from medlt.training.loop import Loop
from medlt.training.members import PendingMember, fit_member, prepare_member
from medlt.training.session import Session
from medlt.training.stopwatch import add_time, phase

_TRAINING_PER_CHECKPOINT_TIME = 20  # fast epochs skip checkpoints, so that saving takes at most 5% of the time


class Checkpoints:
    """Saves the loop's state beside the `members` of its model that are already fitted."""

    def __init__(self, run: Run, info: RunInfo, resume: Checkpoint | None) -> None:
        self.run, self.info, self._due = run, info, 0.0
        self.members = list(resume.members) if resume else []

    def save(self, loop: Loop) -> None:
        distributed.on_main(partial(self._save, loop))

    def _save(self, loop: Loop) -> None:
        if (started := time.monotonic()) >= self._due:
            add_time(self.info)
            self.run.write_info(self.info)
            replace(loop.checkpoint(), members=self.members).save(self.run.checkpoint_file)
            self._due = time.monotonic() + _TRAINING_PER_CHECKPOINT_TIME * (time.monotonic() - started)


def checkpoint_of(run: Run | None, fold: int | None) -> Checkpoint | None:
    checkpoint = Checkpoint.load(run.checkpoint_file) if run and run.checkpoint_file.exists() else None
    return checkpoint if checkpoint and checkpoint.fold == fold else None


@phase("training")
def next_fold(session: Session, run: Run | None) -> PendingMember | None:
    """The first member that `run` has not finished, ready to train."""
    folds, done = session.recipe.split.folds, len(session.info.models)
    if done == folds:
        return None
    number = done + 1 if folds > 1 else None
    resume, rows = checkpoint_of(run, number), of_fold(session.split, number)
    if run is None:  # a new run: refuse a later member now, and not after hours of training the first
        for later in session.members[1:]:
            prepare_member(later, number, rows)
    return prepare_member(session.members[len(resume.members) if resume else 0], number, rows, resume)


@phase("training")
def train_fold(run: Run, session: Session, pending: PendingMember, log: Callable[[dict[str, Any]], None]) -> None:
    """From `pending` on, fit the fold's members. Blend and calibrate them, and add the model to the run."""
    info, fold, checkpoints = session.info, pending.fold, Checkpoints(run, session.info, pending.resume)
    members, several = checkpoints.members, len(session.members) > 1

    def write_history(loop: Loop) -> None:
        own = pd.DataFrame(loop.history).assign(**{"member": len(members) + 1} if several else {})
        keys, history = list(own.filter(["fold", "member"])), run.read_history().to_dict("records")
        earlier = [row for row in history if [row[key] for key in keys] < own[keys].iloc[0].tolist()]
        run.write_history(pd.DataFrame(earlier + own.to_dict("records")))
        log(own.to_dict("records")[-1])

    def record(loop: Loop) -> None:
        distributed.on_main(partial(write_history, loop))
        checkpoints.save(loop)

    for place, own in enumerate(session.members[len(members) :]):
        if place:
            pending = prepare_member(own, fold.number, of_fold(session.split, fold.number))
        show_member(own.recipe, len(members), len(session.members))
        members.append(fit_member(pending, record))
    model = calibrate(blend(members, fold), fold, session.recipe.decision_rule)
    show_choice(model, info.card, session.recipe)
    add_time(info)
    info.models.append(model)
    distributed.on_main(partial(store_model, run, info, model, members))


def store_model(run: Run, info: RunInfo, model: FittedModel, members: Sequence[FittedMember]) -> None:
    """`info` lists the model already."""
    # Cloned, since some systems cannot replace a file that is still mapped into memory.
    earlier = load_file(run.weights_file) if model is not info.models[0] else {}
    tensors = {name: tensor.clone() for name, tensor in earlier.items()}
    for spec, member in zip(model.members, members, strict=True):
        tensors |= {spec.prefix + name: tensor for name, tensor in member.tensors.items()}
    with run.writing(run.weights_file) as file:
        save_tensors(file, tensors)
    run.write_info(info)
    run.checkpoint_file.unlink(missing_ok=True)
