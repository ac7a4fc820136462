"""A perceptual hash: an image's coarse detail as short text, which resizing or saving again hardly changes."""

import base64
from collections.abc import Iterable

import numpy as np

from medlt.data.images.transforms import resize_picture, to_grey

_SIDE = 64
_FREQUENCIES = {2: 16, 3: 7}  # kept along each axis, by spatial dimensions
_DETAIL_WEIGHT = 1.5  # the power of the frequency; without it all centred lesions look alike


def thumbnail(plane: np.ndarray) -> np.ndarray:
    return resize_picture(to_grey(plane) if plane.shape[-1] == 3 else plane, _SIDE, _SIDE).mean(axis=-1)


def perceptual_hash(thumbnails: list[np.ndarray]) -> str:
    """The lowest cosine frequencies of a picture's thumbnail, or of a volume's. All are 0 for a blank image."""
    spectrum = thumbnails[0] if len(thumbnails) == 1 else np.stack(thumbnails)
    spectrum, kept = spectrum - spectrum.mean(), _FREQUENCIES[spectrum.ndim]
    for length in spectrum.shape:  # each turn transforms the first axis, and puts it last
        waves = np.cos(np.outer(np.arange(length) + 0.5, np.arange(kept)) * np.pi / length)
        spectrum = np.tensordot(spectrum, waves, (0, 0))
    spectrum *= np.linalg.norm(np.indices(spectrum.shape), axis=0) ** _DETAIL_WEIGHT
    return base64.b64encode(np.rint(127 * spectrum / max(np.abs(spectrum).max(), 1)).astype(np.int8).tobytes()).decode()


def hash_vectors(hashes: Iterable[str]) -> np.ndarray:
    return np.array([np.frombuffer(base64.b64decode(text), np.int8) for text in hashes], np.float32)
