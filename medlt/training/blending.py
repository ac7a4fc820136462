"""From fitted members to a model: their shares, and then one calibration. Both are chosen on validation data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import softmax

from medlt.model.blend import blended
from medlt.run.models import FittedModel, MemberSpec
from medlt.training.handover import FittedMember
from medlt.training.validation import Fold, Validation, validate


class Blend(NamedTuple):
    members: list[MemberSpec]
    validation: Validation
    epoch: int  # the first member's


def blend(members: Sequence[FittedMember], fold: Fold) -> Blend:
    """Each of several members is calibrated alone, and gets the share that minimises the balanced log loss."""
    prefix = f"fold{fold.number}." if fold.number else ""
    specs = [own.spec.model_copy(update={"prefix": f"{prefix}member{n}."}) for n, own in enumerate(members, 1)]
    if len(members) == 1:
        return Blend(specs, members[0].validation, members[0].epoch)
    probabilities = np.stack([own.validation.probabilities for own in members], axis=-1)

    def loss(scores: np.ndarray) -> float:
        return fold.task.balanced_losses(probabilities @ softmax(scores), fold.validation_truths, fold.prevalence).sum()

    shares = softmax(minimize(loss, np.zeros(len(members)), method="L-BFGS-B").x)
    specs = [
        spec.model_copy(update=own.validation.scaling.model_dump() | {"share": float(share)})
        for spec, own, share in zip(specs, members, shares, strict=True)
    ]
    logits = blended(fold.task, specs, [torch.from_numpy(own.validation.logits) for own in members]).numpy()
    return Blend(specs, validate(logits, fold, fold.prevalence), members[0].epoch)


def calibrate(blend: Blend, fold: Fold, decision_rule: str) -> FittedModel:
    task, probabilities, truths = fold.task, blend.validation.probabilities, fold.validation_truths
    risks = {
        code: task.fit_risk(probabilities, truths, of, fold.training_truths) for code, of in fold.questions.items()
    }
    return FittedModel.model_validate(
        blend.validation.scaling.model_dump()
        | {
            "members": blend.members,
            "class_counts": fold.class_counts.tolist(),
            "known_counts": fold.known_counts.tolist(),
            "thresholds": task.choose_thresholds(probabilities, truths),
            "risks": {code: scaling for code, scaling in risks.items() if scaling},
            "decision_rule": decision_rule,
            "fold": fold.number,
            "epoch": blend.epoch,
            "chosen_by": "validation" if fold.validation_can_choose or not blend.epoch else "last",
            "kept_probe": not blend.epoch,
        }
    )
