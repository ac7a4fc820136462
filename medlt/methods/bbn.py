"""The bilateral-branch network."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from medlt.methods.base import Batch, Epoch, Method
from medlt.methods.sampling import Pool


class BilateralBranch(Method):
    """One branch sees images uniformly and one sees classes in proportion to 1/n. Weight moves to the second."""

    summary = "To learn features first and the tail last, in one run."
    paper = "Zhou et al., CVPR 2020"
    cost = 2.0
    why_no_ifl = "its two branches each need their own sampler, which IFL's two environments would replace"
    published_schedule = "step"
    removes_prior = True
    uniform_share = 1.0

    def build(self) -> None:
        self.backbone.branch(2, split_training_batch=True)
        self.classifier = nn.Linear(2 * self.backbone.width, self.classes)

    def begin_epoch(self, epoch: Epoch) -> None:
        self.uniform_share = 1 - (epoch.index / epoch.count) ** 2

    def is_complete(self, epoch: Epoch) -> bool:
        return epoch.index > 0  # the first epoch gives the second branch no weight

    def draw(self, pool: Pool) -> Tensor:
        return torch.stack([pool.shuffled(), pool.by_class(1 / pool.counts)], dim=1)

    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        share = self.uniform_share
        (uniform, reversed_), (uniform_targets, reversed_targets) = features.chunk(2, dim=1), batch.targets.chunk(2)
        logits = self.classifier(2 * torch.cat([share * uniform, (1 - share) * reversed_], dim=1))
        return cross_entropy(logits, share * uniform_targets + (1 - share) * reversed_targets)
