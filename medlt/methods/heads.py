"""Layers that methods put on a backbone in training."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize


class CosineClassifier(nn.Module):
    """Features (B, experts × width) to each expert's cosines with the classes, (experts, B, K)."""

    def __init__(self, width: int, classes: int, experts: int = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(normalize(torch.randn(experts, classes, width), dim=2))

    def forward(self, features: Tensor) -> Tensor:
        per_expert = features.unflatten(1, (len(self.weight), -1)).transpose(0, 1)
        return normalize(per_expert, dim=2) @ normalize(self.weight, dim=2).mT


class Projector(nn.Sequential):
    """An MLP whose output has unit length."""

    def __init__(self, widths: list[int], norm: type[nn.LayerNorm | nn.BatchNorm1d]) -> None:
        hidden = [layer for a, b in pairwise(widths[:-1]) for layer in (nn.Linear(a, b), norm(b), nn.ReLU())]
        super().__init__(*hidden, nn.Linear(widths[-2], widths[-1]))

    def forward(self, features: Tensor) -> Tensor:
        return normalize(super().forward(features), dim=1)
