"""From the features of a case's pictures to the features of the case."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from medlt.errors import MedltError, listing
from medlt.run.models import PoolingSpec

_WAVES = 4  # cosines that describe a slice's position
_HIDDEN = 16


class Pooling(nn.Module):
    """The mean, each feature's maximum, or gated attention (Ilse et al., ICML 2018) with a linear term beside it.

    Attention sees only a picture's `evidence` for each class and its place, since a few hundred cases cannot teach it
    more. The *place* is the view and the position in a volume, and also shifts the picture's features. A new pooling
    ignores places, and its attention is the mean.
    """

    centre: Tensor
    spread: Tensor
    _places: Tensor

    def __init__(self, spec: PoolingSpec, width: int, classes: int, slices: int) -> None:
        super().__init__()
        self.spec, self.width, views = spec, width, len(spec.views)
        depths = (torch.arange(max(slices, 1)) + 0.5) / max(slices, 1)
        waves = torch.cos(math.pi * depths[:, None] * torch.arange(1, 1 + _WAVES * bool(slices))) / _WAVES**0.5
        places = torch.cat([torch.eye(views)[:, None].expand(-1, len(waves), -1), waves.expand(views, -1, -1)], dim=2)
        self.register_buffer("_places", places, persistent=False)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.shift = nn.Parameter(torch.zeros(places.shape[2], width))
        if spec.kind == "attention":
            inputs, random = classes + places.shape[2], torch.Generator().manual_seed(0)
            self.evidence = nn.Parameter(torch.zeros(width, classes))
            self.linear = nn.Parameter(torch.zeros(inputs))
            self.hidden = nn.Parameter(torch.randn(inputs, 2 * _HIDDEN, generator=random) / inputs**0.5)
            self.output = nn.Parameter(torch.zeros(_HIDDEN))

    def view_numbers(self, views: Sequence[str]) -> Tensor:
        known = {view.casefold(): number for number, view in enumerate(self.spec.views)}
        if others := [view for view in views if view.casefold() not in known]:
            found = f"'{others[0]}'" if others[0] else "an image with no view"
            raise MedltError(f"The model knows the views {listing(map(repr, self.spec.views), 20)}, found {found}.")
        return torch.tensor([known[view.casefold()] for view in views], device=self.centre.device)

    def places(self, view_numbers: Tensor) -> Tensor:
        """From (..., files) to (..., pictures, P)."""
        return self._places[view_numbers].flatten(-3, -2)

    def forward(self, features: Tensor, places: Tensor, present: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """From (B, N, branches × width) to (B, branches × width), and each picture's weight (B, N).

        `present` (B, N) is false for padding. Under the maximum, a weight is the share of features that it gives.
        """
        present = torch.ones_like(features[..., 0], dtype=torch.bool) if present is None else present
        pooled, weights = zip(*(self._pool(own, places, present) for own in features.split(self.width, 2)), strict=True)
        return torch.cat(pooled, dim=1), torch.stack(weights).mean(0)

    def _pool(self, features: Tensor, places: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        shift = self.shift * self.spread
        if self.spec.kind == "max":
            shifted = (features + places @ shift).masked_fill(~present[..., None], -math.inf)
            wins = (shifted == shifted.amax(1, keepdim=True)).float()
            return shifted.amax(1), (wins / wins.sum(1, keepdim=True)).mean(2)
        scores = self._scores(features, places) if self.spec.kind == "attention" else torch.zeros_like(features[..., 0])
        weights = scores.masked_fill(~present, -math.inf).softmax(1)[:, None]
        return (weights @ features + weights @ places @ shift)[:, 0], weights[:, 0]

    def _scores(self, features: Tensor, places: Tensor) -> Tensor:
        evidence = normalize((features - self.centre) / self.spread, dim=2) @ self.evidence
        inputs = torch.cat([evidence, places], dim=2)
        values, gates = (inputs @ self.hidden).chunk(2, dim=2)
        return inputs @ self.linear + (values.tanh() * gates.sigmoid()) @ self.output

    def of_cases(self, features: Tensor, views: Sequence[Sequence[str]]) -> tuple[Tensor, list[Tensor]]:
        """`features` has the pictures of one case after another. Each case is pooled alone."""
        pooled, weights = [], []
        each = features.split([len(own) * self._places.shape[1] for own in views])
        for own, names in zip(each, views, strict=True):
            case, weight = self(own[None], self.places(self.view_numbers(names))[None])
            pooled.append(case)
            weights.append(weight[0])
        return torch.cat(pooled), weights
