"""The multi-label methods that have no single-label twin, and classifier retraining."""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import softplus

from medlt.methods import decoupled
from medlt.methods.multi_label.base import FindingsMethod, class_aware_weights, memberships
from medlt.methods.sampling import Pool
from medlt.settings import Settings


class Asymmetric(FindingsMethod):
    """Present: −(1 − p)^γ⁺ log p. Absent: −q^γ⁻ log(1 − q), with q = max(p − margin, 0)."""

    summary = "For several findings an image, when the absent ones swamp the loss."
    paper = "Ridnik et al., ICCV 2021"

    class Options(Settings):
        gamma_present: float = Field(1.0, ge=0)
        gamma_absent: float = Field(4.0, ge=0)
        margin: float = Field(0.05, ge=0, lt=1)
        class_weights: bool = True  # exp(1 − π) for the present and exp(π) for the absent

    def costs(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        options = self.options
        shifted = (logits.sigmoid() - options.margin).clamp(1e-12, 1 - 1e-7)  # the power and the log stay finite
        if_present = (-options.gamma_present * softplus(logits)).exp() * softplus(-logits)
        if_absent = -(shifted**options.gamma_absent) * torch.log1p(-shifted)
        if not options.class_weights:
            return if_present, if_absent
        return (1 - self.prior).exp() * if_present, self.prior.exp() * if_absent


class DistributionBalanced(FindingsMethod):
    """Findings are drawn equally often, and weights undo what that does to those that occur together."""

    summary = "For several findings an image, when rare ones come with common ones."
    paper = "Wu et al., ECCV 2020"
    frequencies: Tensor  # in the training images, with "no finding" last
    thresholds: Tensor  # ν of the paper

    class Options(Settings):
        lift: float = Field(0.1, ge=0)  # α, β and μ of the paper
        steepness: float = Field(10.0, gt=0)
        centre: float = Field(0.2, ge=0, le=1)
        absent_scale: float = Field(2.0, gt=0)  # λ and κ
        bias_share: float = Field(0.05, ge=0)

    def build(self) -> None:
        super().build()
        self.register_buffer("frequencies", torch.ones(self.classes + 1))
        self.register_buffer("thresholds", torch.zeros(self.classes))

    def meet(self, pool: Pool) -> None:
        self.frequencies.copy_(memberships(pool.answers).sum(0).clamp(min=1))
        shares = pool.answers.nanmean(0).nan_to_num(0.5)
        self.thresholds.copy_(-self.options.bias_share * shares.logit(eps=1e-6))
        super().meet(pool)

    def image_weights(self, pool: Pool) -> Tensor:
        return class_aware_weights(pool.answers)

    def cell_weights(self, truths: Tensor) -> Tensor:
        options, rarity = self.options, 1 / self.frequencies.to(truths.device)
        wanted_over_drawn = rarity[:-1] / (memberships(truths) @ rarity).clamp(min=1e-12)[:, None]
        return options.lift + (options.steepness * (wanted_over_drawn - options.centre)).sigmoid()

    def costs(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        logits, scale = logits - self.thresholds, self.options.absent_scale
        return softplus(-logits), softplus(scale * logits) / scale


class ClassifierRetraining(FindingsMethod, decoupled.ClassifierRetraining):
    def begin_stage(self, stage: int) -> None:
        super().begin_stage(stage)
        self.removes_prior = False  # drawn equally often, each finding is still absent from most images

    def image_weights(self, pool: Pool) -> Tensor | None:
        return class_aware_weights(pool.answers) if self.rebalancing else None
