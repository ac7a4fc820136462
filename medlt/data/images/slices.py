"""A folder that holds one volume: a DICOM series, or numbered pictures."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from medlt.data.images import dicom, pictures, tiff
from medlt.data.images.decoded import (
    Decoded,
    ImageHeader,
    UnreadableImage,
    causes_explained,
    check_numbering,
    within_limits,
)
from medlt.data.sources.walking import PICTURE_SUFFIXES, is_dicom, walk


def read_header(folder: Path) -> ImageHeader:
    series, files = _files_in(folder)
    if series:
        header = dicom.read_header(*series)
        return header._replace(left_out=header.left_out + len(files))
    first = _of_slice("read_header", files[0])
    if len(first.shape) > 2:
        raise UnreadableImage(f"its slice {files[0].name} has several pages; name that file in place of the folder")
    return first._replace(shape=(len(files), *first.shape)) if len(files) > 1 else first


def decode(folder: Path) -> Decoded:
    series, files = _files_in(folder)
    if series:
        return dicom.decode(*series)
    within_limits(read_header(folder))
    first = _of_slice("decode", files[0])
    volume = np.empty((len(files), *first.pixels.shape), first.pixels.dtype)
    for index, path in enumerate(files):
        pixels = _of_slice("decode", path).pixels
        if (pixels.shape, pixels.dtype) != (first.pixels.shape, first.pixels.dtype):
            raise UnreadableImage(f"its slice {path.name} differs from {files[0].name} in size, colour or bit depth")
        volume[index] = pixels
    return replace(first, pixels=volume) if len(files) > 1 else first


def _files_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The DICOM files and the pictures. A picture beside a DICOM series is a preview."""
    paths = [folder / name for name in next(walk(folder))[1]]
    files = [path for path in paths if path.suffix.lower() in PICTURE_SUFFIXES]
    if series := [path for path in paths if is_dicom(str(path))]:
        return series, files
    if not files:
        raise UnreadableImage("the folder holds no DICOM files and no pictures")
    if len(files) > 1:
        files.sort(key=_number)
        check_numbering(np.array([_number(path) for path in files]), "number")
    return [], files


def _number(path: Path) -> int:
    if not (numbers := re.findall(r"[0-9]+", path.stem)):
        raise UnreadableImage(f"the order of its slices is unclear: the name {path.name} holds no number")
    return int(numbers[-1])


def _of_slice(step: Literal["read_header", "decode"], path: Path) -> Any:
    try:
        with causes_explained(), path.open("rb") as file:
            return getattr(tiff if file.read(4) in tiff.MAGIC else pictures, step)(path)
    except UnreadableImage as error:
        raise type(error)(f"its slice {path.name}: {error}") from error
