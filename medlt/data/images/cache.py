"""Each image is decoded once, in parallel, into a memory-mapped uint8 cache."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import PIL
import pydicom
import tifffile
import torch
from filelock import BaseFileLock, Timeout
from monai.data import Dataset

from medlt import console
from medlt.data.cache_folder import DATA_NOTE, Claim, cache_folder
from medlt.data.images.cases import Cases
from medlt.data.images.decoded import ImageHeader, MissingImage, UnreadableImage, causes_explained
from medlt.data.images.reading import HashedImage, check_header, read_header, read_with_hashes
from medlt.data.images.store import Entry, Journal, PixelStore
from medlt.data.images.threads import in_threads, reading_threads
from medlt.data.manifest import Source
from medlt.errors import MedltError
from medlt.files import file_lock
from medlt.recipe.image_settings import MAX_CASE_SIZE, ImageSettings

_VERSION = 7  # raise it whenever the same file and settings come to give other pixels, digests or headers
_DAYS_KEPT_UNUSED = 30
_VALUES_DECODED_AT_ONCE = 400_000_000  # bounds memory when images are large
_VALUES_PER_TASK = 500_000  # small images go to a thread in bundles
_BYTES_PER_WRITE = 32_000_000
_IMAGES_PER_WRITE = 2_000
_SEPARATOR = "\0"


class CachedImages(Dataset):
    """`images[indices]` is one uint8 tensor, (B, C, *spatial), fetched in a single read.

    With `cases`, the indices are those of pictures, and not of the manifest's rows.
    """

    def __init__(
        self, pixels: np.ndarray, slots: np.ndarray, claim: Claim | None = None, cases: Cases | None = None
    ) -> None:
        super().__init__(slots)  # type: ignore[arg-type]
        self._pixels, self._slots, self._claim, self.cases = pixels, slots, claim, cases
        self.shape: tuple[int, ...] = (len(slots), *pixels.shape[1:])
        self.nbytes = int(np.prod(self.shape))

    def __getitem__(self, index: Any) -> torch.Tensor:
        return torch.from_numpy(self._pixels.take(self._slots[index], axis=0))

    def subset(self, rows: np.ndarray) -> "CachedImages":
        if not self.cases:
            return CachedImages(self._pixels, self._slots[rows], self._claim)
        cases = Cases([self.cases.sources[row] for row in rows], self.cases.slices)
        return CachedImages(self._pixels, self._slots[self.cases.pictures(rows)], self._claim, cases)

    def one_for_each_row(self) -> "CachedImages":
        """A case's middle picture stands for it."""
        middles = self.cases.starts + self.cases.sizes // 2 if self.cases else slice(None)
        return CachedImages(self._pixels, self._slots[middles], self._claim)


