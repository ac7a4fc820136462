"""PNG, JPEG, BMP, TIFF, WebP and GIF, through Pillow."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from medlt.data.images.decoded import MAX_PIXELS, Decoded, Header, OversizedImage, UnreadableImage, within_limits

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF")
_WHITE_IS_ZERO = 0


def read_header(path: Path) -> Header:
    with _open(path) as picture:
        return _header(picture, _pages(picture))


def decode(path: Path | BinaryIO) -> Decoded:
    with _open(path) as picture:
        pages = _pages(picture)
        header = within_limits(_header(picture, pages))
        planes = []
        for page in pages:
            picture.seek(page)
            planes.append(np.atleast_3d(_as_shown(picture, header.colour)))
        pixels = np.stack(planes) if len(planes) > 1 else planes[0]
        return Decoded(pixels, colour=header.colour, inverted=_is_inverted(picture))


def decode_picture(picture: Image.Image) -> Decoded:
    """The page that the caller's picture is at."""
    colour = within_limits(_header(picture, [0])).colour
    return Decoded(np.atleast_3d(_as_shown(picture.copy(), colour)), colour=colour, inverted=_is_inverted(picture))


def over_black(pixels: np.ndarray) -> np.ndarray:
    """The last channel is opacity."""
    opaque = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    shown = pixels[..., :-1] * (pixels[..., -1:] / np.float32(opaque))
    return shown if pixels.dtype.kind == "f" else np.rint(shown).astype(pixels.dtype)


def _is_inverted(picture: Image.Image) -> bool:
    """Pillow inverts such a TIFF itself only when it has 8 bits or fewer."""
    photometric = getattr(picture, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation)
    return photometric == _WHITE_IS_ZERO and picture.mode.startswith(("I", "F"))


def _open(path: Path | BinaryIO) -> Image.Image:
    try:
        return Image.open(path, formats=_FORMATS)
    except Image.DecompressionBombError:
        raise OversizedImage(f"it has more than twice the limit of {MAX_PIXELS:,} pixels in a picture") from None
    except UnidentifiedImageError:
        raise UnreadableImage("it is damaged, or is not PNG, JPEG, BMP, TIFF, WebP, GIF, DICOM or NIfTI") from None


def _pages(picture: Image.Image) -> list[int]:
    """The pages of a TIFF that are slices of one volume. Smaller pages are previews."""
    if not isinstance(picture, TiffImagePlugin.TiffImageFile):
        if picture.format in ("PNG", "WEBP", "GIF") and getattr(picture, "is_animated", False):
            raise UnreadableImage("it is an animation; save the frame that you want as a picture")
        return [0]
    sizes = []
    for page in range(picture.n_frames):
        picture.seek(page)
        sizes.append(picture.size)
    largest = max(sizes, key=lambda size: size[0] * size[1])
    pages = [page for page, size in enumerate(sizes) if size == largest]
    picture.seek(pages[0])
    return pages


def _header(picture: Image.Image, pages: list[int]) -> Header:
    colour = Image.getmodebase(picture.mode) != "L" or picture.mode == "PA"
    depth = (len(pages),) if len(pages) > 1 else ()
    return Header((*depth, picture.height, picture.width), 3 if colour else 1, colour)


def _as_shown(picture: Image.Image, colour: bool) -> np.ndarray:
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode.startswith(("I", "F")):  # Pillow's conversion would clip these at 255
        return np.array(picture)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "black"), picture.convert("RGBA"))
    mode = "RGB" if colour else "L"
    return np.array(picture if picture.mode == mode else picture.convert(mode))
