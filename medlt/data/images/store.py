"""The cache's files. They are only appended to or replaced whole, so a crash never leaves them half changed."""

import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from medlt.data.images.reading import HashedImage
from medlt.errors import MedltError
from medlt.files import write_text

_MOST_WASTE = 0.2  # the share of superseded entries at which a file is rewritten
_DARK = 20  # of 255


class Journal:
    """A dictionary on disk, one line of checksum and JSON per entry. A later line replaces one with the same key."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: dict[str, Any] = {}
        path.touch()  # also records the last use
        lines = path.read_bytes().splitlines(keepends=True)
        damaged = bool(lines) and not lines[-1].endswith(b"\n")
        for line in lines:
            checksum, _, text = line.rstrip().partition(b" ")
            if text and checksum == b"%08x" % zlib.crc32(text):
                key, value = json.loads(text)
                self.entries[key] = value
            else:
                damaged = True
        if damaged or len(self.entries) < len(lines) * (1 - _MOST_WASTE):
            self.replace(self.entries)

    def add(self, entries: dict[str, Any]) -> None:
        with self.path.open("a", encoding="ascii") as file:
            file.write(_lines(entries))
        self.entries |= entries

    def replace(self, entries: dict[str, Any]) -> None:
        write_text(self.path, _lines(entries))
        self.entries = entries


class Entry(NamedTuple):
    signature: str  # of the source files
    slot: int
    digest: str
    perceptual_hash: str
    blank: bool
    checksum: int  # of the cached pixels
    brightness: float  # their mean
    dark_edge: float  # the share of their outermost rows and columns that is nearly black


class PixelStore:
    """Images of one shape, end to end in one file, and a journal with an `Entry` for each.

    Pixels reach the disk before the journal names them. The caller holds the lock.
    """

    _PIXEL_FILE = ""  # the journal's key for the name of the current pixel file

    def __init__(self, folder: Path, shape: tuple[int, ...]) -> None:
        folder.mkdir(exist_ok=True)
        self.folder, self.shape, self.image_bytes = folder, shape, int(np.prod(shape))
        self.journal = Journal(folder / "index.jsonl")
        self.entries = {key: Entry(*value) for key, value in self.journal.entries.items() if key != self._PIXEL_FILE}
        self.path = folder / self.journal.entries.get(self._PIXEL_FILE, "none")
        self.slots = max((entry.slot + 1 for entry in self.entries.values()), default=0)
        on_disk = self.path.stat().st_size // self.image_bytes if self.path.exists() else -1
        if on_disk < self.slots:
            self.keep_only([key for key, entry in self.entries.items() if entry.slot < on_disk])
        self._remove_leftovers()

    def holds(self, key: str, signature: str) -> bool:
        return key in self.entries and self.entries[key].signature == signature

    def damaged(self, keys: Iterable[str]) -> list[str]:
        """Those whose pixels on disk are no longer what was written."""
        found = []
        with self.path.open("rb") as file:
            for key in sorted(keys, key=lambda key: self.entries[key].slot):
                file.seek(self.entries[key].slot * self.image_bytes)
                if zlib.crc32(file.read(self.image_bytes)) != self.entries[key].checksum:
                    found.append(key)
        return found

    def make_room(self, images: int, superseded: Iterable[str]) -> None:
        live = self.entries.keys() - set(superseded)
        if len(live) < self.slots * (1 - _MOST_WASTE):
            self.keep_only(sorted(live))
        needed, free = images * self.image_bytes, shutil.disk_usage(self.folder).free
        if needed > free:
            raise MedltError(
                f"The image cache needs {needed / 1e9:,.1f} GB, and {self.folder} has {free / 1e9:,.1f} GB free. "
                "Set MEDLT_CACHE to a larger disk, or lower image.size or image.volume_size."
            )

    def add(self, images: list[tuple[str, str, HashedImage]]) -> None:
        """Append `(key, signature, image)`, over anything that an interrupted run left unrecorded."""
        entries = {}
        with self.path.open("r+b") as file:
            file.seek(self.slots * self.image_bytes)
            for slot, (key, signature, (pixels, digest, perceptual_hash)) in enumerate(images, start=self.slots):
                file.write(pixels.reshape(self.shape).data)
                channels = pixels.reshape(len(pixels), -1)
                blank = bool((channels == channels[:, :1]).all())
                edge = np.concatenate([pixels[..., [0, -1], :], pixels[..., [0, -1]].swapaxes(-1, -2)], axis=-1)
                shades = float(pixels[..., ::4, ::4].mean()), float((edge.max(0) < _DARK).mean())
                entries[key] = Entry(signature, slot, digest, perceptual_hash, blank, zlib.crc32(pixels.data), *shades)
            file.flush()
            os.fsync(file.fileno())
        self.journal.add(entries)
        self.entries |= entries
        self.slots += len(images)

    def memory_map(self) -> np.ndarray:
        if not self.slots:
            return np.empty((0, *self.shape), np.uint8)
        return np.asarray(np.memmap(self.path, np.uint8, "r", shape=(self.slots, *self.shape)))

    def keep_only(self, keys: list[str]) -> None:
        """Copy these images to a new file. A run that has the old one mapped keeps its own view."""
        path, entries = self.folder / f"{uuid.uuid4().hex}.pixels", {}
        with path.open("wb") as new:
            if keys:
                with self.path.open("rb") as old:
                    for slot, key in enumerate(keys):
                        old.seek(self.entries[key].slot * self.image_bytes)
                        new.write(old.read(self.image_bytes))
                        entries[key] = self.entries[key]._replace(slot=slot)
            new.flush()
            os.fsync(new.fileno())
        self.journal.replace({self._PIXEL_FILE: path.name} | entries)
        self.path, self.entries, self.slots = path, entries, len(entries)
        self._remove_leftovers()

    def _remove_leftovers(self) -> None:
        for path in {*self.folder.glob("*.pixels"), *self.folder.glob(".partial-*index.jsonl")} - {self.path}:
            with suppress(PermissionError):  # Windows keeps a file that another run has mapped
                path.unlink()


def _lines(entries: dict[str, Any]) -> str:
    return "".join(f"{zlib.crc32(text.encode()):08x} {text}\n" for text in map(json.dumps, entries.items()))
