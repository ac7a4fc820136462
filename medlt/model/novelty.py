"""Whether an image is unlike the training data.

An image is described by the mean response of every channel at every stage of the backbone: early stages notice
another camera or noise, late ones another subject. Its novelty is the Mahalanobis distance of that description from
the training images', under probabilistic PCA (Tipping and Bishop, 1999). Frozen stages whose output a run cached are
left out, since its validation images did not pass through them again.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from sklearn.decomposition import PCA
from torch import Tensor, nn

from medlt.backbones.backbone import Backbone
from medlt.model.stages import Grid, watching
from medlt.model.storage import load_tensors, save_tensors, with_prefix
from medlt.run.contents import Contents
from medlt.run.digests import damaged, explained
from medlt.run.models import MemberSpec

_FLAGGED_SHARE = 0.01  # of images like the validation images
_COMPONENTS = 48
_IMAGES_PER_COMPONENT = 4
_LEAST_SPREAD = 0.1  # of the mean spread, so that a channel that was silent in training cannot dominate


class Describer(nn.Module):
    """Gives each image's description, which ends with the backbone's features."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, images: Tensor) -> Tensor:
        backbone, means = self.backbone, []

        def pool(_stage: str, grid: Grid) -> None:
            means.append(grid.values.mean(tuple(range(2, grid.values.ndim))))

        with watching(backbone, backbone.stages[backbone.cached_stages : -1], len(images), pool):
            features = backbone(images)
        return torch.cat([*means, features], dim=1)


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
        standard = (training.astype(np.float64) - centre) / spread
        count = min(_COMPONENTS, len(training) // _IMAGES_PER_COMPONENT, len(centre) // 2)
        with np.errstate(invalid="ignore"):  # identical images have no variance to share out
            pca = PCA(count, svd_solver="full").fit(standard)
        # Its own noise variance leaves out the directions that a sample smaller than the width cannot reach.
        along = pca.singular_values_**2 / len(training)
        across = max(standard.var(0).sum() - along.sum(), 0) / (len(centre) - count)
        unset = cls(centre, spread, pca.components_, np.append(along, across) + 1e-6, np.ones(1))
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


def are_unlike(members: Sequence[Novelty], descriptions: Sequence[np.ndarray]) -> np.ndarray:
    return np.mean([one.relative_distance(own) for one, own in zip(members, descriptions, strict=True)], axis=0) > 1


def write_novelty(run: Contents, by_prefix: dict[str, Novelty]) -> None:
    named = {prefix + name: values for prefix, novelty in by_prefix.items() for name, values in vars(novelty).items()}
    with run.writing(run.novelty_file) as file:
        save_tensors(file, {name: torch.tensor(values) for name, values in named.items()})


def read_novelty(run: Contents, members: Sequence[MemberSpec]) -> list[Novelty]:
    with explained(file := run.novelty_file):
        tensors = load_tensors(run.verified(file))
        found = [
            Novelty(**{name: tensor.numpy().copy() for name, tensor in with_prefix(tensors, member.prefix).items()})
            for member in members
        ]
    if not all((scale > 0).all() for own in found for scale in (own.spread, own.variances, own.threshold)):
        raise damaged(file, "a spread in it is not above 0")
    return found
