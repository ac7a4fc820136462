"""From what a table's image cell says to the file that it means."""

import filecmp
import os
import re
from collections import Counter, defaultdict
from functools import cached_property
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from medlt.data.manifest import Source
from medlt.data.sources.parts import part_of
from medlt.data.sources.tables import whole_number
from medlt.data.sources.walking import as_text, inside, is_image, walk, without_suffix
from medlt.errors import MedltError, listing

_ROUNDED = re.compile(r"\d(?:[.,]\d+)?E\+\d+", re.IGNORECASE)
PATIENT = re.compile(r"(?i)(?:patient|subject)[-_ ]?\d+")
_LABEL_STUDIO_FILE = re.compile(r".*/data/local-files/\?d=(.+)")
_LABEL_STUDIO_UPLOAD = re.compile(r".*/upload/\d+/[0-9a-f]{8}-(.+)")  # it puts a random start before the file's name


def refuse_rounded_ids(ids: pd.Series, table: Path) -> None:
    for line, text in ids.items():
        if _ROUNDED.fullmatch(text):
            raise MedltError(
                f"{table}, line {line}: expected an id, found '{text}', which a spreadsheet has turned into a number. "
                "Go back to the original table, and import that column as text."
            )


def are_copies(first: str, other: str, compared: set[tuple[str, str]]) -> bool:
    """Whether two files are the same. Of each pair of folders, one pair is read and the rest go by their sizes."""
    folders = first.rpartition(os.sep)[0], other.rpartition(os.sep)[0]
    same = Path(first).stat().st_size == Path(other).stat().st_size
    if same := same and (folders in compared or filecmp.cmp(first, other, shallow=False)):
        compared.add(folders)
    return same


def image_ids(rows: pd.DataFrame, root: Path) -> pd.Series:
    """One id for each file: a file may be written in two ways, and one name may reach a file in each part."""
    first: dict[Source, tuple[str, str]] = {}
    for name, part, source in zip(rows["id"], rows["_part"], rows["source"], strict=True):
        first.setdefault(source, (name, f"{part}/{name}".lstrip("/")))
    choices = (
        {source: name for source, (name, _) in first.items()},
        {source: with_part for source, (_, with_part) in first.items()},
        {source: as_text(source.paths[0].removeprefix(inside(str(root), ""))) for source in first},
    )
    names = next((names for names in choices if len(set(names.values())) == len(first)), choices[-1])
    return shortest_ids(rows["source"].map(lambda source: names[source]))


def shortest_ids(names: pd.Series) -> pd.Series:
    """Names without their ending, except where only the ending tells two files apart."""
    uses = Counter(without_suffix(name) for name in set(names))
    return names.map(lambda name: without_suffix(name) if uses[without_suffix(name)] == 1 else name)


