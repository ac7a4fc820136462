"""Invariant feature learning (Tang et al., ECCV 2022), around any method."""

import math

import torch
from torch import Tensor

from medlt import distributed
from medlt.errors import MedltError
from medlt.methods.base import Batch, Epoch, Method, Objective
from medlt.methods.sampling import Pool
from medlt.recipe.schema import IflSettings

_SMALLEST_REWEIGHTED_CLASS = 5
_EPSILON = 1e-5
_REBUILD_AT = (0.6, 0.8)  # shares of the epochs
_CENTRE_RATE = 0.5


def environment_weights(true_class_probability: Tensor, labels: Tensor) -> Tensor:
    """Weights that sum to 1 in each class, and give its least confident fifth about four times the rest's mean."""
    weights = torch.empty_like(true_class_probability)
    for label in labels.unique():
        p = true_class_probability[labels == label]
        w = torch.ones_like(p)
        if len(p) >= _SMALLEST_REWEIGHTED_CLASS and p.max() > p.min():
            w = 1 - (p - p.min()) / (p.max() - p.min()) + _EPSILON
            heaviest, rest = w.sort(descending=True).values.tensor_split([len(w) // 5])
            ratio = float(heaviest.mean() / rest.mean()) + _EPSILON
            w = w ** min(max(math.log(4) / math.log(ratio), 1), 10)
        weights[labels == label] = w / w.sum()
    return weights


def evened_weights(levels: Tensor, labels: Tensor) -> Tensor:
    """Weights that sum to 1 in each class, and give each of its `levels` the same share, or less if it is tiny."""
    _, cell, sizes = torch.stack([labels, levels]).unique(dim=1, return_inverse=True, return_counts=True)
    weights = 1 / sizes.clamp(min=_SMALLEST_REWEIGHTED_CLASS)[cell]
    return weights / labels.bincount(weights)[labels]


def centre_loss(features: Tensor, targets: Tensor, centres: Tensor) -> Tensor:
    """The mean of ‖f − c_y‖², mixed over classes as `targets` (B, K) mixes the labels."""
    per_image = features.square().sum(1) - 2 * (features * (targets @ centres)).sum(1)
    return (per_image + targets @ centres.square().sum(1)).mean()


def centre_gradient(features: Tensor, targets: Tensor, centres: Tensor) -> Tensor:
    return 2 * (targets.sum(0)[:, None] * centres - targets.T @ features) / len(features)


def _overrides(method: Method, name: str) -> bool:
    return getattr(type(method), name) is not getattr(Method, name)


class Ifl(Objective):
    """After a warm-up, draw half of each batch towards hard images, and pull features to their class's centre.

    With `levels`, which number each training image's clinic or device, that half evens those out in each class.
    It acts in a method's first stage only: a later one has a frozen backbone and its own sampler.
    """

    centres: Tensor
    environment: Tensor
    rebuilds: Tensor

    def __init__(
        self, method: Method, settings: IflSettings, training_images: int, levels: Tensor | None = None
    ) -> None:
        super().__init__()
        if _overrides(method, "forward") and _overrides(method, "mix"):
            raise MedltError("--ifl must see the mixed labels: with `mix`, override `loss` in place of `forward`.")
        self.method, self.settings, self.levels = method, settings, levels
        self.phase = 0  # how many of the scheduled rebuilds have been reached
        self.register_buffer("centres", torch.zeros(method.classes, method.backbone.width * method.backbone.branches))
        self.register_buffer("environment", torch.zeros(training_images))
        self.register_buffer("rebuilds", torch.zeros((), dtype=torch.long))

    def begin_epoch(self, epoch: Epoch) -> None:
        self.method.begin_epoch(epoch)
        warming_up = epoch.stage > 0 or epoch.index == 0
        self.phase = 0 if warming_up else sum(epoch.reached(share) for share in _REBUILD_AT)
        if self.phase > self.rebuilds:
            self._rebuild(epoch)

    def is_complete(self, epoch: Epoch) -> bool:
        return self.method.is_complete(epoch) and (self.phase > 0 or epoch.stage > 0)

    def draw(self, pool: Pool) -> Tensor:
        order = self.method.draw(pool)
        if self.phase:
            order[1::2] = pool.by_image(self.environment)[1::2]
        return order

    def forward(self, batch: Batch) -> Tensor:
        if not self.phase:
            return self.method(batch)
        batch = self.method.mix(batch)
        loss, features = self._loss_and_features(batch)
        points = self.method.geometry(features)
        targets = batch.targets.repeat(len(points) // len(batch.targets), 1)
        pull = centre_loss(points, targets, self.centres.clone())
        if self.settings.relative:  # so that shrinking all features alike gains nothing
            pull = pull / (distributed.gathered(points).var(0, correction=0).sum() + _EPSILON)
        gradient = distributed.summed(centre_gradient(points.detach(), targets, self.centres))
        self.centres -= _CENTRE_RATE * gradient / distributed.world_size()
        return loss + self.settings.weights[self.phase - 1] * pull

    def _loss_and_features(self, batch: Batch) -> tuple[Tensor, Tensor]:
        method, outputs = self.method, []
        if not _overrides(method, "forward"):
            features = method.backbone(batch.images)
            return method.loss(features, batch), features
        with method.backbone.register_forward_hook(lambda _module, _images, output: outputs.append(output)):
            return method(batch), torch.cat(outputs)

    @torch.no_grad()
    def _rebuild(self, epoch: Epoch) -> None:
        features, labels, counts = epoch.training_features(), epoch.pool.labels, epoch.pool.counts.float()
        if self.levels is None:
            # In float64, or a well-fitted class's probabilities all round to 1.
            probabilities = self.method.logits(features).cpu().double().softmax(1)
            within_class = environment_weights(probabilities.gather(1, labels[:, None])[:, 0], labels).float()
        else:
            within_class = evened_weights(self.levels, labels)
        second_counts = torch.full_like(counts, float(counts.mean())) if self.settings.balance_classes else counts
        self.environment.copy_(within_class * second_counts[labels] / counts.sum())
        self.method.class_counts.copy_((counts + second_counts) / 2)
        if self.rebuilds == 0:
            sums = torch.zeros(self.centres.shape).index_add(0, labels, self.method.geometry(features).cpu())
            self.centres.copy_(sums / labels.bincount()[:, None])
        self.rebuilds.fill_(self.phase)
        distributed.copy_from_main([self.environment, self.centres])
