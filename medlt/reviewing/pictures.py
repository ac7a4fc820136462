"""An image at its full size for the browser: any slice of any channel, through any window."""

import io
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from medlt.data.images.decoded import Decoded, MissingImage, UnreadableImage, causes_explained
from medlt.data.images.reading import format_of
from medlt.data.images.windowing import shown_slices
from medlt.errors import MedltError
from medlt.recipe.image_settings import Window

_THUMBNAIL_SIDE = 256


class Layer:
    """A colour image, or one channel."""

    def __init__(self, image: Decoded, window: Window) -> None:
        self.image, self.window, self.slices = image, window, len(image.stored_slices)

    @cached_property
    def _usual(self) -> list[np.ndarray]:
        """Every slice as training sees it, whose window may depend on the whole volume."""
        return list(shown_slices(self.image, self.window))

    def describe(self) -> dict[str, Any]:
        """With the usual window and the widest one, in the image's units, where a window applies."""
        facts = {"slices": self.slices, "window": None, "range": None}
        values, shades = next(self._slice(self.slices // 2).slices()), self._usual[self.slices // 2]
        if self.image.colour or not np.isfinite(values).any():
            return facts
        finite = values[np.isfinite(values)]
        within = values[(shades > 0) & (shades < 255)]
        within = within if len(np.unique(within[:: max(1, len(within) // 1000)])) > 1 else finite
        window, widest = ([float(own.min()), float(own.max())] for own in (within, finite))
        return facts | ({"window": window, "range": widest} if widest[0] < widest[1] else {})

    def png(self, index: int, window: tuple[float, float] | None) -> bytes:
        if not 0 <= index < self.slices:
            raise MedltError(f"There is no slice {index + 1}.")
        shown = next(shown_slices(replace(self._slice(index), measured=True), window)) if window else self._usual[index]
        return _saved(_as_picture(shown), "PNG", compress_level=1)

    def thumbnail(self, depth: float) -> bytes:
        picture = _as_picture(next(islice(shown_slices(self.image, self.window), int(depth * self.slices), None)))
        picture.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
        return _saved(picture, "JPEG", quality=88)

    def _slice(self, index: int) -> Decoded:
        return replace(self.image, pixels=self.image.stored_slices[index])


def read_layers(paths: Sequence[str], window: Window) -> list[Layer]:
    layers = []
    for path in paths:
        try:
            with causes_explained():
                image = format_of(Path(path)).decode(Path(path))
        except MissingImage:
            raise MedltError(f"This image has been moved or deleted. It was at {path}.") from None
        except UnreadableImage as error:
            raise MedltError(f"Cannot read {path}: {error}.") from error
        parts = [image.pixels] if image.colour else np.split(image.pixels, image.pixels.shape[-1], axis=-1)
        layers += [Layer(replace(image, pixels=part), window) for part in parts]
    return layers


def _as_picture(shown: np.ndarray) -> Image.Image:
    return Image.fromarray(shown if shown.shape[-1] == 3 else shown[..., 0])


def _saved(picture: Image.Image, kind: str, **options: int) -> bytes:
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()
