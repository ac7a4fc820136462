"""What the backbone is given: pixels, or the cached output of its frozen blocks."""

from contextlib import AbstractContextManager, nullcontext

from torch import Tensor, nn

from medlt import distributed
from medlt.backbones.feed import Feed, extract_features
from medlt.data.augmentation.views import RandViews
from medlt.methods.base import Method
from medlt.methods.sampling import Pool
from medlt.recipe.schema import Recipe
from medlt.training.cached_views import CachedViews
from medlt.training.case_inputs import CaseInputs


class Pixels:
    """Images, augmented afresh for every batch. Every call takes positions in the feed."""

    def __init__(self, method: Method, recipe: Recipe, feed: Feed, batch_size: int) -> None:
        self.backbone, self.feed, self.device, self.batch_size = method.backbone, feed, feed.device, batch_size
        self.augment = RandViews(recipe.augment, method.views, recipe.image.stacked)

    def prepare(self, pool: Pool, positions: Tensor, validation: Tensor) -> None:
        """Do ahead whatever the epochs can share. Pixels are cached already."""

    def expect(self, positions: Tensor) -> None:
        """An epoch is about to ask for views of these images."""

    def plain(self, positions: Tensor) -> Tensor:
        return self.feed(positions) / 255

    def attached(self) -> AbstractContextManager[None]:
        """Within this, the backbone takes what `views` and `plain` give."""
        return nullcontext()

    def views(self, positions: Tensor) -> Tensor:
        return self.augment(self.feed(positions))

    def features(self, positions: Tensor, description: str, through: nn.Module | None = None) -> Tensor:
        """Of unaugmented images, from the backbone or from `through`, which wraps it."""
        return extract_features(through or self.backbone, self.feed, positions, self.batch_size, description)


Inputs = Pixels | CachedViews | CaseInputs


def inputs_for(method: Method, recipe: Recipe, feed: Feed) -> Pixels | CachedViews:
    return (CachedViews if recipe.cached_views else Pixels)(method, recipe, feed, micro_batch(recipe))


def micro_batch(recipe: Recipe) -> int:
    """How many images one process holds at a time."""
    return recipe.batch_size // (recipe.accumulate * distributed.world_size())
