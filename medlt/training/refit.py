"""`--refit`: the run's model trained once more on all its images, with every choice that validation made for it."""

from dataclasses import replace
from functools import partial
from statistics import median_high, mode
from typing import Any

import numpy as np
import torch

from medlt import console, distributed
from medlt.run.folder import Run
from medlt.run.models import FittedModel, MemberSpec
from medlt.run.notices import Notice
from medlt.training.display import show_member
from medlt.training.folds import Checkpoints, checkpoint_of, store_model
from medlt.training.handover import FittedMember, hand_over
from medlt.training.members import PendingMember, Record, prepare_member, start_member, train_epochs
from medlt.training.session import Session
from medlt.training.shortcuts import balanced_head
from medlt.training.steps import Diverged
from medlt.training.stopwatch import add_time, phase

_FOLD = 0  # in seeds and checkpoints; true folds count from 1
_NOTICE = Notice(
    kind="refitted",
    level="warning",
    message="The model that predicts was trained again on all the images, the test images too. These figures, and its "
    "calibration and thresholds, come from the first training, which never saw a test image.",
    advice="To measure the refitted model itself, use 'medlt evaluate' on other data.",
)
_DIVERGED = Notice(kind="diverged", level="warning", message="The refit diverged, so the first model predicts.")


@phase("refit")
def refit_model(run: Run, session: Session) -> None:
    info, resume = session.info, checkpoint_of(run, _FOLD)
    rows, checkpoints = session.split.drop_duplicates("id").assign(split="train"), Checkpoints(run, info, resume)
    members, choices = checkpoints.members, _choices(info.models)
    console.say(f"Refitting on all {len(rows):,} images.", style="bold")
    for own, chosen in list(zip(session.members, choices, strict=True))[len(members) :]:
        recipe = own.recipe if chosen[0].epoch else own.recipe.as_probe()
        show_member(recipe, len(members), len(choices))
        pending, resume = prepare_member(replace(own, recipe=recipe), _FOLD, rows, resume), None
        try:
            members.append(_repeated(pending, chosen, checkpoints.save))
        except Diverged:  # the first model must still be scored
            info.notices.append(_DIVERGED)
            console.warn(_DIVERGED.message)
            distributed.on_main(partial(run.checkpoint_file.unlink, missing_ok=True))
            return
    specs = [own.spec.model_copy(update={"prefix": f"refit.member{n}."}) for n, own in enumerate(members, 1)]
    unscaled = {"temperature": 1.0, "offsets": [0.0] * len(info.classes)}  # the members carry the calibration
    info.refitted = info.model(None).model_copy(update={"members": specs} | unscaled)
    info.notices.append(_NOTICE)
    add_time(info)
    distributed.on_main(partial(store_model, run, info, info.refitted, members))


def _choices(models: list[FittedModel]) -> list[list[MemberSpec]]:
    """For each member, its fit in every fold that chose as most did between the probe and the network."""
    kinds = [tuple(member.epoch == 0 for member in model.members) for model in models]
    alike = [model for model, kind in zip(models, kinds, strict=True) if kind == mode(kinds)]
    calibrated = [[own.model_copy(update=own.followed_by(model)) for own in model.members] for model in alike]
    return [list(own) for own in zip(*calibrated, strict=True)]


def _repeated(pending: PendingMember, chosen: list[MemberSpec], record: Record) -> FittedMember:
    """With the middle epoch and penalty and the commonest pooling of `chosen`, and their mean share and calibration."""
    session, loop, epoch = pending.session, pending.loop, median_high(own.epoch for own in chosen)
    penalty = median_high(own.inverse_penalty or 0 for own in chosen) or None
    floor = start_member(pending, penalty, mode(own.pooling.kind if own.pooling else None for own in chosen))
    if loop:
        loop.stop_after = epoch
        train_epochs(pending, loop, record)
    fitted = loop or floor
    assert fitted
    method, head = fitted.method, balanced_head(loop) if loop else None
    member = hand_over(method, session.recipe, np.empty((0, 0), np.float32), epoch, penalty, head)

    def carried(own: MemberSpec) -> np.ndarray:
        """More images change the class mix under a cap, and with it the prior that some methods' logits carry."""
        now, before = (method.logits_of(torch.tensor(spec.declared_prior)).numpy() for spec in (member.spec, own))
        return own.offsets - (now - before) / own.temperature

    changes: dict[str, list[Any]] = {
        "temperature": [own.temperature for own in chosen],
        "offsets": [*map(carried, chosen)],
    }
    means = {name: np.mean(values, axis=0).tolist() for name, values in changes.items()}
    share = float(np.mean([own.share for own in chosen]))
    return member._replace(spec=member.spec.model_copy(update=means | {"share": share}))
