"""Methods with cosine classifiers: LDAM, and the experts of RIDE and TADE."""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy, kl_div, normalize

from medlt import distributed
from medlt.methods.base import Batch, Epoch, Method, Schedule, Start
from medlt.methods.heads import CosineClassifier
from medlt.settings import Settings


class _CosineMethod(Method):
    """`classifier` gives cosines (experts, B, K). Inference averages the experts."""

    experts = 1
    removes_prior = True

    class Options(Settings):
        scale: float = Field(30.0, gt=0)

    def build(self) -> None:
        self.unit_parts = self.experts
        if self.experts > 1:
            self.backbone.branch(self.experts)
        self.classifier = CosineClassifier(self.backbone.width, self.classes, self.experts)

    @torch.no_grad()
    def start_from(self, start: Start) -> None:
        self.classifier.weight.copy_(normalize(start.class_means, dim=1))

    def logits(self, features: Tensor) -> Tensor:
        return self.options.scale * self.classifier(features).mean(0)

    def geometry(self, features: Tensor) -> Tensor:
        """Squared distances here are the experts' mean squared distance between unit vectors."""
        return normalize(features.unflatten(1, (self.experts, -1)), dim=2).flatten(1) / self.experts**0.5


class Ldam(_CosineMethod):
    """A margin ∝ n^(−1/4) on the true class, and class weights for the last epochs."""

    summary = "For wider margins around the rare classes."
    paper = "Cao et al., NeurIPS 2019"
    published_schedule: Schedule = "step"

    class Options(_CosineMethod.Options):
        max_margin: float = Field(0.5, ge=0)
        reweight_from: float = Field(0.8, ge=0, lt=1)
        beta: float = Field(0.9999, ge=0, lt=1)

    reweighting = False

    def follow_ifl_code(self) -> None:
        if self.experts == 1:
            self.published_schedule = "late-step"

    def begin_epoch(self, epoch: Epoch) -> None:
        self.reweighting = self.removes_prior = epoch.reached(self.options.reweight_from)

    def is_complete(self, epoch: Epoch) -> bool:
        return self.reweighting

    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        return self.margin_loss(self.classifier(features), batch)

    def margin_loss(self, cosines: Tensor, batch: Batch) -> Tensor:
        """Summed over the experts."""
        margins = self.options.max_margin * (self.class_counts / self.class_counts.min()) ** -0.25
        log_p = (self.options.scale * (cosines - margins * batch.targets)).log_softmax(2)
        losses = -(log_p * batch.targets).sum((0, 2))
        if not self.reweighting:
            return losses.mean()
        weights = (1 / (1 - self.options.beta**self.class_counts))[batch.labels]
        return (weights * losses).sum() * distributed.world_size() / distributed.summed(weights.sum())


class Ride(Ldam):
    """Three LDAM experts, each pushed away from their mean."""

    summary = "For an ensemble's steadiness at part of its cost."
    paper = "Wang et al., ICLR 2021"
    cost = 1.5
    experts = 3

    class Options(Ldam.Options):
        diversity: float = Field(0.2, ge=0)

    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        cosines = self.classifier(features)
        temperatures = torch.ones_like(self.prior)
        if self.reweighting:
            temperatures = 0.02 * self.classes * self.prior + 0.98
            temperatures = temperatures / temperatures.max()
        logits = self.options.scale * cosines / temperatures
        consensus = logits.detach().mean(0).log_softmax(1).expand_as(logits)
        divergence = kl_div(logits.log_softmax(2), consensus, reduction="sum", log_target=True) / len(features)
        return self.margin_loss(cosines, batch) - self.options.diversity * temperatures.mean() ** 2 * divergence


class Tade(_CosineMethod):
    """Three experts, for the training prior, a uniform one and a reversed one."""

    summary = "When the prevalence at the point of use is unknown."
    paper = "Zhang et al., NeurIPS 2022"
    cost = 1.5
    experts = 3
    raw_distances = False

    def follow_ifl_code(self) -> None:
        self.raw_distances = True

    def geometry(self, features: Tensor) -> Tensor:
        return features if self.raw_distances else super().geometry(features)

    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        logits = self.options.scale * self.classifier(features) + self._adjustments()[:, None]
        return self.experts * cross_entropy(logits.flatten(0, 1), batch.labels.repeat(self.experts))

    def declared_prior(self) -> Tensor:
        return (self.prior.log() - self._adjustments().mean(0)).softmax(0)

    def _adjustments(self) -> Tensor:
        log_prior = self.prior.log()
        ascending, order = log_prior.sort(stable=True)
        log_reversed = torch.empty_like(log_prior).scatter(0, order, ascending.flip(0))
        return torch.stack([torch.zeros_like(log_prior), log_prior, log_prior - 2 * log_reversed])