class Locator:
    """Finds a path as written and, failing that, the one file below the root whose path ends that way.

    With `by_part`, a part that has a folder of its own never takes its images from another part's.
    """

    def __init__(self, root: Path, table: Path, by_part: bool) -> None:
        self.root, self.table, self.by_part = root, table, by_part
        self._prefix = inside(str(root), "")
        self._moved_from: dict[str, str] = {}
        self._compared: set[tuple[str, str]] = set()

    def locate(self, cells: pd.Series, parts: pd.Series) -> pd.DataFrame:
        """Each cell's `id`, spelled as on disk, its `source`, and whether it `_exists` there."""
        for has_moved in (False, True):  # a relative path is cut short only if the whole table needs it
            rows = zip(cells, cells.index, parts, strict=True)
            found = [self._locate(text, line, part, has_moved) for text, line, part in rows]
            if any(exists for _, _, exists in found):
                break
        located = [(name, Source((path,)), exists) for name, path, exists in found]
        return pd.DataFrame(located, cells.index, ["id", "source", "_exists"])

    def finds(self, text: str) -> bool:
        """Whether a cell names an image, or a folder by its path. A bare word that names a folder may be a class."""
        try:
            source, exists = self.locate(pd.Series([text]), pd.Series([""])).iloc[0][["source", "_exists"]]
        except MedltError:  # it fits several
            return True
        return bool(exists) and (is_image(source.paths[0]) or bool(re.search(r"[\\/\d]", text)))

    def _locate(self, text: str, line: int, part: str, has_moved: bool) -> tuple[str, str, bool]:
        text = "/" + unquote(local[1]) if (local := _LABEL_STUDIO_FILE.fullmatch(text)) else text
        written = os.path.normpath(text.replace("\\", "/")).replace(os.sep, "/")
        is_foreign = has_moved or bool(re.match(r"/|[A-Za-z]:/", written))
        path = self._as_written(written) or (self._moved if is_foreign else self._search)(written, line, part)
        if path is None:
            return written, str(self.root / written), False
        parts = path.removeprefix(self._prefix).split(os.sep)  # noqa: PTH206
        return as_text("/".join(parts if is_foreign else parts[-written.count("/") - 1 :])), path, True

    def _as_written(self, written: str) -> str | None:
        if not written.isascii():
            _ = self._walked  # refuses two names that differ only in how their accents are stored
        path = os.path.normpath(self.root / written)
        if os.path.exists(path):  # noqa: PTH110 - unlike Path's, it takes an overlong name as absent
            return path
        path = os.path.normpath(self.table.parent / written)
        return path if path.startswith(self._prefix) and os.path.exists(path) else None  # noqa: PTH110

    def _moved(self, written: str, line: int, part: str) -> str | None:
        """Find a path from another computer by its longest end. A bare file name counts only directly in the root."""
        parts = written.split("/")
        ends = ["/".join(parts[n:]) for n in range(1, len(parts))]
        # Without its patient's folder, `study1/view1.jpg` would find somebody else's image.
        sought = [end for end in ends[:-1] if PATIENT.findall(end)[-1:] == PATIENT.findall(written)[-1:]]
        if upload := _LABEL_STUDIO_UPLOAD.fullmatch(written):
            sought += [parts[-1], upload[1]]
        found = chain(map(self._as_written, ends), (self._search(end, line, part) for end in sought))
        path = next(filter(None, found), None)
        if path and (other := self._moved_from.setdefault(path, written)) != written:
            raise MedltError(
                f"{self.table}, line {line}: expected an image each for '{other}' and '{written}', found only {path}. "
                "Point --data at the folder that holds both."
            )
        return path

    def _search(self, written: str, line: int, part: str) -> str | None:
        key = written.casefold()
        matches = self._by_ending.get(key) or self._by_ending.get(whole_number(key))
        if not matches and (number := whole_number(key)).isdecimal():  # spreadsheets drop leading zeros
            matches = self._by_ending.get(f"/{number.lstrip('0')}")
        if not matches or not (matches := self._of_part(matches, part)):
            return None
        exact = [path for path in matches if without_suffix(path).endswith(without_suffix(written))]
        first, *others = exact or matches
        if not all(is_image(first) and are_copies(first, other, self._compared) for other in others):
            raise MedltError(
                f"{self.table}, line {line}: expected one image for '{written}', found {listing(exact or matches, 3)}. "
                "Write the whole path with its ending in the table, or point --data at the folder of images."
            )
        return first

    def _of_part(self, paths: list[str], part: str) -> list[str]:
        if not part or (len(paths) == 1 and not self.by_part):
            return paths
        parts = {path: self._folder_parts[path.rpartition(os.sep)[0]] for path in paths}
        own = [path for path in paths if parts[path] == part] or [path for path in paths if not parts[path]]
        if not self.by_part:
            return own if own and parts[own[0]] else paths
        paths = own if own or part in self._folder_parts.values() else paths
        # A download may hold the same names again for another task, beside tables of its own.
        shared = {path: len(os.path.commonpath([path, self.table])) for path in paths}
        return [path for path in paths if shared[path] == max(shared.values())]

    @cached_property
    def _walked(self) -> list[tuple[str, list[str]]]:
        return list(walk(self.root))

    @cached_property
    def _folder_parts(self) -> dict[str, str]:
        has_images = {folder: any(is_image(inside(folder, name)) for name in names) for folder, names in self._walked}
        folders = {path for folder in has_images if has_images[folder] for path in (folder, str(Path(folder).parent))}
        return defaultdict(str, {folder: part_of(folder[len(self._prefix) :]) for folder in folders})

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        """Each image and each folder of files, under every end of its path, with and without the file's ending."""
        index = defaultdict(list)
        for folder, names in self._walked:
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
                if (number := without_suffix(parts[-1])).isdecimal():
                    index[f"/{number.lstrip('0')}"].append(path)  # the slash keeps it apart from the names
        return dict(index)
