"""What all multi-label methods share: a yes-or-no loss for each finding, to which unknown cells add nothing."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from medlt.methods.base import Batch, Epoch, Method
from medlt.methods.sampling import Pool

_HALF_AN_IMAGE = 0.5  # the least count, so that a finding that is always or never present has finite odds


def memberships(truths: Tensor) -> Tensor:
    """(N, K + 1): the findings that are present, and "no finding" where all are known to be absent."""
    return torch.cat([truths == 1, (truths == 0).all(1, keepdim=True)], dim=1).float()


class FindingsPool(Pool):
    """For the cap and the probe, an image's class is its rarest finding, so no cap hides a rare one."""

    @classmethod
    def of(cls, truths: Tensor, cap: int | None) -> "FindingsPool":
        present = truths == 1
        rarest = torch.where(present, present.sum(0), len(truths) + 1).argmin(1)
        kinds, labels = torch.where(present.any(1), rarest, -1).unique(return_inverse=True)
        pool = cls(labels, len(kinds), cap)
        pool.answers = truths.float()
        pool.class_counts = pool.chances() @ present.float()
        return pool

    def chances(self) -> Tensor:
        """How often an ordinary epoch meets each image."""
        return (self.counts / self.labels.bincount())[self.labels]


def class_aware_weights(truths: Tensor) -> Tensor:
    """Each image's share when a finding, or "no finding", is drawn first and then one of its images."""
    members = memberships(truths)
    weights = members @ (1 / members.sum(0).clamp(min=1))
    return weights / weights.sum()


@dataclass(frozen=True)
class FindingsBatch(Batch):
    """`labels` is (B, K), with NaN for unknown. `targets` marks the present findings, and `absent` the absent ones."""

    absent: Tensor


class FindingsMethod(Method):
    """Binary cross-entropy on a linear classifier. It counts present and absent cells as an epoch weighs them."""

    why_no_ifl = "its class centres and environments need each image to have exactly one class"
    pool_kind = FindingsPool
    absent_counts: Tensor

    def build(self) -> None:
        super().build()
        self.register_buffer("absent_counts", torch.ones_like(self.class_counts))

    def meet(self, pool: Pool) -> None:
        assert isinstance(pool, FindingsPool)
        weights = self.image_weights(pool)
        chances = pool.chances() if weights is None else weights * pool.epoch_size
        cells = chances[:, None] * self.cell_weights(pool.answers)
        for counts, answer in ((self.class_counts, 1), (self.absent_counts, 0)):
            counts.copy_((cells * (pool.answers == answer)).sum(0).clamp(min=_HALF_AN_IMAGE))

    def begin_epoch(self, epoch: Epoch) -> None:
        self.meet(epoch.pool)

    def image_weights(self, pool: Pool) -> Tensor | None:
        """For a method with a sampler of its own. They sum to 1."""
        return None

    def draw(self, pool: Pool) -> Tensor:
        weights = self.image_weights(pool)
        return pool.shuffled() if weights is None else pool.by_image(weights)

    def batch_of(self, images: Tensor, answers: Tensor) -> Batch:
        return FindingsBatch(images, answers, (answers == 1).float(), (answers == 0).float())

    @property
    def prior(self) -> Tensor:
        return self.class_counts / (self.class_counts + self.absent_counts)

    def logits_of(self, prior: Tensor) -> Tensor:
        return prior.logit()

    def cell_weights(self, truths: Tensor) -> Tensor:
        return torch.ones_like(truths)

    def costs(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's loss if the finding is present, and if it is absent."""
        logits = self.compensated(logits)
        return self.focused(softplus(-logits)), self.focused(softplus(logits))

    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        """Summed over the findings, so that its size is that of a single label's loss."""
        assert isinstance(batch, FindingsBatch)
        if_present, if_absent = self.costs(self.classifier(features).unflatten(0, (-1, len(batch.targets))))
        cells = self.cell_weights(batch.labels) * (batch.targets * if_present + batch.absent * if_absent)
        return cells.sum(2).mean()

    def declared_prior(self) -> Tensor:
        """The probability that minimises the loss on an uninformative image, found by a search."""
        if self.removes_prior:
            return torch.full_like(self.class_counts, 0.5)
        candidates = torch.linspace(-12, 12, 2401, device=self.class_counts.device)
        if_present, if_absent = self.costs(candidates[:, None].expand(-1, self.classes))
        return candidates[(self.prior * if_present + (1 - self.prior) * if_absent).argmin(0)].sigmoid()


def for_findings(method: type[Method]) -> type[Method]:
    """The multi-label form of a method that changes only `compensated`, `focused`, `mix` or `logits`."""
    return type(method.__name__, (FindingsMethod, method), {"__module__": __name__})
