"""The frozen blocks' output, computed once and kept on disk for every run that can use it."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor, nn

from medlt import console
from medlt.data.augmentation.views import RandViews
from medlt.data.cache_folder import cache_folder
from medlt.errors import MedltError
from medlt.files import atomic
from medlt.methods.base import Method
from medlt.methods.sampling import Pool
from medlt.models.blocks import depths
from medlt.models.cut import Cut
from medlt.models.feed import Feed, extract_features, to_device
from medlt.recipe import Recipe

_VERSION = 1  # raise it whenever the same images, weights and settings come to give other values
_DAYS_KEPT_UNUSED = 7
_BATCH = 8  # fixed, since random draws and rounding follow the batch


class CachedViews:
    """Training images keep a few augmented views in bfloat16. Any other image keeps its plain one in float32."""

    def __init__(self, method: Method, recipe: Recipe, feed: Feed, batch_size: int) -> None:
        self.batch_size = batch_size
        self.backbone, self.recipe, self.feed, self.device = method.backbone, recipe, feed, feed.device
        self.kinds, self.cut = method.views, Cut(method.backbone, recipe.trainable_blocks, feed.device)
        self._training: Tensor | None = None
        frozen = [p for p, above in depths(self.backbone).items() if above >= (recipe.trainable_blocks or 0)]
        self._front_digest = hashlib.sha256(repr((_VERSION, recipe.backbone, self.cut.hidden_shape)).encode())
        for tensor in [*frozen, self.backbone.mean, self.backbone.std]:
            self._front_digest.update(tensor.detach().cpu().contiguous().numpy().data)

    def prepare(self, pool: Pool, positions: Tensor, validation: Tensor) -> None:
        """An image of a class that an epoch only samples is met less often, and gets fewer views.

        Every view is augmented: were only rare classes' images turned and cropped, that would give the label away.
        """
        recipe, dtype = self.recipe, self.backbone.autocast_dtype
        counts = (recipe.cached_views * pool.counts / pool.labels.bincount()).ceil().long()[pool.labels]
        kind = "randaugment" if "randaugment" in self.kinds else "plain"
        augment = RandViews(recipe.augment, [kind])

        def compute(batch: Tensor) -> Tensor:
            return self.cut.front(augment(self.feed(batch))).bfloat16().view(torch.int16)

        purpose = (kind, recipe.augment.model_dump(), str(dtype), self.device.type)
        self._rows = self._cached(positions.repeat_interleave(counts), purpose, np.int16, compute)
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
        if self._training is not None and positions.equal(self._training):
            fetch, rows = self._training_rows, self._firsts[positions]
        else:
            plain = self._plain(positions)
            fetch, rows = lambda batch: self._fetch(plain, batch), torch.arange(len(positions))
        with self.attached():
            return extract_features(through or self.backbone, fetch, rows, self.batch_size, description)

    def _training_rows(self, rows: Tensor) -> Tensor:
        return self._fetch(self._rows, rows).view(torch.bfloat16).float()

    def _fetch(self, cached: np.ndarray, rows: Tensor) -> Tensor:
        return to_device(torch.from_numpy(cached.take(rows.numpy(), axis=0)), self.device)

    def _plain(self, positions: Tensor) -> np.ndarray:
        training_precision = self.backbone.autocast_dtype
        self.backbone.set_precision(None)
        plain = self._cached(positions, "plain", np.float32, lambda batch: self.cut.front(self.feed(batch) / 255))
        self.backbone.set_precision(training_precision)
        return plain

    def _cached(
        self, positions: Tensor, purpose: object, dtype: type, compute: Callable[[Tensor], Tensor]
    ) -> np.ndarray:
        digest = self._front_digest.copy()
        distinct, repeats = positions.unique_consecutive(return_counts=True)
        digest.update(repr((purpose, self.feed.images.shape[1:], repeats.tolist())).encode())
        for batch in distinct.split(_BATCH):
            digest.update(self.feed.images[batch.numpy()].numpy().data)
        path = cache_folder() / "features" / f"{digest.hexdigest()[:32]}.bin"
        shape = (len(positions), *self.cut.hidden_shape)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                _make_room(path, int(np.prod(shape)) * np.dtype(dtype).itemsize)
                _write(path, positions.split(_BATCH), compute, self.device)
            os.utime(path)
        return np.memmap(path, dtype, "r", shape=shape)


def _write(path: Path, batches: Sequence[Tensor], compute: Callable[[Tensor], Tensor], device: torch.device) -> None:
    """The views have a seed of their own, so that all methods and training seeds share them."""
    with (
        atomic(path) as partial,
        partial.open("wb") as file,
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        console.progress("Running the frozen blocks", sum(map(len, batches))) as advance,
    ):
        torch.manual_seed(0)
        for batch in batches:
            file.write(compute(batch).cpu().contiguous().numpy().data)
            advance(len(batch))


def _make_room(path: Path, needed: int) -> None:
    oldest = time.time() - _DAYS_KEPT_UNUSED * 86_400
    for other in path.parent.glob("*.bin"):
        abandoned = other.name.endswith(f"-{path.name}")  # left by a killed process, since this one holds the lock
        if abandoned or other.stat().st_mtime < oldest:
            other.unlink(missing_ok=True)
    if needed > (free := shutil.disk_usage(path.parent).free):
        raise MedltError(
            f"The cached views need {needed / 1e9:.1f} GB in {path.parent}, which has {free / 1e9:.1f} GB free. Set "
            "MEDLT_CACHE to a larger disk, or add --set cached_views=0 to cache nothing."
        )
