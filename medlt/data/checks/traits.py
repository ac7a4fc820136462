"""What every image has, whatever its table says: properties of its file and pixels that can give its source away."""

from pathlib import Path

import numpy as np
import pandas as pd

from medlt.data.images.decoded import ImageHeader, size_of
from medlt.data.images.store import Entry
from medlt.data.manifest import Source

BRIGHTNESS, BORDER = OF_THE_PIXELS = "image brightness", "image border"  # the disease itself can change these
_MOST_SIZES = 20  # with more, the longest side stands for the size
_SPELLINGS = {"jpeg": "jpg", "tif": "tiff", "gz": "nii"}


def image_traits(sources: list[Source], headers: list[ImageHeader], entries: list[Entry]) -> pd.DataFrame:
    """A row of text for each image. The space in each heading keeps it apart from the metadata's."""
    sizes, dark_edge = [*map(size_of, headers)], [entry.dark_edge for entry in entries]
    traits = {
        "image size": sizes if len(set(sizes)) <= _MOST_SIZES else [str(max(header.shape)) for header in headers],
        "aspect ratio": [f"{header.shape[-1] / header.shape[-2]:.2f}" for header in headers],
        "file format": [_format(source.paths[0]) for source in sources],
        "use of colour": ["colour" if header.colour else "grey" for header in headers],
        BRIGHTNESS: [f"{entry.brightness:.0f}" for entry in entries],
        BORDER: np.array(["none", "partly dark", "dark"])[np.digitize(dark_edge, [0.05, 0.75])],
    }
    return pd.DataFrame(traits, dtype=object)


def _format(path: str) -> str:
    """A DICOM file or a folder of slices often has no extension, or ends in a number."""
    extension = Path(path).suffix[1:].lower()
    return _SPELLINGS.get(extension, extension) if extension.isalpha() and len(extension) <= 4 else "other"
