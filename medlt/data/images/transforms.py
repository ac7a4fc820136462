"""The MONAI transforms that follow loading. They work on uint8 arrays with the channels last."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from monai.transforms import Transform
from PIL import Image

_FUNDUS_BRIGHTNESS = 0.1  # of the way from the border's level to the brightest part
_FUNDUS_LINE_SHARE = 0.05  # of a row or column that must be lit, so that specks and small print do not count


@dataclass(frozen=True)
class Slices:
    """A volume whose slices are made as the resize asks for them, so that it is never whole in memory at full size."""

    shape: tuple[int, ...]
    slices: Iterator[np.ndarray]

    def __iter__(self) -> Iterator[np.ndarray]:
        return self.slices


def to_grey(pixels: np.ndarray) -> np.ndarray:
    rows = Image.fromarray(pixels.reshape(-1, *pixels.shape[-2:]))
    return np.asarray(rows.convert("L")).reshape(*pixels.shape[:-1], 1)


class CropToFundus(Transform):
    """Cut away the dark border around a fundus photograph. A picture with no such border is left whole."""

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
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


class ResizeWhole(Transform):
    """Stretch a whole picture or volume to `shape` with Pillow's bilinear filter, which antialiases."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape

    def __call__(self, pixels: np.ndarray | Slices) -> np.ndarray:
        if isinstance(pixels, np.ndarray) and pixels.ndim == 3:
            return _resize_plane(pixels, *self.shape)
        depth, height, width = self.shape
        slices = np.stack([_resize_plane(plane, height, width) for plane in pixels])
        columns = slices.reshape(len(slices), -1, 1)  # a picture whose rows are whole slices
        return _resize_plane(columns, depth, columns.shape[1]).reshape(*self.shape, -1)


class FitVolume(Transform):
    """Resize a volume so that its voxels are cubes, and pad it with black to `shape`."""

    def __init__(self, shape: tuple[int, ...], spacing: tuple[float, ...]) -> None:
        self.shape, self.spacing = np.array(shape), np.array(spacing)

    def __call__(self, pixels: np.ndarray | Slices) -> np.ndarray:
        extent = pixels.shape[:3] * self.spacing
        inner = np.maximum(np.rint(extent * (self.shape / extent).min()), 1).astype(int)
        margins = [(spare // 2, spare - spare // 2) for spare in self.shape - inner]
        return np.pad(ResizeWhole(tuple(inner.tolist()))(pixels), [*margins, (0, 0)])


class MatchChannels(Transform):
    """Repeat grey as red, green and blue, or turn colour to grey."""

    def __init__(self, channels: int) -> None:
        self.channels = channels

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.shape[-1] == self.channels:
            return pixels
        return to_grey(pixels) if self.channels == 1 else pixels.repeat(3, axis=-1)


def _resize_plane(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    parts = [pixels] if pixels.shape[-1] == 3 else np.moveaxis(pixels, -1, 0)
    resized = (Image.fromarray(part).resize((width, height), Image.Resampling.BILINEAR) for part in parts)
    return np.dstack([np.asarray(picture) for picture in resized])