class ImageCache:
    """The cache of one data folder. `headers` and `failures` are keyed by position in `sources`.

    `sources` has each image of a case on its own, and `row_of` says which of `rows` each came from.
    """

    def __init__(self, root: Path, rows: Sequence[Source]) -> None:
        sources = [image for row in rows for image in row.images]
        self.rows, self.row_of = rows, [number for number, row in enumerate(rows) for _ in row.images]
        versions = (_VERSION, PIL.__version__, pydicom.__version__, nibabel.__version__, tifffile.__version__)
        self.folder = cache_folder() / "images" / _short_hash((str(root.resolve()), versions))
        self.root, self.sources = root, sources
        self.headers: dict[int, ImageHeader] = {}
        self.failures: dict[int, UnreadableImage] = {}
        here = str(Path.cwd())
        self._keys = [_SEPARATOR.join(os.path.join(here, path) for path in source.paths) for source in sources]  # noqa: PTH118
        self._signatures: dict[int, str] = {}
        self._claim: Claim | None = None

    def read_headers(self) -> None:
        with self._locked(), console.progress("Checking files", len(self.sources)) as advance:
            (self.folder / DATA_NOTE).write_bytes(os.fsencode(self.root.resolve()))
            journal, fresh = Journal(self.folder / "headers.jsonl"), {}
            for position, (source, key) in enumerate(zip(self.sources, self._keys, strict=True)):
                try:
                    signature = self._signatures[position] = signature_of(source)
                    known = journal.entries.get(key)
                    if known and known[0] == signature:
                        self.headers[position] = ImageHeader(tuple(known[1]), *known[2:])
                    else:
                        self.headers[position] = read_header(source)
                        fresh[key] = [signature, *self.headers[position]]
                except UnreadableImage as error:
                    self._fail(position, error)
                advance(1)
            journal.add(fresh)

    def keep_suitable(self, settings: ImageSettings) -> None:
        for position, header in list(self.headers.items()):
            try:
                check_header(header, settings)
            except UnreadableImage as error:
                self._fail(position, error)

    def decode(self, settings: ImageSettings) -> tuple[CachedImages, list[Entry]]:
        """The pixels and entries of the images left in `headers`."""
        assert settings.channels and settings.spatial_dims, "the settings must be resolved"
        self.keep_suitable(settings)
        is_whole = settings.spatial_dims == 3 and not settings.slices
        unused = {"size", "crop", "slices"} if is_whole else {"volume_size", "keep_proportions"}
        unused |= set() if settings.slices else {"slices"}
        self._require_small_cases(settings.slices)
        folder = self.folder / _short_hash(settings.model_dump(exclude=unused))
        with self._locked():
            store = PixelStore(folder, (settings.channels, *settings.spatial_shape))
            others = store.entries.keys() - {self._keys[position] for position in self.headers}
            if deleted := {key for key in others if not Path(key.partition(_SEPARATOR)[0]).exists()}:
                store.keep_only(sorted(store.entries.keys() - deleted))
            held = {self._keys[p] for p in self.headers if store.holds(self._keys[p], self._signatures[p])}
            if damaged := store.damaged(held):
                console.warn(f"{len(damaged):,} cached images were damaged, and are decoded again from your files.")
                held.difference_update(damaged)
            if wanted := [position for position in self.headers if self._keys[position] not in held]:
                self._remove_unused_caches()
                store.make_room(len(wanted), superseded=[self._keys[position] for position in wanted])
                self._fill(store, wanted, settings)
            incomplete = {self.row_of[position] for position in self.failures}
            self.headers = {p: header for p, header in self.headers.items() if self.row_of[p] not in incomplete}
            entries = [store.entries[self._keys[position]] for position in self.headers]
            slots, pixels = np.array([entry.slot for entry in entries], dtype=np.intp), store.memory_map()
        if slices := settings.slices:
            slots = (slots[:, None] * slices + np.arange(slices)).ravel()
            pixels = pixels.reshape(-1, *settings.input_shape)
        rows = [row for number, row in enumerate(self.rows) if number not in incomplete]
        cases = Cases(rows, slices) if slices or any(row.names for row in self.rows) else None
        return CachedImages(pixels, slots, self._claim, cases), entries

    def _require_small_cases(self, slices: int) -> None:
        largest = max(self.rows, key=lambda row: len(row.names), default=Source(()))
        if (size := len(largest.names) * max(slices, 1)) > MAX_CASE_SIZE:
            raise MedltError(
                f"The case with the image '{largest.names[0]}' has {size:,} images or slices, and the limit is "
                f"{MAX_CASE_SIZE:,}. Check which column --case names, or divide the case."
            )

    def _fill(self, store: PixelStore, wanted: list[int], settings: ImageSettings) -> None:
        def decode_one(position: int) -> HashedImage | UnreadableImage:
            try:
                image = read_with_hashes(self.sources[position], settings)
                # Slice after slice, so that each is a picture of its own in the file.
                return image._replace(pixels=image.pixels.swapaxes(0, 1).copy()) if settings.slices else image
            except UnreadableImage as error:
                return type(error)(str(error))  # without the traceback, which holds the pixels

        largest = max(store.image_bytes, *(self.headers[position].values for position in wanted))
        threads = max(1, min(reading_threads(), _VALUES_DECODED_AT_ONCE // largest))
        bundle = max(1, min(32, _VALUES_PER_TASK // largest))
        results = in_threads(decode_one, wanted, threads, 2 * threads, bundle)
        per_write = max(1, min(_IMAGES_PER_WRITE, _BYTES_PER_WRITE // store.image_bytes))
        decoded: list[tuple[str, str, HashedImage]] = []
        with console.progress("Decoding images", len(wanted)) as advance:
            for position, result in zip(wanted, results, strict=True):
                if isinstance(result, UnreadableImage):
                    self._fail(position, result)
                else:
                    decoded.append((self._keys[position], self._signatures[position], result))
                if len(decoded) == per_write:
                    store.add(decoded)
                    decoded = []
                advance(1)
        store.add(decoded)

    def _fail(self, position: int, error: UnreadableImage) -> None:
        self.failures[position] = type(error)(str(error))
        self.headers.pop(position, None)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Lock this folder's cache, so that two processes never decode the same images."""
        try:
            with ExitStack() as stack:
                self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # these are patients' images
                self._claim = self._claim or Claim(self.folder.name)
                lock = _lock_of(self.folder)
                try:
                    stack.enter_context(lock.acquire(timeout=5))
                except Timeout:
                    console.say("Waiting for another process that is caching these images.", stderr=True)
                    stack.enter_context(lock.acquire())
                self.folder.mkdir(exist_ok=True)
                yield
        except OSError as error:
            raise MedltError(
                f"Cannot write the image cache in {self.folder.parent}: {error.strerror or error}. "
                "Set MEDLT_CACHE to a folder that you can write, with room to spare."
            ) from error

    def _remove_unused_caches(self) -> None:
        oldest = time.time() - _DAYS_KEPT_UNUSED * 86_400
        for journal in [*self.folder.parent.glob("*/headers.jsonl"), *self.folder.parent.glob("*/*/index.jsonl")]:
            owner = self.folder.parent / journal.relative_to(self.folder.parent).parts[0]
            with suppress(Timeout, FileNotFoundError), ExitStack() as stack:
                if journal.stat().st_mtime < oldest:
                    if owner != self.folder:
                        stack.enter_context(_lock_of(owner).acquire(blocking=False))
                    shutil.rmtree(journal.parent, ignore_errors=True)


def _lock_of(folder: Path) -> BaseFileLock:
    return file_lock(folder.with_suffix(".lock"))


def _short_hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def signature_of(source: Source) -> str:
    """Changes with the files. The change time catches a copy that keeps both size and modification time."""
    if not source.paths:
        raise MissingImage("no such file")
    with causes_explained():
        files = [*source.paths]
        for path in filter(os.path.isdir, source.paths):
            files += sorted(entry.path for entry in os.scandir(path) if entry.is_file())
        return _short_hash([(state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in map(os.stat, files)])
