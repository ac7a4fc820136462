"""Learn features with cross-entropy, then rebalance the classifier alone (Kang et al., ICLR 2020)."""

import math

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from medlt.methods.base import Batch, Epoch, Method
from medlt.methods.sampling import Pool
from medlt.settings import Settings


class _Decoupled(Method):
    paper = "Kang et al., ICLR 2020"
    cost = 1.05
    rebalancing = False

    class Options(Settings):
        extra_epochs: float = Field(0.1, gt=0, le=10)  # as a share of the first stage, rounded up

    def stage_epochs(self, epochs: int) -> list[int]:
        return [epochs, math.ceil(round(self.options.extra_epochs * epochs, 9))]

    def begin_stage(self, stage: int) -> None:
        self.rebalancing = self.removes_prior = stage == 1
        if self.rebalancing:
            self.backbone.requires_grad_(False)

    def draw(self, pool: Pool) -> Tensor:
        return pool.by_class(torch.ones(self.classes)) if self.rebalancing else pool.shuffled()

    def is_complete(self, epoch: Epoch) -> bool:
        return self.rebalancing

    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        return cross_entropy(self.logits(features), batch.labels)


class ClassifierRetraining(_Decoupled):
    summary = "When the features are good and only the classifier is biased."

    def begin_stage(self, stage: int) -> None:
        super().begin_stage(stage)
        if self.rebalancing:
            # From zero: a short stage cannot unlearn a random start.
            for parameter in self.classifier.parameters():
                nn.init.zeros_(parameter)


class LearnableWeightScaling(_Decoupled):
    summary = "As crt, with one number per class to learn: for the smallest tails."

    class Options(_Decoupled.Options):
        scale_rate: float = Field(0.05, gt=0)  # at a fine-tuning rate, a short stage would leave the scales at 1

    def build(self) -> None:
        super().build()
        self.scales = nn.Parameter(torch.ones(self.classes))

    def begin_stage(self, stage: int) -> None:
        super().begin_stage(stage)
        self.classifier.requires_grad_(not self.rebalancing)
        self.scales.requires_grad_(self.rebalancing)

    def peak_rate(self, stage: int, recipe_rate: float) -> float:
        return self.options.scale_rate if stage else recipe_rate

    def logits(self, features: Tensor) -> Tensor:
        return self.classifier(features) * self.scales
