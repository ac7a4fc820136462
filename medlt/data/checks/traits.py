"""What every image has, whatever its table says: properties of its file and pixels that can give its source away."""

from pathlib import Path

import numpy as np
import pandas as pd

from medlt.data.images.cache import CachedImages
from medlt.data.images.decoded import ImageHeader, size_of
from medlt.data.manifest import Source

BRIGHTNESS, BORDER = OF_THE_PIXELS = "image brightness", "image border"  # the disease itself can change these
_MOST_SIZES = 20  # with more, the longest side stands for the size
_SPELLINGS = {"jpeg": "jpg", "tif": "tiff", "gz": "nii"}
_DARK = 20  # of 255
_BYTES_AT_ONCE = 50_000_000


def image_traits(sources: list[Source], headers: list[ImageHeader], images: CachedImages) -> pd.DataFrame:
    """A row of text for each image. The space in each heading keeps it apart from the metadata's."""
    sizes, (brightness, dark_edge) = [*map(size_of, headers)], _shades(images)
    traits = {
        "image size": sizes if len(set(sizes)) <= _MOST_SIZES else [str(max(header.shape)) for header in headers],
        "aspect ratio": [f"{header.shape[-1] / header.shape[-2]:.2f}" for header in headers],
        "file format": [_format(source.paths[0]) for source in sources],
        "use of colour": ["colour" if header.colour else "grey" for header in headers],
        BRIGHTNESS: [f"{value:.0f}" for value in brightness],
        BORDER: np.array(["none", "partly dark", "dark"])[np.digitize(dark_edge, [0.05, 0.75])],
    }
    return pd.DataFrame(traits, dtype=object)


def _format(path: str) -> str:
    """A DICOM file or a folder of slices often has no extension, or ends in a number."""
    extension = Path(path).suffix[1:].lower()
    return _SPELLINGS.get(extension, extension) if extension.isalpha() and len(extension) <= 4 else "other"


def _shades(images: CachedImages) -> np.ndarray:
    """Each image's mean value, and the share of its edge that is dark."""
    found, step = np.zeros((2, len(images))), max(1, _BYTES_AT_ONCE * len(images) // max(images.nbytes, 1))
    for start in range(0, len(images), step):
        pixels = images[start : start + step].numpy()
        edge = np.concatenate([pixels[..., [0, -1], :], pixels[..., [0, -1]].swapaxes(-1, -2)], axis=-1)
        for row, values in enumerate([pixels[..., ::4, ::4], edge.max(1) < _DARK]):
            found[row, start : start + step] = values.reshape(len(pixels), -1).mean(1)
    return found
