"""Training on the frozen blocks' output, which is computed once for a fixed set of views."""

from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn

from medlt.backbones.backbone import Backbone
from medlt.backbones.blocks import depths
from medlt.backbones.cut import Cut
from medlt.backbones.feed import Feed, extract_features
from medlt.data.augmentation.views import RandViews
from medlt.devices import forked_random_state, seed_generators
from medlt.methods.base import Method
from medlt.methods.sampling import Pool
from medlt.recipe.schema import Recipe
from medlt.training.feature_cache import FeatureCache, digest, image_names


class FrozenBlocks:
    """The frozen blocks' output for unaugmented images, cached in float32."""

    def __init__(self, backbone: Backbone, recipe: Recipe, feed: Feed, batch_size: int) -> None:
        self.backbone, self.recipe, self.feed, self.device = backbone, recipe, feed, feed.device
        self.cut, self.batch_size = Cut(backbone, recipe.trainable_blocks, feed.device), batch_size
        frozen = [p for p, above in depths(self.backbone).items() if above >= (recipe.trainable_blocks or 0)]
        self._weights = digest(recipe.backbone, *frozen, self.backbone.mean, self.backbone.std)
        self._names = image_names(feed)

        def compute(positions: Tensor) -> Tensor:
            return self.cut.front(feed(positions) / 255, precision=None)

        self.plain = FeatureCache(
            self._weights, self.cut.hidden_shape, torch.float32, self.device, self._names, compute
        )

    def attached(self) -> AbstractContextManager[None]:
        return self.backbone.entered_at(self.cut.rest)

    def features(self, positions: Tensor, description: str, through: nn.Module | None = None) -> Tensor:
        cache, rows = self._source(positions)
        cache.fill(rows)
        with self.attached():
            return extract_features(through or self.backbone, cache, rows, self.batch_size, description)

    def _source(self, positions: Tensor) -> tuple[FeatureCache, Tensor]:
        return self.plain, positions


class CachedViews(FrozenBlocks):
    """Each training image also keeps a few augmented views, in bfloat16."""

    def __init__(self, method: Method, recipe: Recipe, feed: Feed, batch_size: int) -> None:
        super().__init__(method.backbone, recipe, feed, batch_size)
        self.kinds, self._training = method.views, torch.empty(0, dtype=torch.long)

    def prepare(self, pool: Pool, positions: Tensor, validation: Tensor) -> None:
        """An image of a class that an epoch only samples is met less often, and gets fewer views.

        Every view is augmented: were only rare classes' images turned and cropped, that would give the label away.
        """
        counts = (self.recipe.cached_views * pool.counts / pool.labels.bincount()).ceil().long()[pool.labels]
        self._training = positions
        self._counts, self._firsts = torch.zeros(2, int(positions.max()) + 1, dtype=torch.long)
        self._counts[positions], self._firsts[positions] = counts, counts.cumsum(0) - counts
        self._views = self._view_cache(positions.repeat_interleave(counts))
        self.plain.fill(validation)

    def expect(self, positions: Tensor) -> None:
        """Cache the views of these images only, since a capped class may never draw the others."""
        numbers = torch.arange(self.recipe.cached_views)[:, None]
        self._views.fill(self._firsts[positions] + numbers % self._counts[positions])

    def views(self, positions: Tensor) -> Tensor:
        """A method's second view is the next cached one, so the two differ wherever the image has two."""
        counts = self._counts[positions]
        chosen = (torch.rand(len(positions)) * counts).long() + torch.arange(len(self.kinds))[:, None]
        return self._views((self._firsts[positions] + chosen % counts).flatten())

    def _source(self, positions: Tensor) -> tuple[FeatureCache, Tensor]:
        """A training image is represented by its first view."""
        return (self._views, self._firsts[positions]) if positions.equal(self._training) else (self.plain, positions)

    def _view_cache(self, positions: Tensor) -> FeatureCache:
        """`positions` has an entry for each view. Views have their own seeds, so that all runs share them."""
        recipe, precision = self.recipe, self.backbone.autocast_dtype
        kind = "randaugment" if "randaugment" in self.kinds else "plain"
        augment = RandViews(recipe.augment, [kind], recipe.image.stacked)
        images, numbers = positions.tolist(), (torch.arange(len(positions)) - self._firsts[positions]).tolist()

        def name(row: int) -> str:
            return f"{self._names(images[row])}-{numbers[row]}"

        def own_view(row: int) -> Tensor:
            with forked_random_state():
                seed_generators(int(digest(name(row))[:15], 16))
                return augment(self.feed(positions[row : row + 1]))

        def compute(rows: Tensor) -> Tensor:
            return self.cut.front(torch.cat([*map(own_view, rows.tolist())]), precision)

        key = digest(
            self._weights, kind, recipe.augment.model_dump(), recipe.image.stacked, precision, self.device.type
        )
        return FeatureCache(key, self.cut.hidden_shape, torch.bfloat16, self.device, name, compute)
