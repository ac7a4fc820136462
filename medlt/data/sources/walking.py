"""Finding files below a data folder."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from medlt.errors import MedltError

Walked = list[tuple[str, list[str]]]  # all that `walk` yields

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".gif")
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
IMAGE_SUFFIXES = (*PICTURE_SUFFIXES, *DICOM_SUFFIXES, ".nii", ".nii.gz")
_IMAGE_SUFFIX = re.compile(f"(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})$", re.IGNORECASE)
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "dicomdir", "@eadir", "$recycle.bin", "__pycache__"}


def walk(root: Path) -> Iterator[tuple[str, list[str]]]:
    """Each folder and its file names, in a fixed order, without what operating systems leave behind.

    Links are followed, except back to a folder above. Paths are text, which is several times faster than `Path`.
    """

    def visit(folder: str, above: frozenset[str]) -> Iterator[tuple[str, list[str]]]:
        real = os.path.realpath(folder)
        if real in above:
            return
        try:
            with os.scandir(folder) as found:
                entries = sorted((entry.name, entry.is_dir()) for entry in found if not _is_clutter(entry.name))
        except OSError as error:
            raise MedltError(f"Cannot list the folder {folder}: {error.strerror}.") from error
        spellings = Counter(as_text(name) for name, _ in entries if not name.isascii())
        if twins := [name for name, count in spellings.items() if count > 1]:
            raise MedltError(f"{folder} holds '{twins[0]}' twice, with its accents stored differently. Rename one.")
        yield folder, [name for name, is_folder in entries if not is_folder]
        for name, is_folder in entries:
            if is_folder:
                yield from visit(inside(folder, name), above | {real})

    return visit(str(root), frozenset())


def _is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER or name == "lost+found"


def inside(folder: str, name: str) -> str:
    return f"{folder.rstrip(os.sep)}{os.sep}{name}"


def without_suffix(name: str) -> str:
    """The name without an image format's ending. The dots in `1.2.840.1` or `scan.v2` stay."""
    return _IMAGE_SUFFIX.sub("", name)


def as_text(name: str) -> str:
    """A file name that can be written as UTF-8, with its accents composed as in a table: macOS decomposes them."""
    return name if name.isascii() else unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def is_dicom(path: str) -> bool:
    if path.lower().endswith(DICOM_SUFFIXES):
        return True
    if path.lower().endswith(IMAGE_SUFFIXES) or not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def is_image(path: str) -> bool:
    return path.lower().endswith(IMAGE_SUFFIXES) or is_dicom(path)
