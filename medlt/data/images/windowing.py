"""From the values in a file to the 8 bits that a viewer shows. A volume is worked slice by slice, never copied."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from medlt.data.images.decoded import Decoded, Mapping, UnreadableImage
from medlt.recipe.image_settings import Window

PERCENTILES = (0.5, 99.5)


def shown_slices(image: Decoded, window: Window) -> Iterator[np.ndarray]:
    """uint8, channels last. A picture is one slice."""
    own = _own_window(image) if window == "auto" else None
    if image.pixels.dtype == np.uint8 and not (own or image.to_units or (image.measured and window != "auto")):
        if not image.curve:
            return (255 - plane if image.inverted else plane for plane in image.stored_slices)
        window = (0, 255)
    # Colours share one window, which keeps their hue; separate measurements each get their own.
    layers = [image.pixels] if image.colour else np.split(image.pixels, image.pixels.shape[-1], axis=-1)
    parts = [replace(image, pixels=layer) for layer in layers]
    return map(np.dstack, zip(*(_windowed(part, own or _ramp(part, window)) for part in parts), strict=True))


def _windowed(image: Decoded, to_shades: Mapping) -> Iterator[np.ndarray]:
    for values, valid in _slices(image):
        shades = np.nan_to_num(np.clip(to_shades(values), 0, 1))
        levels = np.rint((image.curve(shades) if image.curve else shades) * 255).astype(np.uint8)
        yield (255 - levels if image.inverted else levels) * valid


def _own_window(image: Decoded) -> Mapping | None:
    """Colours that fill their type, as a 16-bit photograph's do, are shown by their highest byte."""
    dropped = 8 * image.pixels.itemsize - 8
    if image.colour and image.pixels.dtype.kind == "u" and dropped and image.pixels.max() >> dropped >= 64:
        return lambda values: (values >> dropped) / 255
    return image.own_window


def _slices(image: Decoded) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each slice's values, and which of them belong to the image. Padding and NaN do not."""
    for stored, values in zip(image.stored_slices, image.slices(), strict=True):
        valid = ~np.isnan(values)
        if image.padding:
            valid &= (stored < image.padding[0]) | (stored > image.padding[1])
        yield values, valid


def _ramp(image: Decoded, window: Window) -> Mapping:
    low, high = window if isinstance(window, tuple) else _range_of(image, window)
    return lambda values: (values.astype(np.float64) - low) / ((high - low) or 1)


def _range_of(image: Decoded, window: Window) -> tuple[float, float]:
    """Exact percentiles, from the few lowest and highest values alone."""
    share = 0 if window == "minmax" else PERCENTILES[0] / 100
    tail = int(share * image.pixels.size) + 2
    count, kept = 0, []
    for values, valid in _slices(image):
        kept.append(values[valid & np.isfinite(values)])
        count += len(kept[-1])
        if sum(map(len, kept)) > 8 * tail:
            ordered = np.partition(np.concatenate(kept), [tail - 1, -tail])
            kept = [np.concatenate([ordered[:tail], ordered[-tail:]])]
    if not count:
        if image.padding:
            return 0, 1
        raise UnreadableImage("none of its values is a finite number")
    ordered = np.sort(np.concatenate(kept))
    low, high = ordered[round(share * (count - 1))], ordered[round((1 - share) * (count - 1)) - count]
    if low == high:  # a small object lies on a flat background
        low, high = ordered[0], ordered[-1]
    return float(low), float(high)
