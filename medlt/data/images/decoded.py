"""What every format's reader returns, and the limits on it."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from medlt.data.images.quiet import quietly
from medlt.errors import MedltError
from medlt.recipe.image_settings import MAX_CHANNELS

MAX_PIXELS = 80_000_000  # in one picture or slice; a large mammogram has 30 million
MAX_VOXELS = 600_000_000  # in one volume, over all channels; an OCTA-500 volume has 102 million

Mapping = Callable[[np.ndarray], np.ndarray]


class UnreadableImage(MedltError):
    """The message gives the cause only. The caller adds the name of the file."""

    kind = "unreadable_files"


class MissingImage(UnreadableImage):
    kind = "missing_files"


class OversizedImage(UnreadableImage):
    kind = "oversized_images"


class ImageOfOtherKind(UnreadableImage):
    kind = "mixed_images"


class ImageHeader(NamedTuple):
    """What is known of an image before it is decoded."""

    shape: tuple[int, ...]  # (height, width) or (depth, height, width)
    channels: int
    colour: bool  # the channels are red, green and blue, rather than separate measurements
    patient: str = ""
    burned_in: bool = False  # the file says that its pixels show text that identifies the patient
    left_out: int = 0  # scouts and previews in a DICOM series' folder
    stills: bool = False  # DICOM files are stacked though nothing in them says that they are slices

    @property
    def stacked(self) -> bool:
        return self.channels > 1 and not self.colour

    @property
    def kind(self) -> tuple[int, int]:
        """Images of one kind can share a model. Grey and colour are one kind."""
        return len(self.shape), self.channels if self.stacked else 1

    @property
    def values(self) -> int:
        return math.prod(self.shape) * self.channels


@dataclass(frozen=True)
class Decoded:
    """Full-size pixels as stored, channels last. uint8 is ready to show, and any other type needs a window."""

    pixels: np.ndarray
    colour: bool = False
    inverted: bool = False  # the lowest value is white
    spacing: tuple[float, ...] | None = None  # of a volume, along each spatial axis
    measured: bool = False  # from a scanner's format, so a window that the user chose applies even to uint8
    to_units: Mapping | None = None  # from stored values to float32 in the modality's units
    padding: tuple[float, float] | None = None  # the range of stored values that lie outside the image proper
    own_window: Mapping | None = None  # the file's own mapping of units to shades from 0 to 1
    curve: Mapping | None = None  # from those shades to the ones shown

    @property
    def stored_slices(self) -> np.ndarray:
        return self.pixels if self.pixels.ndim == 4 else self.pixels[None]

    def slices(self) -> Iterator[np.ndarray]:
        """In units. A picture is one slice."""
        return map(self.to_units or np.asarray, self.stored_slices)


@contextmanager
def causes_explained() -> Iterator[None]:
    """Decoders raise almost any type of exception on a damaged file, and warn of harmless oddities."""
    try:
        with quietly():
            yield
    except UnreadableImage:
        raise
    except (FileNotFoundError, NotADirectoryError):
        raise MissingImage("no such file") from None
    except MemoryError:
        raise OversizedImage("there is too little memory to decode it; nothing was found wrong with the file") from None
    except Exception as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split()).rstrip(".")
        raise UnreadableImage(cause or type(error).__name__) from error


def size_of(header: ImageHeader) -> str:
    return " x ".join(map(str, reversed(header.shape)))


def within_limits(header: ImageHeader) -> ImageHeader:
    size = " x ".join(f"{side:,}" for side in reversed(header.shape))
    if min(header.shape) < 1:
        raise UnreadableImage(f"it has no pixels: its size is {size}")
    if math.prod(header.shape[-2:]) > MAX_PIXELS:
        raise OversizedImage(f"it is {size}, and the limit is {MAX_PIXELS:,} pixels in a picture or slice")
    if header.channels > MAX_CHANNELS:
        raise OversizedImage(f"it has {header.channels:,} channels or time points, and the limit is {MAX_CHANNELS}")
    if header.values > MAX_VOXELS:
        raise OversizedImage(f"it is {size} with {header.channels} channel(s), and the limit is {MAX_VOXELS:,} voxels")
    return header


def check_numbering(numbers: np.ndarray, what: str) -> None:
    """Sorted slice numbers must rise in equal steps."""
    steps = np.diff(numbers)
    if not steps.all():
        raise UnreadableImage(f"the order of its slices is unclear: several have the {what} {numbers[steps.argmin()]}")
    if steps.max() > steps.min():
        before = steps.argmax()
        raise UnreadableImage(f"a slice is missing between the {what}s {numbers[before]} and {numbers[before + 1]}")
