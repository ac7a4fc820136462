"""Whether an image is unlike the training data.

An image is described by the mean response of every channel at every stage of the backbone: early stages notice
another camera or noise, late ones another subject. Its novelty is the Mahalanobis distance of that description from
the training images', under probabilistic PCA (Tipping and Bishop, 1999). Frozen stages whose output a run cached are
left out, since its validation images did not pass through them again.
"""

import math
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from torch import Tensor, nn

from medlt.errors import MedltError
from medlt.files import write_bytes
from medlt.models.backbone import Backbone
from medlt.trained.model import weights_prefix
from medlt.trained.stages import Grid, watching

_FLAGGED_SHARE = 0.01  # of images like the validation images
_COMPONENTS = 48
_IMAGES_PER_COMPONENT = 4
_LEAST_SPREAD = 0.1  # of the mean spread, so that a channel that was silent in training cannot dominate


@torch.no_grad()
def describe(backbone: Backbone, images: Tensor) -> tuple[Tensor, Tensor]:
    """The backbone's features and each image's description, from one forward pass."""
    means: list[Tensor] = []

    def pool(_stage: str, grid: Grid) -> None:
        means.append(grid.values.mean(tuple(range(2, grid.values.ndim))))

    with watching(backbone, backbone.stages[backbone.cached_stages : -1], len(images), pool):
        features = backbone(images)
    return features, torch.cat([*means, features], dim=1)


class Describer(nn.Module):
    """`describe` with its two results side by side, for code that gathers one tensor."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat(describe(self.backbone, images), dim=1)

    def split(self, joined: Tensor) -> tuple[Tensor, Tensor]:
        width = self.backbone.width * self.backbone.branches
        return joined[:, :width].contiguous(), joined[:, width:]


def expected_share(validation_images: int) -> float:
    """How many ordinary images are flagged. Few validation images cannot set a threshold as high as is meant."""
    return max(_FLAGGED_SHARE, 1 / (validation_images + 1))


@dataclass(frozen=True)
class Novelty:
    centre: np.ndarray
    spread: np.ndarray
    axes: np.ndarray  # (components, width)
    variances: np.ndarray  # along each axis and, last, along any other direction
    threshold: np.ndarray

    @classmethod
    def fit(cls, training: np.ndarray, validation: np.ndarray) -> "Novelty":
        """The threshold is the conformal quantile of the validation distances, or their largest if they are few."""
        centre, spread = training.mean(0), training.std(0)
        spread = np.maximum(spread, _LEAST_SPREAD * spread.mean() + 1e-6)
        _, singular, axes = np.linalg.svd((training - centre) / spread, full_matrices=False)
        count = min(_COMPONENTS, len(training) // _IMAGES_PER_COMPONENT, len(centre) // 2)
        variances = singular**2 / len(training)
        variances = np.append(variances[:count], variances[count:].sum() / (len(centre) - count)) + 1e-6
        unset = cls(centre, spread, axes[:count], variances, np.ones(1))
        distances = np.sort(unset.relative_distance(validation))
        rank = min(math.ceil((len(distances) + 1) * (1 - _FLAGGED_SHARE)), len(distances))
        return replace(unset, threshold=distances[rank - 1 : rank] + 1e-6)

    def relative_distance(self, descriptions: np.ndarray) -> np.ndarray:
        """In units of the threshold: above 1 is unlike the training data."""
        # In torch, because NumPy's matrix product would wake a second pool of threads between batches.
        centre, spread, axes, variances = (
            torch.from_numpy(values).double() for values in (self.centre, self.spread, self.axes, self.variances)
        )
        standard = (torch.from_numpy(descriptions) - centre) / spread
        along = standard @ axes.T
        across = (standard - along @ axes).square().sum(1)
        return ((along.square() / variances[:-1]).sum(1) + across / variances[-1]).sqrt().numpy() / self.threshold


def write_novelty(path: Path, by_fold: dict[int | None, Novelty]) -> None:
    arrays = {
        weights_prefix(fold) + name: np.ascontiguousarray(values)
        for fold, novelty in by_fold.items()
        for name, values in vars(novelty).items()
    }
    write_bytes(path, save(arrays))


def read_novelty(path: Path, fold: int | None) -> Novelty:
    try:
        arrays = load_file(path)
        return Novelty(*(arrays[weights_prefix(fold) + field.name] for field in fields(Novelty)))
    except (OSError, SafetensorError, KeyError) as error:
        raise MedltError(f"Cannot load {path}: {error}") from error
