"""From fitted members to a model: their shares, and then one calibration. Both are chosen on validation data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from scipy.stats import hmean

from medlt.model.blend import blended
from medlt.run.models import FittedModel, MemberSpec, Scaling
from medlt.training.handover import FittedMember
from medlt.training.validation import Fold, validate


class Blend(NamedTuple):
    members: list[MemberSpec]
    scaling: Scaling
    probabilities: np.ndarray  # of the validation images


def blend(members: Sequence[FittedMember], fold: Fold) -> Blend:
    """Each of several members is calibrated alone, and gets the share that minimises the balanced log loss."""
    prefix = f"fold{fold.number}." if fold.number else ""
    specs = [own.spec.model_copy(update={"prefix": f"{prefix}member{n}."}) for n, own in enumerate(members, 1)]
    alone = [validate(own.logits, fold, np.array(own.spec.declared_prior)) for own in members]
    if len(members) == 1:
        return Blend(specs, alone[0].scaling, alone[0].probabilities)
    shares, logits = _shares(np.stack([own.probabilities for own in alone], axis=-1), fold), []
    for spec, member, own, share in zip(specs, members, alone, shares, strict=True):
        spec.temperature, spec.offsets, spec.share = own.scaling.temperature, own.scaling.offsets, float(share)
        logits.append(torch.from_numpy(member.logits))
    # A mean of probabilities is too timid. Its correction goes into the members, so that folds can be averaged exactly.
    sharpening = validate(blended(fold.task, specs, logits).numpy(), fold, fold.prevalence).scaling
    specs = [spec.model_copy(update=spec.followed_by(sharpening)) for spec in specs]
    probabilities = fold.task.activate(blended(fold.task, specs, logits)).numpy()
    return Blend(specs, Scaling(offsets=[0.0] * len(fold.task.codes)), probabilities)


def _shares(probabilities: np.ndarray, fold: Fold) -> np.ndarray:
    """A Dirichlet prior, worth one case for each member, keeps them even where the rare classes have few cases."""
    counts = (fold.validation_truths == 1).sum(0)
    cases = np.count_nonzero(counts) * hmean(counts[counts > 0]) if counts.any() else 1

    def loss(scores: np.ndarray) -> float:
        mean = probabilities @ softmax(scores)
        losses = fold.task.balanced_losses(mean, fold.validation_truths, fold.prevalence)
        return cases * losses.sum() - log_softmax(scores).sum()

    return softmax(minimize(loss, np.zeros(probabilities.shape[-1]), method="L-BFGS-B").x)


def calibrate(blend: Blend, fold: Fold, decision_rule: str) -> FittedModel:
    task, probabilities, truths = fold.task, blend.probabilities, fold.validation_truths
    epoch = next((member.epoch for member in blend.members if member.epoch), 0)
    risks = {
        code: task.fit_risk(probabilities, truths, of, fold.training_truths) for code, of in fold.questions.items()
    }
    return FittedModel.model_validate(
        blend.scaling.model_dump()
        | {
            "members": blend.members,
            "class_counts": fold.class_counts.tolist(),
            "known_counts": fold.known_counts.tolist(),
            "thresholds": task.choose_thresholds(probabilities, truths, decision_rule),
            "risks": {code: scaling for code, scaling in risks.items() if scaling},
            "decision_rule": decision_rule,
            "fold": fold.number,
            "epoch": epoch,
            "chosen_by": "validation" if fold.validation_can_choose or not epoch else "last",
            "kept_probe": not epoch,
        }
    )
