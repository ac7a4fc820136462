"""The interface between a method and the one training loop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from medlt.backbones.backbone import Backbone
from medlt.backbones.pooling import Pooling
from medlt.methods.sampling import Pool
from medlt.settings import Settings

View = Literal["plain", "second", "randaugment"]
Schedule = Literal["cosine", "step", "late-step"]


@dataclass(frozen=True)
class Batch:
    """`images` holds one view of all B images after another, (views × B, C, *spatial). `labels` is (B,)."""

    images: Tensor
    labels: Tensor
    targets: Tensor  # (B, K): one-hot, unless the method mixes images or grades are smoothed


@dataclass(frozen=True)
class Epoch:
    stage: int
    index: int  # from 0, within the stage
    count: int  # epochs in the stage
    pool: Pool
    training_features: Callable[[], Tensor]  # of the whole pool; costs a forward pass

    def reached(self, share: float) -> bool:
        """Rounds down, so that even a two-epoch run gets to every phase."""
        return self.index >= int(share * self.count + 1e-9)


class Start(NamedTuple):
    """What a head can start from: a linear classifier that carries no prior, and each class's mean feature."""

    weight: Tensor  # (K, width)
    bias: Tensor
    class_means: Tensor


def smoothed(targets: Tensor, share: float) -> Tensor:
    """Give `share` of each label to each grade beside it. At either end of the scale, that part stays."""
    padded = torch.cat([targets[:, :1], targets, targets[:, -1:]], dim=1)
    return targets + share * (padded[:, :-2] + padded[:, 2:] - 2 * targets)


class Objective(nn.Module):
    """What the loop trains: a method, or a wrapper around one."""

    def begin_epoch(self, epoch: Epoch) -> None:
        """Follow a schedule. State that cannot be derived from `epoch` goes in buffers, which are checkpointed."""

    def draw(self, pool: Pool) -> Tensor:
        """The epoch's images, (n,); or (n, streams), and then a batch holds one stream after another."""
        return pool.shuffled()

    def is_complete(self, epoch: Epoch) -> bool:
        """Whether every part of the method is at work. Only such an epoch can be chosen."""
        return True


class Method(Objective):
    """Cross-entropy on a linear classifier. A method overrides only what it does differently.

    Everything that a step calls must stay on the device: no `.item()`, boolean indexing or loop over images.
    """

    summary: ClassVar[str] = ""
    paper: ClassVar[str] = ""
    cost: ClassVar[float] = 1.0  # backbone work per epoch, relative to cross-entropy
    why_no_ifl: ClassVar[str | None] = None
    published_schedule: Schedule = "cosine"
    views: ClassVar[tuple[View, ...]] = ("plain",)
    pool_kind: ClassVar[type[Pool]] = Pool
    removes_prior: bool = False  # whether `logits` are meant to be free of the class prior
    unit_parts = 0  # how many equal parts of the features `logits` scales to unit length first
    _to_a_neighbour = 0.0

    class Options(Settings):
        """The recipe's `method_options`."""

    class_counts: Tensor

    def __init__(self, backbone: Backbone, class_counts: Tensor, options: Any) -> None:
        super().__init__()
        self.backbone, self.options, self.classes = backbone, options, len(class_counts)
        self.register_buffer("class_counts", class_counts.float().clone())  # as sampled in an epoch
        self.case_pooling: Pooling | None = None  # training applies it to the backbone's output, unseen by the method
        self.build()

    def build(self) -> None:
        """Create the heads."""
        self.classifier: Any = nn.Linear(self.backbone.width, self.classes)

    def meet(self, pool: Pool) -> None:
        """Store in buffers whatever the method needs of the training labels, beyond `class_counts`."""

    def batch_of(self, images: Tensor, answers: Tensor) -> Batch:
        targets = (answers[:, None] == torch.arange(self.classes, device=answers.device)).float()
        return Batch(images, answers, smoothed(targets, self._to_a_neighbour) if self._to_a_neighbour else targets)

    def smooth_grades(self, share: float) -> None:
        self._to_a_neighbour = share
        self.class_counts.copy_(smoothed(self.class_counts[None], share)[0])

    def logits_of(self, prior: Tensor) -> Tensor:
        """The logits that give these probabilities."""
        return prior.log()

    def follow_ifl_code(self) -> None:
        """Take the form that the IFL authors' code gives this method."""
        if self.has_linear_head:
            self.classifier.bias = None

    @property
    def prior(self) -> Tensor:
        return self.class_counts / self.class_counts.sum()

    @property
    def has_linear_head(self) -> bool:
        head, width = getattr(self, "classifier", None), self.backbone.width * self.backbone.branches
        return type(head) is nn.Linear and head.bias is not None and head.weight.shape == (self.classes, width)

    @torch.no_grad()
    def start_from(self, start: Start) -> None:
        """Make `logits` the probe's, plus the log of the declared prior. A head of another kind is left as it is."""
        if self.has_linear_head:
            head, branches = self.classifier, self.backbone.branches
            head.weight.copy_(start.weight.repeat(1, branches) / branches)
            wanted = start.bias.to(head.bias.device) + self.logits_of(self.declared_prior())
            head.bias += wanted - self.logits(torch.zeros_like(head.weight[:1]))[0]

    def stage_epochs(self, epochs: int) -> list[int]:
        """The length of each stage. Each has its own optimiser and schedule."""
        return [epochs]

    def begin_stage(self, stage: int) -> None:
        """Freeze or renew parameters. A backbone with no trainable parameter keeps its batch statistics too."""

    def peak_rate(self, stage: int, recipe_rate: float) -> float:
        return recipe_rate

    def mix(self, batch: Batch) -> Batch:
        return batch

    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        logits = self.compensated(self.classifier(features))
        return self.focused(cross_entropy(logits, batch.targets, reduction="none")).mean()

    def compensated(self, logits: Tensor) -> Tensor:
        """The logits as `loss` sees them."""
        return logits

    def focused(self, losses: Tensor) -> Tensor:
        """Each cross-entropy as `loss` counts it."""
        return losses

    def forward(self, batch: Batch) -> Tensor:
        batch = self.mix(batch)
        return self.loss(self.backbone(batch.images), batch)

    def logits(self, features: Tensor) -> Tensor:
        """At inference, (B, K). The largest is the method's own decision."""
        return self.classifier(features)

    def declared_prior(self) -> Tensor:
        """The class prior that `logits` still carry. Calibration starts from it."""
        return torch.full_like(self.class_counts, 1 / self.classes) if self.removes_prior else self.prior

    def geometry(self, features: Tensor) -> Tensor:
        """The features in the space where the classifier measures them, for distances to class centres."""
        return features
