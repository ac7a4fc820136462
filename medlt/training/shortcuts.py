"""What `--ifl` does about a shortcut: divide the training images by it, and fit heads that cannot gain from it."""

from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from medlt import console, distributed
from medlt.errors import MedltError, listing
from medlt.methods.environments import discover
from medlt.methods.probe import fit_probe
from medlt.model.heads import LinearHead
from medlt.run.notices import Notice
from medlt.run.provenance import SPLIT_COLUMNS
from medlt.training.floor import USUAL_INVERSE_PENALTY, taking_turns
from medlt.training.loop import Loop
from medlt.training.session import Session, pretrained_features

_KIND = "shortcut_removed"
_IMAGES_FOR_A_HEAD = 4000


def environments_of(session: Session, fold: int | None, training: pd.DataFrame) -> Tensor | None:
    """A number for each training image: its value in IFL's column, or whether it has a clear trace that was found.

    The first member decides for all, or one that kept the shortcut would win the blend. A refit has the fold 0.
    """
    session = session.first_member or session
    recipe, info = session.recipe, session.info
    if not recipe.ifl:
        return None
    if column := recipe.ifl_options.column:
        levels, subject = _levels_in(training, column), f"the values of the column '{column}'"
    elif recipe.ifl_options.discover and (recipe.pretrained or recipe.weights):
        present, positions = info.task.truths(training["label"]) == 1, torch.tensor(training.index.to_numpy())
        features = partial(pretrained_features, recipe, session.feed, positions)
        found = distributed.on_main(lambda: discover(features(), present))
        # A refit follows the first training, whose calibration it takes.
        if not found or not (any(own.kind == _KIND for own in info.notices) if fold == 0 else found.is_clear):
            return None
        levels, sick = found.has_trace, present[:, found.target]
        subject = (
            f"the images with and without a trace that was found in {levels[sick].mean():.0%} of the training images "
            f"of {info.card.classes[found.target].name} and {levels[~sick].mean():.0%} of the others"
        )
    else:
        return None
    notice = Notice(
        kind=_KIND,
        level="note",
        message=f"{f'In fold {fold}, t' if fold else 'T'}o remove a shortcut, each class gives equal weight to "
        f"{subject}. Figures that the shortcut had helped are lower for it.",
        advice="" if column else "To see the trace, run 'medlt shortcuts'. To keep it, set ifl_options.discover=false.",
    )
    if fold != 0 and notice not in info.notices:
        info.notices.append(notice)
        console.say(f"{notice.message} {notice.advice}".strip())
    return torch.tensor(levels).long()


def _levels_in(training: pd.DataFrame, column: str) -> np.ndarray:
    kept = {name.casefold(): name for name in training if name not in SPLIT_COLUMNS}
    if column.casefold() not in kept:
        raise MedltError(
            f"ifl_options.column: expected a metadata column ({listing(kept.values()) or 'none was kept'}), found "
            f"'{column}'. 'medlt inspect' lists the columns that are kept, and data.metadata_columns names others."
        )
    levels, values = pd.factorize(training[kept[column.casefold()]])
    if len(values) < 2:
        raise MedltError(f"ifl_options.column: every training image has the same '{column}', so it divides nothing.")
    return levels


@torch.no_grad()
def balanced_head(loop: Loop) -> LinearHead | None:
    """A new head for the trained backbone, fitted with each class's environments weighing the same, if it has any."""
    fold, labels = loop.fold, loop.fold.pool.labels
    if (environments := fold.environments) is None:
        return None
    chosen = taking_turns(fold.strata, _IMAGES_FOR_A_HEAD)
    loop.method.backbone.set_precision(None)
    features = loop.features(fold.training_positions[chosen], "Fitting a balanced head").cpu()
    fit = partial(fit_probe, features, labels[chosen], USUAL_INVERSE_PENALTY, fold.ordinal, environments[chosen])
    return LinearHead(*distributed.on_main(fit)).requires_grad_(False)
