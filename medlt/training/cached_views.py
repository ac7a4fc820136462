"""Training on the frozen blocks' output, which is computed once for a fixed set of views."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from medlt.data.augmentation.views import RandViews
from medlt.methods.base import Method
from medlt.methods.sampling import Pool
from medlt.models.blocks import depths
from medlt.models.cut import Cut
from medlt.models.feed import Feed, extract_features, to_device
from medlt.recipe.schema import Recipe
from medlt.training.feature_cache import FeatureCache


class CachedViews:
    """Training images keep a few augmented views in bfloat16. Any other image keeps its plain one in float32."""

    def __init__(self, method: Method, recipe: Recipe, feed: Feed, batch_size: int) -> None:
        self.batch_size = batch_size
        self.backbone, self.recipe, self.device = method.backbone, recipe, feed.device
        self.kinds, self.cut = method.views, Cut(method.backbone, recipe.trainable_blocks, feed.device)
        self._training: Tensor | None = None
        frozen = [p for p, above in depths(self.backbone).items() if above >= (recipe.trainable_blocks or 0)]
        weights = [*frozen, self.backbone.mean, self.backbone.std]
        self._cache = FeatureCache(feed, recipe.backbone, weights, self.cut.hidden_shape)

    def prepare(self, pool: Pool, positions: Tensor, validation: Tensor) -> None:
        """An image of a class that an epoch only samples is met less often, and gets fewer views.

        Every view is augmented: were only rare classes' images turned and cropped, that would give the label away.
        """
        recipe, dtype = self.recipe, self.backbone.autocast_dtype
        counts = (recipe.cached_views * pool.counts / pool.labels.bincount()).ceil().long()[pool.labels]
        kind = "randaugment" if "randaugment" in self.kinds else "plain"
        augment = RandViews(recipe.augment, [kind], recipe.image.stacked)

        def compute(images: Tensor) -> Tensor:
            return self.cut.front(augment(images)).bfloat16().view(torch.int16)

        purpose = (kind, recipe.augment.model_dump(), recipe.image.stacked, str(dtype), self.device.type)
        self._rows = self._cache.get(positions.repeat_interleave(counts), purpose, np.int16, compute)
        self._training = positions
        self._counts, self._firsts = torch.zeros(2, int(positions.max()) + 1, dtype=torch.long)
        self._counts[positions], self._firsts[positions] = counts, counts.cumsum(0) - counts
        self._plain(validation)

    def attached(self) -> AbstractContextManager[None]:
        return self.backbone.entered_at(self.cut.rest)

    def views(self, positions: Tensor) -> Tensor:
        """A method's second view is the next cached one, so the two differ wherever the image has two."""
        counts = self._counts[positions]
        chosen = (torch.rand(len(positions)) * counts).long() + torch.arange(len(self.kinds))[:, None]
        return self._training_rows((self._firsts[positions] + chosen % counts).flatten())

    def features(self, positions: Tensor, description: str, through: nn.Module | None = None) -> Tensor:
        """Training images stand in by their first view."""
        fetch: Callable[[Tensor], Tensor]
        if self._training is not None and positions.equal(self._training):
            fetch, rows = self._training_rows, self._firsts[positions]
        else:
            fetch, rows = partial(self._fetch, self._plain(positions)), torch.arange(len(positions))
        with self.attached():
            return extract_features(through or self.backbone, fetch, rows, self.batch_size, description)

    def _training_rows(self, rows: Tensor) -> Tensor:
        return self._fetch(self._rows, rows).view(torch.bfloat16).float()

    def _fetch(self, cached: np.ndarray, rows: Tensor) -> Tensor:
        return to_device(torch.from_numpy(cached.take(rows.numpy(), axis=0)), self.device)

    def _plain(self, positions: Tensor) -> np.ndarray:
        training_precision = self.backbone.autocast_dtype
        self.backbone.set_precision(None)
        plain = self._cache.get(positions, "plain", np.float32, lambda images: self.cut.front(images / 255))
        self.backbone.set_precision(training_precision)
        return plain
