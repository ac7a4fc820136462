"""A folder that holds one volume: a DICOM series, or numbered pictures."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from medlt.data.images import dicom, pictures
from medlt.data.images.decoded import Decoded, Header, UnreadableImage, causes_explained, check_numbering, within_limits
from medlt.data.sources.walking import PICTURE_SUFFIXES, is_dicom, walk

T = TypeVar("T")


def read_header(folder: Path) -> Header:
    files, is_series = _slice_files(folder)
    if is_series:
        return dicom.read_header(*files)
    first = _named(pictures.read_header, files[0])
    if len(first.shape) > 2:
        raise UnreadableImage(f"its slice {files[0].name} has several pages; name that file in place of the folder")
    return first._replace(shape=(len(files), *first.shape)) if len(files) > 1 else first


def decode(folder: Path) -> Decoded:
    files, is_series = _slice_files(folder)
    if is_series:
        return dicom.decode(*files)
    within_limits(read_header(folder))
    first = _named(pictures.decode, files[0])
    volume = np.empty((len(files), *first.pixels.shape), first.pixels.dtype)
    for index, path in enumerate(files):
        pixels = _named(pictures.decode, path).pixels
        if (pixels.shape, pixels.dtype) != (first.pixels.shape, first.pixels.dtype):
            raise UnreadableImage(f"its slice {path.name} differs from {files[0].name} in size, colour or bit depth")
        volume[index] = pixels
    return replace(first, pixels=volume) if len(files) > 1 else first


def _slice_files(folder: Path) -> tuple[list[Path], bool]:
    """The slices, and whether they are DICOM. A picture beside a DICOM series is a preview."""
    paths = [folder / name for name in next(walk(folder))[1]]
    if series := [path for path in paths if is_dicom(str(path))]:
        return series, True
    files = [path for path in paths if path.suffix.lower() in PICTURE_SUFFIXES]
    if not files:
        raise UnreadableImage("the folder holds no DICOM files and no pictures")
    if len(files) > 1:
        files.sort(key=_number)
        check_numbering(np.array([_number(path) for path in files]), "number")
    return files, False


def _number(path: Path) -> int:
    if not (numbers := re.findall(r"[0-9]+", path.stem)):
        raise UnreadableImage(f"the order of its slices is unclear: the name {path.name} holds no number")
    return int(numbers[-1])


def _named(read: Callable[[Path], T], path: Path) -> T:
    try:
        with causes_explained():
            return read(path)
    except UnreadableImage as error:
        raise type(error)(f"its slice {path.name}: {error}") from error
