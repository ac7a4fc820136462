"""A frozen network's output on disk, under a key that covers its weights and the very pixels, so it is never stale."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor

from medlt import console
from medlt.data.cache_folder import cache_folder
from medlt.errors import MedltError
from medlt.files import atomic
from medlt.models.feed import Feed

_VERSION = 1  # raise it whenever the same images, weights and settings come to give other values
_DAYS_KEPT_UNUSED = 7
_BATCH = 8  # fixed, since random draws and rounding follow the batch


class FeatureCache:
    """For the network `name` with `weights`, whose output for one image has `shape`."""

    def __init__(self, feed: Feed, name: str, weights: Iterable[Tensor], shape: tuple[int, ...]) -> None:
        self.feed, self.shape = feed, shape
        self._network = hashlib.sha256(repr((_VERSION, name, shape)).encode())
        for tensor in weights:
            self._network.update(tensor.detach().cpu().contiguous().numpy().data)

    def get(self, positions: Tensor, purpose: object, dtype: type, compute: Callable[[Tensor], Tensor]) -> np.ndarray:
        """A memory-mapped row for each position. `compute` takes uint8 images; `purpose` tells it from any other."""
        key = self._network.copy()
        distinct, repeats = positions.unique_consecutive(return_counts=True)
        key.update(repr((purpose, self.feed.images.shape[1:], repeats.tolist())).encode())
        for batch in distinct.split(_BATCH):
            key.update(self.feed.images[batch.numpy()].numpy().data)
        path, shape = cache_folder() / "features" / f"{key.hexdigest()[:32]}.bin", (len(positions), *self.shape)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            size = int(np.prod(shape)) * np.dtype(dtype).itemsize
            if not (path.exists() and path.stat().st_size == size):
                _make_room(path, size)
                self._write(path, positions, compute)
            os.utime(path)
        return np.memmap(path, dtype, "r", shape=shape)

    def _write(self, path: Path, positions: Tensor, compute: Callable[[Tensor], Tensor]) -> None:
        """Random views have a seed of their own, so that all methods and training seeds share them."""
        device = self.feed.device
        with (
            atomic(path) as partial,
            partial.open("wb") as file,
            torch.no_grad(),
            torch.random.fork_rng([device] if device.type == "cuda" else []),
            console.progress("Running the frozen blocks", len(positions)) as advance,
        ):
            torch.manual_seed(0)
            for batch in positions.split(_BATCH):
                file.write(compute(self.feed(batch)).cpu().contiguous().numpy().data)
                advance(len(batch))


def _make_room(path: Path, needed: int) -> None:
    oldest = time.time() - _DAYS_KEPT_UNUSED * 86_400
    for other in path.parent.glob("*.bin"):
        abandoned = other.name.endswith(f"-{path.name}")  # left by a killed process, since this one holds the lock
        with suppress(FileNotFoundError):  # another process has just finished writing it
            if abandoned or other.stat().st_mtime < oldest:
                other.unlink()
    if needed > (free := shutil.disk_usage(path.parent).free):
        raise MedltError(
            f"The cached views need {needed / 1e9:.1f} GB in {path.parent}, which has {free / 1e9:.1f} GB free. Set "
            "MEDLT_CACHE to a larger disk, or start a new run with --set cached_views=0."
        )
