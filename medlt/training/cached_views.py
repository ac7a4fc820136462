"""Training on the frozen blocks' output, which is computed once for a fixed set of views."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch
from torch import Tensor, nn

from medlt.backbones.blocks import depths
from medlt.backbones.cut import Cut
from medlt.backbones.feed import Feed, extract_features
from medlt.data.augmentation.views import RandViews
from medlt.methods.base import Method
from medlt.methods.sampling import Pool
from medlt.recipe.schema import Recipe
from medlt.training.feature_cache import FeatureCache, digest, image_names


class CachedViews:
    """Training images keep a few augmented views in bfloat16. Any other image keeps its plain one in float32."""

    def __init__(self, method: Method, recipe: Recipe, feed: Feed, batch_size: int) -> None:
        self.backbone, self.recipe, self.feed, self.device = method.backbone, recipe, feed, feed.device
        self.kinds, self.batch_size = method.views, batch_size
        self.cut = Cut(method.backbone, recipe.trainable_blocks, feed.device)
        frozen = [p for p, above in depths(self.backbone).items() if above >= (recipe.trainable_blocks or 0)]
        self._weights = digest(recipe.backbone, *frozen, self.backbone.mean, self.backbone.std)
        self._names = image_names(feed)
        self._training: Tensor | None = None

        def compute(positions: Tensor) -> Tensor:
            return self.cut.front(feed(positions) / 255, precision=None)

        self.plain = FeatureCache(
            self._weights, self.cut.hidden_shape, torch.float32, self.device, self._names, compute
        )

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
        """An image that is never drawn never goes through the frozen blocks."""
        numbers = torch.arange(self.recipe.cached_views)[:, None]
        self._views.fill(self._firsts[positions] + numbers % self._counts[positions])

    def attached(self) -> AbstractContextManager[None]:
        return self.backbone.entered_at(self.cut.rest)

    def views(self, positions: Tensor) -> Tensor:
        """A method's second view is the next cached one, so the two differ wherever the image has two."""
        counts = self._counts[positions]
        chosen = (torch.rand(len(positions)) * counts).long() + torch.arange(len(self.kinds))[:, None]
        return self._views((self._firsts[positions] + chosen % counts).flatten())

    def features(self, positions: Tensor, description: str, through: nn.Module | None = None) -> Tensor:
        """Training images stand in by their first view."""
        cache, rows = self.plain, positions
        if self._training is not None and positions.equal(self._training):
            cache, rows = self._views, self._firsts[positions]
        cache.fill(rows)
        with self.attached():
            return extract_features(through or self.backbone, cache, rows, self.batch_size, description)

    def _view_cache(self, positions: Tensor) -> FeatureCache:
        """`positions` has an entry for each view. Views have their own seeds, so that all runs share them."""
        recipe, precision = self.recipe, self.backbone.autocast_dtype
        kind = "randaugment" if "randaugment" in self.kinds else "plain"
        augment = RandViews(recipe.augment, [kind], recipe.image.stacked)
        images, numbers = positions.tolist(), (torch.arange(len(positions)) - self._firsts[positions]).tolist()

        def name(row: int) -> str:
            return f"{self._names(images[row])}-{numbers[row]}"

        def own_view(row: int) -> Tensor:
            with _seeded(int(digest(name(row))[:15], 16), self.device):
                return augment(self.feed(positions[row : row + 1]))

        def compute(rows: Tensor) -> Tensor:
            views = (
                torch.cat([*map(own_view, rows.tolist())])
                if recipe.views_by_image
                else augment(self.feed(positions[rows]))
            )
            return self.cut.front(views, precision)

        key = digest(
            self._weights, kind, recipe.augment.model_dump(), recipe.image.stacked, precision, self.device.type
        )
        if recipe.views_by_image:
            return FeatureCache(key, self.cut.hidden_shape, torch.bfloat16, self.device, name, compute)
        key = digest(key, *map(name, range(len(positions))))
        together = _DrawnTogether(key, self.cut.hidden_shape, torch.bfloat16, self.device, str, compute)
        together.count = len(positions)
        return together


class _DrawnTogether(FeatureCache):
    """Without `views_by_image`, all views come from one stream of random numbers, and none can be made alone."""

    count: int

    def write(self, rows: Tensor) -> None:
        self.batch_size = 8  # the draws follow the batch
        with _seeded(0, self.device):
            super().write(torch.arange(self.count))


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Training's own random numbers go on afterwards as if nothing had been drawn."""
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        torch.manual_seed(seed)
        yield
