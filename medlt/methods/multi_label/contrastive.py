"""BPaCo for several findings an image. This form is medlt's own, and not its authors'."""

import torch
from pydantic import Field
from torch import Tensor, nn

from medlt import distributed
from medlt.methods import contrastive
from medlt.methods.base import Batch
from medlt.methods.heads import Projector
from medlt.methods.multi_label.base import FindingsMethod, memberships
from medlt.methods.queue import KeyQueue
from medlt.methods.softmax import BalancedSoftmax
from medlt.settings import Settings


def findings_contrast(keys: Tensor, members: Tensor, anchors: slice, temperature: float) -> Tensor:
    """For each finding of an anchor, the mean of −log(e / D) over the other keys that share it. D sums each finding's
    mean e. `members` is (M, K + 1); an anchor's findings weigh the same, and one with none adds nothing.
    """
    similarities = keys[anchors] @ keys.T / temperature
    others = torch.ones_like(similarities)
    others.diagonal(anchors.start).zero_()
    counts = (others @ members).clamp(min=1)
    shares = others * ((1 / counts) @ members.T)  # of each key in D
    log_denominator = (similarities + shares.clamp(min=1e-30).log()).logsumexp(1, keepdim=True)
    per_finding = log_denominator - (others * similarities) @ members / counts
    own = members[anchors]
    return ((own * per_finding).sum(1) / own.sum(1).clamp(min=1)).mean()


class Bpaco(FindingsMethod, BalancedSoftmax):
    """Compensated binary cross-entropy, and a contrast against the prototypes and another against the queue."""

    summary = contrastive.Bpaco.summary
    paper = f"medlt's multi-label form of {contrastive.Bpaco.paper}"
    cost, views = contrastive.Bpaco.cost, contrastive.Bpaco.views

    class Options(Settings):
        temperature: float = Field(0.2, gt=0)
        embedding_size: int = Field(128, ge=2, le=4096)
        prototype_weight: float = Field(0.25, ge=0)
        parametric_weight: float = Field(0.25, ge=0)
        queue_size: int = Field(1024, ge=0, le=2**20)

    def build(self) -> None:
        super().build()
        width, size = self.backbone.width, self.options.embedding_size
        self.projector = Projector([width, width, width, size], nn.LayerNorm)
        self.prototype_projector = Projector([width, width, size], nn.LayerNorm)
        self.queue = KeyQueue(self.options.queue_size, size, label_width=self.classes + 1)

    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        options, rows = self.options, self.classifier.weight
        views = distributed.gathered(self.projector(features))
        members = distributed.gathered(memberships(batch.labels).repeat(2, 1))
        anchors = slice(distributed.rank() * len(features), (distributed.rank() + 1) * len(features))

        def against(keys: Tensor, theirs: Tensor) -> Tensor:
            keys, theirs = torch.cat([views, keys]), torch.cat([members, theirs])
            return findings_contrast(keys, theirs, anchors, options.temperature)

        prototypes = self.prototype_projector(torch.cat([rows, -rows.mean(0, keepdim=True)]))  # last, "no finding"
        total = super().loss(features, batch)
        total = total + options.prototype_weight * against(prototypes, torch.eye(len(prototypes), device=rows.device))
        total = total + options.parametric_weight * against(self.queue.keys, self.queue.labels)
        self.queue.push(contrastive.second_views(views), contrastive.second_views(members))
        return total
