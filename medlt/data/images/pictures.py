"""PNG, JPEG, BMP, WebP and GIF, through Pillow."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from imagecodecs import png_decode
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from medlt.data.images.decoded import MAX_PIXELS, Decoded, ImageHeader, OversizedImage, UnreadableImage, within_limits

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF")
_WHITE_IS_ZERO = 0
_DEEP_PNG = ("RGB;16B", "RGBA;16B", "LA;16B")  # of these, Pillow would keep only the highest byte


def read_header(path: Path) -> ImageHeader:
    with _open(path) as picture:
        return _header(picture, _deep_mode(picture))


def decode(file: Path | BinaryIO) -> Decoded:
    with _open(file) as picture:
        deep = _deep_mode(picture)
        colour = within_limits(_header(picture, deep)).colour
        if not deep:
            return Decoded(_as_shown(picture, colour), colour=colour)
        orientation = picture.getexif().get(ExifTags.Base.Orientation)
        pixels = png_decode(file.read_bytes() if isinstance(file, Path) else _from_start(file).read())
    return Decoded(upright(pixels if pixels.shape[-1] == 3 else over_black(pixels), orientation), colour=colour)


def decode_picture(picture: Image.Image) -> Decoded:
    """The page that the caller's picture is at."""
    colour = within_limits(_header(picture)).colour
    pixels = _as_shown(picture.copy(), colour)
    # Pillow inverts such a TIFF itself only when it has 8 bits or fewer.
    photometric = getattr(picture, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation)
    return Decoded(pixels, colour=colour, inverted=photometric == _WHITE_IS_ZERO and pixels.dtype != np.uint8)


def decode_pages(file: Path | BinaryIO, pages: list[int], header: ImageHeader) -> Decoded:
    """Of a TIFF. Given a path, Pillow would map the file into memory, with a turned picture's sides swapped."""
    pixels = np.empty((len(pages), *header.shape[-2:], header.channels), np.uint8)
    with file.open("rb") if isinstance(file, Path) else _from_start(file) as opened, _open(opened) as picture:
        for index, page in enumerate(pages):
            picture.seek(page)
            pixels[index] = _as_shown(picture, header.colour)
    return Decoded(pixels if len(pages) > 1 else pixels[0], colour=header.colour)


def over_black(pixels: np.ndarray) -> np.ndarray:
    """The last channel is opacity."""
    opaque = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    shown = pixels[..., :-1] * (pixels[..., -1:] / np.float32(opaque))
    return shown if pixels.dtype.kind == "f" else np.rint(shown).astype(pixels.dtype)


def upright(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    """Apply the orientation tag of EXIF and TIFF to pixels with their channels last."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(-3, -2)
    if orientation in (2, 3, 6, 7):
        pixels = np.flip(pixels, -2)
    return np.flip(pixels, -3) if orientation in (3, 4, 7, 8) else pixels


def _open(file: Path | BinaryIO) -> Image.Image:
    try:
        picture = Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError:
        raise OversizedImage(f"it has more than twice the limit of {MAX_PIXELS:,} pixels in a picture") from None
    except UnidentifiedImageError:
        raise UnreadableImage("it is damaged, or is not PNG, JPEG, BMP, TIFF, WebP, GIF, DICOM or NIfTI") from None
    if picture.format in ("PNG", "WEBP", "GIF") and getattr(picture, "is_animated", False):
        picture.close()
        raise UnreadableImage("it is an animation; save the frame that you want as a picture")
    return picture


def _from_start(file: BinaryIO) -> BinaryIO:
    file.seek(0)
    return file


def _deep_mode(picture: Image.Image) -> str:
    return next(
        (tile[3] for tile in getattr(picture, "tile", ()) if picture.format == "PNG" and tile[3] in _DEEP_PNG), ""
    )


def _header(picture: Image.Image, deep_mode: str = "") -> ImageHeader:
    colour = (Image.getmodebase(picture.mode) != "L" or picture.mode == "PA") and deep_mode != "LA;16B"
    return ImageHeader((picture.height, picture.width), 3 if colour else 1, colour)


def _as_shown(picture: Image.Image, colour: bool) -> np.ndarray:
    ImageOps.exif_transpose(picture, in_place=True)
    if not picture.mode.startswith(("I", "F")):  # Pillow's conversion would clip these at 255
        if picture.has_transparency_data:
            picture = Image.alpha_composite(Image.new("RGBA", picture.size, "black"), picture.convert("RGBA"))
        mode = "RGB" if colour else "L"
        picture = picture if picture.mode == mode else picture.convert(mode)
    return np.atleast_3d(np.array(picture))
