"""TIFF, through tifffile, which knows ImageJ's and OME's axes. Pillow renders palettes, CMYK and the like."""

import math
import struct
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile

from medlt.data.images import pictures
from medlt.data.images.decoded import Decoded, ImageHeader, UnreadableImage, within_limits
from medlt.recipe.image_settings import MAX_CHANNELS

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)


class _Stack(NamedTuple):
    """The file's one image. Its `axes` are Z for depth, C for channels, Y, X, and S for a pixel's samples."""

    pages: list[Any]
    axes: str
    shape: tuple[int, ...]
    series: Any = None

    def size(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1


def read_header(file: Path | BinaryIO) -> ImageHeader:
    with TiffFile(file) as tiff:
        return _header(_stack(tiff))


def decode(file: Path | BinaryIO) -> Decoded:
    with TiffFile(file) as tiff:
        stack = _stack(tiff)
        header, page = within_limits(_header(stack)), stack.pages[0].keyframe
        if not _holds_plain_numbers(page):
            return pictures.decode_pages(file, [each.index for each in stack.pages], header)
        if stack.series is None:
            values = np.empty(stack.shape, page.dtype)
            for index, each in enumerate(stack.pages):
                values[index] = each.asarray()
        else:
            values = stack.series.asarray(maxworkers=1)
        orientation, white_is_zero = page.tags.valueof("Orientation"), page.tags.valueof(262) == PHOTOMETRIC.MINISWHITE

    axes = stack.axes + "".join(axis for axis in "ZCS" if axis not in stack.axes)
    values = values.reshape(*stack.shape, *[1] * (5 - len(stack.axes))).transpose([*map(axes.index, "ZYXCS")])
    pixels = values[..., 0] if stack.size("C") > 1 else values[..., 0, :]
    if _has_spare_sample(page):
        is_straight_alpha = page.extrasamples[:1] == (EXTRASAMPLE.UNASSALPHA,)
        pixels = pictures.over_black(pixels) if is_straight_alpha else pixels[..., :-1]
    if white_is_zero and pixels.dtype == np.uint8:
        pixels, white_is_zero = 255 - pixels, False
    pixels = pictures.upright(pixels if stack.size("Z") > 1 else pixels[0], orientation)
    return Decoded(pixels, colour=header.colour, inverted=white_is_zero)


def _holds_plain_numbers(page: Any) -> bool:
    return page.photometric in (*_GREY, PHOTOMETRIC.RGB) and page.bitspersample >= 8


def _has_spare_sample(page: Any) -> bool:
    """Opacity, or the filler after red, green and blue."""
    if page.photometric in _GREY:
        return page.samplesperpixel == 2 and any(page.extrasamples)
    return page.samplesperpixel == 4


def _header(stack: _Stack) -> ImageHeader:
    page = stack.pages[0].keyframe
    if page.dtype is None or page.dtype.kind == "c":
        raise UnreadableImage("its values are complex, or of an unknown type")
    samples = page.samplesperpixel - _has_spare_sample(page)
    if page.photometric not in _GREY and not _holds_plain_numbers(page):
        samples = 3
    if stack.size("C") > 1 and (page.samplesperpixel > 1 or not _holds_plain_numbers(page)):
        raise UnreadableImage("it has several channels that are each in colour; save each channel as grey")
    plane = stack.size("Y"), stack.size("X")
    plane = plane[::-1] if page.tags.valueof("Orientation") in (5, 6, 7, 8) else plane
    shape = (stack.size("Z"), *plane) if stack.size("Z") > 1 else plane
    return ImageHeader(shape, stack.size("C") * samples, colour=page.photometric not in _GREY and samples == 3)


def _stack(tiff: Any) -> _Stack:
    """Smaller images in the file are previews."""
    _require_whole(tiff)
    if tiff.is_ome and len(tiff.pages) == 1:  # its description may cover other files too
        return _stack_of_pages([tiff.pages.first])
    largest = max(_area(series.keyframe) for series in tiff.series)
    found = [series for series in tiff.series if _area(series.keyframe) == largest]
    if len(found) > 1:
        if tiff.is_ome or any(len(series.axes.strip("YXS")) > 1 or "C" in series.axes for series in found):
            raise UnreadableImage(f"it holds {len(found)} separate images; save each in its own file")
        return _stack_of_pages([page.aspage() for page in tiff.pages if _area(page.keyframe) == largest])

    (series,) = found
    pages = [series[0]] if series.dataoffset and _holds_plain_numbers(series.keyframe) else list(series)
    if series.is_multifile or any(page is None for page in pages):
        raise UnreadableImage("some of its planes are missing or lie in other files; save it as one file")
    sizes = {index: axis for index, axis in enumerate(series.axes) if series.shape[index] > 1 or axis in "YX"}
    axes, shape = "".join(sizes.values()), tuple(series.shape[index] for index in sizes)
    if axes == "CYX" and shape[0] > MAX_CHANNELS:  # ImageJ files call an unnamed first axis channels
        axes = "ZYX"
    axes = "".join(axis if axis in "CYXS" else "Z" for axis in axes)
    if len(set(axes)) < len(axes):
        raise UnreadableImage(
            f"its axes are {series.axes} with sizes {series.shape}, and only depth or time, channels, height and "
            "width can be read; save it with the axes ZCYX"
        )
    return _Stack(pages, axes, shape, series)


def _stack_of_pages(pages: list[Any]) -> _Stack:
    if len({(page.shape, page.dtype, page.photometric) for page in pages}) > 1:
        raise UnreadableImage("its pages differ in size, colour or bit depth")
    return _Stack(pages, "Z" + pages[0].axes, (len(pages), *pages[0].shape))


def _area(page: Any) -> int:
    return page.imagewidth * page.imagelength


def _require_whole(tiff: Any) -> None:
    """tifffile returns what it can of a file that was cut short, and only logs the rest."""
    cut_short = UnreadableImage("it is damaged or truncated: some of its pages are missing")
    if not len(tiff.pages):
        raise cut_short
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    link, last = tiff.filehandle.read(tiff.tiff.offsetsize), tiff.pages[-1]
    ends = [start + length for start, length in zip(last.dataoffsets, last.databytecounts, strict=True)]
    has_more_pages = len(link) < tiff.tiff.offsetsize or struct.unpack(tiff.tiff.offsetformat, link)[0]
    declared = tiff.imagej_metadata.get("images", 1) * _area(last.keyframe) if tiff.is_imagej else 0
    if has_more_pages or max(ends) > tiff.filehandle.size or (declared and math.prod(tiff.series[0].shape) < declared):
        raise cut_short
