"""Cross-entropy, and the methods that change only its loss, its input or its logits.

All but RandAug also serve several findings an image, through `multi_label.base.for_findings`.
"""

from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor

from medlt.methods.base import Batch, Method
from medlt.settings import Settings


class CrossEntropy(Method):
    summary = "The baseline that every other method must beat."


class Focal(Method):
    """(1 − p_y)^γ times the cross-entropy."""

    summary = "When easy images swamp the loss."
    paper = "Lin et al., ICCV 2017"

    class Options(Settings):
        gamma: float = Field(2.0, ge=0)

    def focused(self, losses: Tensor) -> Tensor:
        missed = (-torch.expm1(-losses)).clamp(min=1e-12)  # the power has no gradient at 0 for γ < 1
        return missed**self.options.gamma * losses


class BalancedSoftmax(Method):
    """Cross-entropy of s + log π."""

    summary = "A strong first choice at no extra cost."
    paper = "Ren et al., NeurIPS 2020"
    removes_prior = True

    def compensated(self, logits: Tensor) -> Tensor:
        return logits + self.logits_of(self.prior)


class LogitAdjust(Method):
    """Train with cross-entropy; predict with s − log π."""

    summary = "To see what moving the decision boundary alone achieves."
    paper = "Menon et al., ICLR 2021"
    removes_prior = True

    def logits(self, features: Tensor) -> Tensor:
        return self.classifier(features) - self.logits_of(self.prior)


class Mixup(Method):
    """Blend each image and its label with a neighbour in the shuffled batch, by a share drawn from Beta(1, 1)."""

    summary = "Against overconfidence in long runs."
    paper = "Zhang et al., ICLR 2018"

    def mix(self, batch: Batch) -> Batch:
        share = torch.rand((), device=batch.images.device)  # Beta(1, 1) is uniform
        blended = {name: rows.lerp(rows.roll(1, 0), share) for name, rows in vars(batch).items() if name != "labels"}
        return replace(batch, **blended)


class RandAug(Method):
    summary = "Against overfitting, where colour is not the diagnosis."
    paper = "Cubuk et al., NeurIPS 2020"
    views = ("randaugment",)
