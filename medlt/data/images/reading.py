"""The one path from files to the pixels that a model sees, shared by the cache and by prediction."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from monai.data import ImageReader
from monai.transforms import Transform

from medlt.data.images import in_memory
from medlt.data.images.decoded import Decoded, ImageHeader, UnreadableImage, causes_explained, within_limits
from medlt.data.images.formats import format_of
from medlt.data.images.in_memory import InMemory
from medlt.data.images.transforms import CropToFundus, FitVolume, MatchChannels, ResizeWhole, Slices, to_grey
from medlt.data.images.windowing import PERCENTILES, shown_slices
from medlt.data.manifest import Source
from medlt.recipe.image_settings import ImageSettings

_KINDS = {2: "a 2D picture", 3: "a 3D volume"}


def read_image(image: Source | InMemory | Sequence[str | InMemory], settings: ImageSettings) -> np.ndarray:
    """uint8 pixels, (C, H, W) or (C, D, H, W). A list or tuple holds one image's channels. Safe in threads."""
    parts = image.paths if isinstance(image, Source) else image if isinstance(image, list | tuple) else [image]
    try:
        return _read(parts, settings, hashed=False)[0]
    except UnreadableImage as error:
        names = (part if isinstance(part, str) else in_memory.describe(part) for part in parts)
        raise type(error)(f"Cannot read {', '.join(names)}: {error}") from error


def read_with_digest(source: Source, settings: ImageSettings) -> tuple[np.ndarray, str]:
    """Also a hash of the full-size decoded pixels, which no setting changes."""
    return _read(source.paths, settings, hashed=True)


def _read(parts: Sequence[object], settings: ImageSettings, hashed: bool) -> tuple[np.ndarray, str]:
    reader = ViewerReader(settings, hashed)
    with causes_explained():
        pixels, meta = reader.get_data(reader.read(parts))
        check_header(ImageHeader(pixels.shape[:-1], pixels.shape[-1], meta["colour"]), settings)
        for transform in _transforms(settings, len(pixels.shape) - 1, meta):
            pixels = transform(pixels)
    return np.array(np.moveaxis(pixels, -1, 0), order="C"), meta["digest"]


def read_header(source: Source) -> ImageHeader:
    """Size, channels and patient, checked against the limits, with no pixel decoded."""
    with causes_explained():
        headers = [format_of(Path(path)).read_header(Path(path)) for path in source.paths]
    if len(headers) == 1:
        return within_limits(headers[0])
    channels = sum(1 if header.colour else header.channels for header in headers)
    burned_in = any(header.burned_in for header in headers)
    return within_limits(headers[0]._replace(channels=channels, colour=False, burned_in=burned_in))


def check_header(header: ImageHeader, settings: ImageSettings) -> None:
    """Refuse an image of another kind than the settings fix. Only grey and colour stand in for each other."""
    if settings.spatial_dims and settings.spatial_dims != len(header.shape):
        raise UnreadableImage(f"it is {_KINDS[len(header.shape)]}, and {_KINDS[settings.spatial_dims]} is expected")
    channels = settings.channels or header.channels
    convertible = not header.stacked and channels in (1, 3)
    if (header.channels != channels and not convertible) or settings.stacked not in (None, header.stacked):
        found = f"{header.channels} stacked channels" if header.stacked else "colour" if header.colour else "grey"
        expected = f"{channels} stacked channels" if settings.stacked or channels not in (1, 3) else "grey or colour"
        raise UnreadableImage(f"expected {expected}, found {found}")


