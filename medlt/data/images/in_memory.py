"""Images that the caller already holds. Each decodes as the same image would from a file, and is left unchanged."""

import io
import threading

import numpy as np
from nibabel.spatialimages import SpatialImage
from PIL import Image
from pydicom import Dataset

from medlt.data.images import dicom, nifti, pictures, tiff
from medlt.data.images.decoded import Decoded, ImageHeader, UnreadableImage, within_limits
from medlt.recipe.image_settings import ImageSettings

InMemory = np.ndarray | Image.Image | Dataset | SpatialImage

_pillow_loads_lazily = threading.Lock()  # two threads may be given one picture


def describe(image: object) -> str:
    if isinstance(image, np.ndarray):
        return f"the {image.dtype} array of shape {image.shape}"
    return f"the {type(image).__name__}"


def decode(image: object, settings: ImageSettings) -> Decoded:
    if isinstance(image, np.ndarray):
        return _from_array(np.asarray(image), settings)
    if isinstance(image, Image.Image):
        return _from_pillow(image, settings)
    if isinstance(image, Dataset):
        return dicom.decode(image)
    if isinstance(image, SpatialImage):
        return nifti.decode_image(image)
    raise UnreadableImage("expected a path, a numpy array, a PIL image, a pydicom Dataset or a nibabel image")


def _from_pillow(picture: Image.Image, settings: ImageSettings) -> Decoded:
    """Pillow shows one page, and 8 bits of a deep colour, so a PNG or TIFF that is still unread is read as a file."""
    with _pillow_loads_lazily:
        file = getattr(picture, "fp", None) if picture.format in ("PNG", "TIFF") else None
        has_pages = file and getattr(picture, "n_frames", 1) > 1
        if not (file and (settings.spatial_dims == 3 if has_pages else getattr(picture, "tile", None))):
            return pictures.decode_picture(picture)
        file.seek(0)
        content = io.BytesIO(file.read())
    return (tiff if picture.format == "TIFF" else pictures).decode(content)


def _from_array(array: np.ndarray, settings: ImageSettings) -> Decoded:
    """An array has no header, so one whose axes or scale are ambiguous is refused."""
    if array.dtype.kind not in "buif":
        raise UnreadableImage("expected real numbers")
    dimensions = settings.spatial_dims or 2
    pixels = array[..., None] if array.ndim == dimensions else array
    allowed = (1, settings.channels) if settings.stacked else (1, 3, 4)
    if pixels.ndim != dimensions + 1 or pixels.shape[-1] not in allowed or pixels.shape[-2] <= 4:
        axes = "height, width" if dimensions == 2 else "depth, height, width"
        raise UnreadableImage(
            f"expected one image of shape ({axes}) or ({axes}, {settings.channels if settings.stacked else 3}). "
            "Put the channels last, and pass several images as a list"
        )
    colour = pixels.shape[-1] > 1 and not settings.stacked
    within_limits(ImageHeader(pixels.shape[:-1], pixels.shape[-1], colour))
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    is_file_type = pixels.dtype.kind != "f" and pixels.itemsize <= 2
    if not is_file_type and (colour or (dimensions == 2 and settings.window == "auto" and _fits_8_bits(pixels))):
        raise UnreadableImage(
            "its scale is unclear. Pass a picture as uint8, from 0 to 255, and measurements that need a window "
            "as uint16, int16 or PIL.Image.fromarray(values.astype('float32'))"
        )
    return Decoded(pictures.over_black(pixels) if colour and pixels.shape[-1] == 4 else pixels, colour=colour)


def _fits_8_bits(pixels: np.ndarray) -> bool:
    return bool(pixels.min() >= 0 and pixels.max() <= 255)
