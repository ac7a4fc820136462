"""Training on cases: a step takes a few pictures of each, and the backbone's output is pooled before any head."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from medlt.backbones.feed import to_device
from medlt.data.images.cases import Cases
from medlt.methods.base import Method
from medlt.methods.sampling import Pool

_MOST_IN_A_STEP = 4  # pictures of one case, which bounds a step's memory
_EXPLORATION = 0.25  # added to a case's weights in equal parts, so that every picture is sometimes drawn


def pictures_in_a_step(mean_size: float) -> int:
    return min(math.ceil(mean_size), _MOST_IN_A_STEP)


class CaseInputs:
    """Wraps the inputs of single pictures. Every call takes the cases' rows.

    A batch holds each case's pictures side by side as channels, so a method sees one image for each label.
    """

    def __init__(self, pictures: Any, method: Method, cases: Cases, weights: Tensor) -> None:
        """`weights` has each picture's weight in its case, under the pooling that training starts from."""
        assert method.case_pooling
        self.pictures, self.pooling, self.cases, self.weights = pictures, method.case_pooling, cases, weights
        self.backbone, self.device, self.count = (
            method.backbone,
            pictures.device,
            pictures_in_a_step(float(cases.sizes.mean())),
        )
        views = [view for own in cases.views(range(len(cases.sizes))) for view in own]
        self._places = self.pooling.places(self.pooling.view_numbers(views)).cpu()
        self._drawn: list[Tensor] = []  # the batch's places and presence, changed in place for a CUDA graph

    def prepare(self, pool: Pool, positions: Tensor, validation: Tensor) -> None:
        """Pixels are cached already."""

    def expect(self, positions: Tensor) -> None:
        """Pixels are cached already."""

    def views(self, positions: Tensor) -> Tensor:
        drawn, present = (torch.stack(own) for own in zip(*map(self._draw, positions.tolist()), strict=True))
        facts = [to_device(own, self.device) for own in (self._places[drawn], present)]
        self._drawn = [old.copy_(new) for old, new in zip(self._drawn, facts, strict=False)] or facts
        return self.pictures.views(drawn.flatten()).unflatten(0, (-1, self.count)).flatten(1, 2)

    def _draw(self, row: int) -> tuple[Tensor, Tensor]:
        """The heaviest picture, and others by chance. A small case is padded with repeats, which are not present."""
        start, size, slots = int(self.cases.starts[row]), int(self.cases.sizes[row]), torch.arange(self.count)
        weights = self.weights[start : start + size]
        keys = (weights + _EXPLORATION / size) / torch.empty(size).exponential_()
        keys[weights.argmax()] = math.inf
        return start + keys.topk(min(size, self.count)).indices.sort().values[slots % size], slots < size

    @contextmanager
    def attached(self) -> Iterator[None]:
        def one_by_one(_backbone: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            return inputs[0].unflatten(1, (self.count, -1)).flatten(0, 1)

        with self.backbone.register_forward_pre_hook(one_by_one), self.backbone.register_forward_hook(self._pooled):
            yield

    def _pooled(self, _backbone: nn.Module, _inputs: object, output: Tensor) -> Tensor:
        """A method may take several views of the batch, or give each part of it to another branch."""
        features, (places, present) = output.unflatten(0, (-1, self.count)), self._drawn
        views, parts = max(len(features) // len(places), 1), max(len(places) // len(features), 1)
        each = features.chunk(parts, 2), places.repeat(views, 1, 1).chunk(parts), present.repeat(views, 1).chunk(parts)
        return torch.cat([self.pooling(*own)[0] for own in zip(*each, strict=True)], dim=1)

    @torch.no_grad()
    def features(self, positions: Tensor, description: str, through: nn.Module | None = None) -> Tensor:
        """Of whole cases."""
        features = self.pictures.features(torch.from_numpy(self.cases.pictures(positions)), description, through)
        return self.pooling.of_cases(features, self.cases.views(positions))[0]
