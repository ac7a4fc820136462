"""Cropping, resizing and converting uint8 arrays that have their channels last."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

_FUNDUS_BRIGHTNESS = 0.1  # of the way from the border's level to the brightest part
_FUNDUS_LINE_SHARE = 0.05  # of a row or column that must be lit, so that specks and small print do not count


def to_grey(pixels: np.ndarray) -> np.ndarray:
    rows = Image.fromarray(pixels.reshape(-1, *pixels.shape[-2:]))
    return np.asarray(rows.convert("L")).reshape(*pixels.shape[:-1], 1)


def crop_to_fundus(pixels: np.ndarray) -> np.ndarray:
    """Cut away the dark border around a fundus photograph. A picture with no such border is left whole."""
    step = max(1, min(pixels.shape[:2]) // 512)
    brightness = pixels[::step, ::step].max(axis=-1)
    border, brightest = np.percentile(brightness, (1, 99))
    if border > brightest / 3:
        return pixels
    lit = brightness > border + _FUNDUS_BRIGHTNESS * (brightest - border)
    rows, columns = (np.flatnonzero(lit.mean(axis=axis) > _FUNDUS_LINE_SHARE) * step for axis in (1, 0))
    if not (rows.size and columns.size):
        return pixels
    return pixels[rows[0] : rows[-1] + step, columns[0] : columns[-1] + step]


def resize_picture(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Stretch a picture with Pillow's bilinear filter, which antialiases."""
    parts = [pixels] if pixels.shape[-1] == 3 else np.moveaxis(pixels, -1, 0)
    resized = (Image.fromarray(part).resize((width, height), Image.Resampling.BILINEAR) for part in parts)
    return np.dstack([np.asarray(picture) for picture in resized])


def resize_volume(slices: Iterable[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Stretch a volume a slice at a time, so that it is never copied at full size."""
    depth, height, width = shape
    resized = np.stack([resize_picture(plane, height, width) for plane in slices])
    columns = resized.reshape(len(resized), -1, 1)  # a picture whose rows are whole slices
    return resize_picture(columns, depth, columns.shape[1]).reshape(*shape, -1)


def fit_volume(slices: Iterable[np.ndarray], extent: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize a volume of `extent` millimetres so that its voxels are cubes, and pad it with black to `shape`."""
    inner = np.maximum(np.rint(extent * (shape / extent).min()), 1).astype(int)
    margins = [(spare // 2, spare - spare // 2) for spare in shape - inner]
    return np.pad(resize_volume(slices, tuple(inner.tolist())), [*margins, (0, 0)])
