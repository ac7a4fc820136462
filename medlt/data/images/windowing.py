"""From the values in a file to the 8 bits that a viewer shows."""

from collections.abc import Callable

import numpy as np

from medlt.data.images.decoded import Decoded, UnreadableImage
from medlt.recipe.image_settings import Window

PERCENTILES = (0.5, 99.5)


def to_eight_bits(image: Decoded, window: Window) -> np.ndarray:
    pixels = image.pixels
    if window == "auto" and image.own_window:
        pixels = _quantised(pixels, image.own_window)
    elif pixels.dtype != np.uint8:
        # Colours share one window, which keeps their hue; separate measurements each get their own.
        parts = [pixels] if image.colour else np.split(pixels, pixels.shape[-1], axis=-1)
        pixels = np.concatenate([_quantised(part, _ramp(part, window)) for part in parts], axis=-1)
    return 255 - pixels if image.inverted else pixels


def _ramp(pixels: np.ndarray, window: Window) -> Callable[[np.ndarray], np.ndarray]:
    low, high = window if isinstance(window, tuple) else _range_of(pixels, window)
    return lambda values: (values.astype(np.float64) - low) / ((high - low) or 1)


def _range_of(pixels: np.ndarray, window: Window) -> tuple[float, float]:
    values = pixels[np.isfinite(pixels)] if pixels.dtype.kind == "f" else pixels
    if not values.size:
        raise UnreadableImage("none of its values is a finite number")
    if window != "minmax":
        low, high = np.percentile(values, PERCENTILES, method="nearest")
        if low < high:  # they are equal when a small object lies on a flat background
            return float(low), float(high)
    return float(values.min()), float(values.max())


def _quantised(pixels: np.ndarray, to_unit_range: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Slice by slice, so that a large volume is never held in double precision."""
    slices = pixels.reshape(-1, *pixels.shape[-3:])
    result = np.empty(slices.shape, np.uint8)
    for index, values in enumerate(slices):
        result[index] = np.rint(np.nan_to_num(np.clip(to_unit_range(values), 0, 1)) * 255)
    return result.reshape(pixels.shape)
