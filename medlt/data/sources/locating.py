"""From what a table's image cell says to the file that it means."""

import os
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import pandas as pd

from medlt.data.manifest import Source
from medlt.data.sources.tables import whole_number
from medlt.data.sources.walking import as_text, inside, is_image, walk, without_suffix
from medlt.errors import MedltError, listing

_ROUNDED = re.compile(r"\d(?:[.,]\d+)?E\+\d+", re.IGNORECASE)


def refuse_rounded_ids(ids: pd.Series, table: Path) -> None:
    for line, text in ids.items():
        if _ROUNDED.fullmatch(text):
            raise MedltError(
                f"{table}, line {line}: expected an id, found '{text}', which a spreadsheet has turned into a number. "
                "Go back to the original table, and import that column as text."
            )


class Locator:
    """Finds a path as written and, failing that, the one file below the root whose path ends that way."""

    def __init__(self, root: Path, table: Path) -> None:
        self.root, self.table = root, table
        self._prefix = inside(str(root), "")
        self.missing = 0
        self._moved_from: dict[str, str] = {}

    def locate(self, text: str, line: int) -> tuple[str, Source]:
        """The image's name, spelled as on disk, and its source. A missing image keeps the place where it should be."""
        written = os.path.normpath(text.replace("\\", "/")).replace(os.sep, "/")
        is_absolute = bool(re.match(r"/|[A-Za-z]:/", written))
        path = self._as_written(written) or (self._moved if is_absolute else self._search)(written, line)
        if path is None:
            self.missing += 1
            return written, Source((str(self.root / written),))
        parts = path.removeprefix(self._prefix).split(os.sep)  # noqa: PTH206
        name = "/".join(parts if is_absolute else parts[-written.count("/") - 1 :])
        return as_text(name), Source((path,))

    def _as_written(self, written: str) -> str | None:
        path = os.path.normpath(self.root / written)
        if os.path.exists(path):  # noqa: PTH110 - unlike Path's, it takes an overlong name as absent
            return path
        path = os.path.normpath(self.table.parent / written)
        return path if path.startswith(self._prefix) and os.path.exists(path) else None  # noqa: PTH110

    def _moved(self, written: str, line: int) -> str | None:
        """An absolute path from another computer: the longest end of it that exists below the root."""
        parts = written.split("/")
        path = next(filter(None, (self._as_written("/".join(parts[n:])) for n in range(1, len(parts)))), None)
        if path and (other := self._moved_from.setdefault(path, written)) != written:
            raise MedltError(
                f"{self.table}, line {line}: expected an image each for '{other}' and '{written}', found only {path}. "
                "Point --data at the folder that holds both."
            )
        return path

    def _search(self, written: str, line: int) -> str | None:
        key = written.casefold()
        matches = self._by_ending.get(key) or self._by_ending.get(whole_number(key))
        if not matches and (number := whole_number(key)).isdecimal():  # spreadsheets drop leading zeros
            matches = self._by_number.get(number.lstrip("0"))
        if not matches:
            return None
        exact = [path for path in matches if without_suffix(path).endswith(without_suffix(written))]
        if len(exact or matches) > 1:
            raise MedltError(
                f"{self.table}, line {line}: expected one image for '{written}', found {listing(exact or matches, 3)}. "
                "Write the whole path with its ending in the table, or point --data at the folder of images."
            )
        return (exact or matches)[0]

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        """Each image and each folder of files, under every end of its path, with and without the file's ending."""
        index = defaultdict(list)
        for folder, names in walk(self.root):
            paths = [inside(folder, name) for name in names]
            images = [path for path in paths if is_image(path)]
            if len(images) > 1 and folder != str(self.root):
                images.append(folder)
            for path in images:
                parts = as_text(path.removeprefix(self._prefix)).casefold().split(os.sep)  # noqa: PTH206
                for start in range(len(parts)):
                    ending = "/".join(parts[start:])
                    for key in {ending, without_suffix(ending)}:
                        index[key].append(path)
        return dict(index)

    @cached_property
    def _by_number(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = defaultdict(list)
        for key, paths in self._by_ending.items():
            if key.isdecimal():
                index[key.lstrip("0")] += paths
        return dict(index)
