"""A frozen network's output on disk, a file for each image, so that folds and changed datasets share it.

A folder is named after the weights and a file after the very pixels, so neither is ever stale. A file ends with its
checksum: one that is torn, damaged or gone is simply computed again, and processes need no lock.
"""

import hashlib
import math
import os
import shutil
import time
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from medlt import console
from medlt.backbones.backbone import Backbone
from medlt.backbones.feed import Feed, to_device
from medlt.data.cache_folder import cache_folder
from medlt.errors import MedltError
from medlt.training.stopwatch import phase

_VERSION = 2  # raise it whenever the same images, weights and settings come to give other values
_DAYS_KEPT_UNUSED = 7
_CHECKSUM_BYTES = 4


def digest(*parts: object) -> str:
    """Of tensors' bytes, and of anything else's `repr`."""
    found = hashlib.sha256(repr(_VERSION).encode())
    for part in parts:
        found.update(part.detach().cpu().contiguous().numpy().data if isinstance(part, Tensor) else repr(part).encode())
    return found.hexdigest()[:32]


def image_names(feed: Feed) -> Callable[[int], str]:
    """From a position in the feed to the digest of its pixels."""
    return cache(lambda position: digest(feed.images.shape[1:], feed.images[[position]]))


def frozen_batch_size(device: torch.device) -> int:
    return 8 if device.type == "cpu" else 64


class FeatureCache:
    """Numbered rows of `shape`. `name` gives a row's file name, and `compute` a batch of rows."""

    def __init__(
        self,
        key: str,
        shape: tuple[int, ...],
        dtype: torch.dtype,
        device: torch.device,
        name: Callable[[int], str],
        compute: Callable[[Tensor], Tensor],
    ) -> None:
        self.folder = cache_folder() / "features" / digest(key, shape, dtype)
        self.shape, self.dtype, self.device, self.name, self.compute = shape, dtype, device, name, compute
        self.batch_size = frozen_batch_size(device)
        self._row_bytes = math.prod(shape) * dtype.itemsize
        self._mark_used()

    def __call__(self, rows: Tensor) -> Tensor:
        """In float32, on the device."""
        self._mark_used()
        contents = [self._read(row) for row in rows.tolist()]
        if None in contents:
            self.write(rows[torch.tensor([content is None for content in contents])].unique())
            contents = [self._read(row) for row in rows.tolist()]
        if None in contents:
            raise MedltError(f"What was just written to {self.folder} cannot be read back. Check the disk.")
        values = torch.frombuffer(bytearray().join(filter(None, contents)), dtype=self.dtype)
        return to_device(values.view(-1, *self.shape), self.device).float()

    def fill(self, rows: Tensor) -> None:
        """Compute ahead, in whole batches, those of `rows` that the cache lacks."""
        self._mark_used()
        if missing := [row for row in rows.unique().tolist() if not (self.folder / self.name(row)).exists()]:
            self.write(torch.tensor(missing))

    @torch.no_grad()
    def write(self, rows: Tensor) -> None:
        _make_room(self.folder, len(rows) * self._row_bytes)
        with (
            phase("frozen_blocks"),
            console.progress("Running the frozen blocks", len(rows)) as advance,
            ThreadPoolExecutor(1) as writer,  # it never touches the device, since MPS takes calls from one thread only
        ):
            storing = writer.submit(lambda: None)
            for batch in rows.split(self.batch_size):
                values, names = self.compute(batch).to(self.dtype).cpu(), [*map(self.name, batch.tolist())]
                storing.result()
                storing = writer.submit(self._store, names, values)
                advance(len(batch))
            storing.result()

    def _mark_used(self) -> None:
        """Every read and write counts, so that no job removes a folder which another is using."""
        with suppress(OSError):
            os.utime(self.folder)

    def _store(self, names: list[str], values: Tensor) -> None:
        for name, value in zip(names, values.contiguous().view(torch.uint8).numpy(), strict=True):
            self._write(self.folder / name, value.tobytes())

    def _write(self, path: Path, content: bytes) -> None:
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Never cut short first, since another process may be reading the same bytes.
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600), "wb") as file:
                file.write(content + _checksum(content))
                file.truncate()
        except OSError as error:
            raise MedltError(f"Cannot write {path}: {error.strerror}. Set MEDLT_CACHE to another disk.") from error

    def _read(self, row: int) -> bytes | None:
        try:
            stored = (self.folder / self.name(row)).read_bytes()
        except FileNotFoundError:
            return None
        content = stored[:-_CHECKSUM_BYTES]
        return content if len(content) == self._row_bytes and stored.endswith(_checksum(content)) else None


def frozen_features(
    backbone: Backbone, feed: Feed, name: str, compute: Callable[[Tensor], Tensor] | None = None
) -> FeatureCache:
    """By position, the features of unaugmented images. `compute` may know a shorter way to them than from pixels."""

    def from_pixels(positions: Tensor) -> Tensor:
        return backbone.eval()(feed(positions) / 255)

    key = digest("features", name, *backbone.state_dict().values())
    return FeatureCache(key, (backbone.width,), torch.float32, feed.device, image_names(feed), compute or from_pixels)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)


def _make_room(folder: Path, needed: int) -> None:
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _remove_unused(entry for entry in folder.parent.iterdir() if entry != folder)
    if needed > (free := shutil.disk_usage(folder.parent).free):
        raise MedltError(
            f"The cached views need {needed / 1e9:.1f} GB in {folder.parent}, which has {free / 1e9:.1f} GB free. Set "
            "MEDLT_CACHE to a larger disk, or start a new run with --set cached_views=0."
        )


def _remove_unused(entries: Iterable[Path]) -> None:
    oldest = time.time() - _DAYS_KEPT_UNUSED * 86_400
    for entry in entries:
        with suppress(OSError):  # another process is removing it too
            if entry.stat().st_mtime < oldest:
                (shutil.rmtree if entry.is_dir() else Path.unlink)(entry)
