"""De-confounded training with total direct effect at inference."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from medlt import distributed
from medlt.errors import MedltError
from medlt.methods.base import Batch, Method, Start
from medlt.settings import Settings


class TotalDirectEffect(Method):
    """Per head, s_c = (scale / heads) · w_c·x̂ / (‖w_c‖ + γ). Inference takes the mean feature's direction out of x̂."""

    summary = "To remove the drift of all features towards the common classes."
    paper = "Tang et al., NeurIPS 2020"
    removes_prior = True
    feature_mean: Tensor

    class Options(Settings):
        heads: int = Field(2, ge=1)
        scale: float = Field(16.0, gt=0)
        gamma: float = Field(1 / 32, ge=0)
        alpha: float = Field(2.0, ge=0)
        momentum: float = Field(0.995, ge=0, lt=1)

    def build(self) -> None:
        width, self.unit_parts = self.backbone.width, self.options.heads
        if width % self.options.heads:
            raise MedltError(f"method_options.heads: expected a divisor of {width}, found {self.options.heads}.")
        self.classifier = nn.Linear(width, self.classes, bias=False)
        self.register_buffer("feature_mean", torch.zeros(width))

    @torch.no_grad()
    def start_from(self, start: Start) -> None:
        self.classifier.weight.copy_(self._unit_heads(start.class_means).flatten(1))

    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        batch_mean = distributed.summed(features.detach().mean(0)) / distributed.world_size()
        self.feature_mean.lerp_(batch_mean, 1 - self.options.momentum)
        return cross_entropy(self.training_logits(features), batch.labels)

    def training_logits(self, features: Tensor) -> Tensor:
        return self._classify(self._unit_heads(features))

    def logits(self, features: Tensor) -> Tensor:
        units, direction = self._unit_heads(features), self._unit_heads(self.feature_mean)
        return self._classify(units - self.options.alpha * (units * direction).sum(-1, keepdim=True) * direction)

    def geometry(self, features: Tensor) -> Tensor:
        return self._unit_heads(features).flatten(1) / self.options.heads**0.5

    def _unit_heads(self, features: Tensor) -> Tensor:
        return normalize(features.unflatten(-1, (self.options.heads, -1)), dim=-1)

    def _classify(self, units: Tensor) -> Tensor:
        weights = self.classifier.weight.unflatten(1, (self.options.heads, -1))
        weights = weights / (weights.norm(dim=2, keepdim=True) + self.options.gamma)
        return self.options.scale / self.options.heads * units.flatten(1) @ weights.flatten(1).T
