"""PNG, JPEG, BMP, TIFF, WebP and GIF, through Pillow."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from medlt.data.images.decoded import MAX_PIXELS, Decoded, Header, OversizedImage, UnreadableImage, within_limits

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF")
_WHITE_IS_ZERO = 0


def read_header(path: Path) -> Header:
    with _open(path) as picture:
        return _header(picture, _pages(picture))


def decode(path: Path) -> Decoded:
    with _open(path) as picture:
        pages = _pages(picture)
        header = within_limits(_header(picture, pages))
        planes = []
        for page in pages:
            picture.seek(page)
            planes.append(np.atleast_3d(_as_shown(picture, header.colour)))
        pixels = np.stack(planes) if len(planes) > 1 else planes[0]
        # Pillow inverts such a TIFF itself only when it has 8 bits or fewer.
        inverted = (
            isinstance(picture, TiffImagePlugin.TiffImageFile)
            and picture.tag_v2.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
            and pixels.dtype != np.uint8
        )
    return Decoded(pixels, colour=header.colour, inverted=inverted)


def _open(path: Path) -> Image.Image:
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