def describe_preprocessing(settings: ImageSettings) -> str:
    size = " x ".join(map(str, settings.spatial_shape))
    percentiles = "the range between its own percentiles {} and {}".format(*PERCENTILES)
    if isinstance(settings.window, tuple):
        window = "the range from {:g} to {:g}".format(*settings.window)
    else:
        window = {
            "auto": f"its DICOM window or, without one, {percentiles}",
            "percentile": percentiles,
            "minmax": "its own full range",
        }[settings.window]
    if settings.spatial_dims == 3:
        steps = "Each volume is turned to axial slices where its orientation is known, and resized whole"
        padded = ", padded with black to keep its proportions where its spacing is known"
        fit = padded if settings.keep_proportions else ""
    else:
        crop = " cropped to the fundus," if settings.crop == "fundus" else ""
        steps, fit = f"Each image is decoded as a viewer shows it,{crop} and resized whole", ""
    scans = "" if settings.window == "auto" else ", or a grey DICOM or NIfTI image of any depth,"
    channels = {None: "", 1: " in grey"}.get(settings.channels, f" with {settings.channels} channels")
    return (
        f"{steps} to {size}{channels} by Pillow's antialiased bilinear filter{fit}. "
        f"An image of more than 8 bits{scans} is first mapped to 0-255 through {window}."
    )


class ViewerReader(ImageReader):
    """Reads any supported format as a viewer shows it: uint8, channels last. Several files become channels."""

    def __init__(self, settings: ImageSettings, hashed: bool = False) -> None:
        self.settings, self.hashed = settings, hashed

    def verify_suffix(self, filename: Any) -> bool:
        return True  # the content decides, since DICOM files often have no extension

    def read(self, data: Any, **kwargs: Any) -> list[Decoded]:
        if len(data) > 1 and all(isinstance(part, str) for part in data):
            read_header(Source(tuple(data)))  # the limits hold for the stack as a whole
        settings = self.settings if len(data) == 1 else self.settings.model_copy(update={"stacked": False})
        return [
            format_of(Path(part)).decode(Path(part)) if isinstance(part, str) else in_memory.decode(part, settings)
            for part in data
        ]

    def get_data(self, img: Sequence[Decoded]) -> tuple[Any, dict[str, Any]]:
        """A picture comes as an array, and a volume as `Slices`."""
        shapes = sorted({part.pixels.shape[:-1] for part in img})
        if len(shapes) > 1:
            raise UnreadableImage(f"files stacked as channels must have one size, but have {shapes}")
        colour = len(img) == 1 and img[0].colour
        channels = 3 if colour else sum(1 if part.colour else part.pixels.shape[-1] for part in img)
        layers = [shown_slices(part, self.settings.window) for part in img]
        if not colour:
            layers = [map(to_grey, layer) if part.colour else layer for part, layer in zip(img, layers, strict=True)]
        slices = layers[0] if len(img) == 1 else map(np.dstack, zip(*layers, strict=True))
        slices = map(np.ascontiguousarray, slices)
        digest = _digest(img) if self.hashed else ""
        meta = {"digest": digest, "colour": colour, "voxel_size": img[0].spacing, "original_channel_dim": -1}
        return next(slices) if len(shapes[0]) == 2 else Slices((*shapes[0], channels), slices), meta


def _transforms(settings: ImageSettings, dimensions: int, meta: dict[str, Any]) -> Iterator[Transform]:
    if dimensions == 2:
        if settings.crop == "fundus":
            yield CropToFundus()
        yield ResizeWhole((settings.size, settings.size))
    elif meta["voxel_size"] and settings.keep_proportions:
        yield FitVolume(settings.volume_size, meta["voxel_size"])
    else:
        yield ResizeWhole(settings.volume_size)
    if settings.channels:
        yield MatchChannels(settings.channels)


def _digest(parts: Sequence[Decoded]) -> str:
    """Equal for equal values, whatever the format, the number type, or whether grey was saved as colour."""
    digest = hashlib.sha256()
    for part in parts:
        pixels = part.pixels
        corner = pixels[..., ::16, ::16, :]  # a sample settles nearly every colour picture
        if part.colour and (corner == corner[..., :1]).all() and (pixels == pixels[..., :1]).all():
            part = replace(part, pixels=pixels[..., :1])
        digest.update(repr(part.pixels.shape).encode())
        for plane in part.slices():
            digest.update(np.ascontiguousarray(plane, dtype=np.uint8 if plane.dtype == np.uint8 else "<f4").data)
    return digest.hexdigest()[:32]
