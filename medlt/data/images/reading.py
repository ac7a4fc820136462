"""The one path from files to the pixels that a model sees, shared by the cache and by prediction."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np

from medlt.data.images import dicom, in_memory, nifti, pictures, slices, tiff
from medlt.data.images.decoded import (
    Decoded,
    ImageHeader,
    ImageOfOtherKind,
    UnreadableImage,
    causes_explained,
    within_limits,
)
from medlt.data.images.in_memory import InMemory
from medlt.data.images.perceptual import perceptual_hash, thumbnail
from medlt.data.images.transforms import crop_to_fundus, fit_volume, resize_picture, resize_volume, to_grey
from medlt.data.images.windowing import PERCENTILES, shown_slices
from medlt.data.manifest import Source
from medlt.recipe.image_settings import ImageSettings

_KINDS = {2: "a 2D picture", 3: "a 3D volume"}
_DICOM_WITHOUT_PREAMBLE = (b"\x02\x00", b"\x08\x00", b"\x00\x08")  # the first element's group, in either byte order


class HashedImage(NamedTuple):
    """Both hashes are of the full-size image, so neither depends on the size or crop that the model sees."""

    pixels: np.ndarray
    digest: str  # equal for identical images
    perceptual_hash: str  # similar for near duplicates


def read_image(image: Source | InMemory | Sequence[str | InMemory], settings: ImageSettings) -> np.ndarray:
    """uint8 pixels, (C, H, W) or (C, D, H, W). A list or tuple holds one image's channels. Safe in threads."""
    parts = image.paths if isinstance(image, Source) else image if isinstance(image, list | tuple) else [image]
    try:
        with causes_explained():
            layers = _decoded(parts, settings)
            return _fitted(_shown(layers, settings), layers[0], settings)
    except UnreadableImage as error:
        names = (part if isinstance(part, str) else in_memory.describe(part) for part in parts)
        raise type(error)(f"Cannot read {', '.join(names)}: {error}") from error


def read_with_hashes(source: Source, settings: ImageSettings) -> HashedImage:
    thumbnails = []

    def noting_thumbnail(plane: np.ndarray) -> np.ndarray:
        thumbnails.append(thumbnail(plane))
        return plane

    with causes_explained():
        layers = _decoded(source.paths, settings)
        pixels = _fitted(map(noting_thumbnail, _shown(layers, settings)), layers[0], settings)
        return HashedImage(pixels, _digest(layers), perceptual_hash(thumbnails))


def format_of(path: Path) -> ModuleType:
    """The module whose `read_header` and `decode` suit this path. DICOM files often have no extension."""
    if path.is_dir():
        return slices
    if path.exists() and not path.is_file():
        raise UnreadableImage("it is neither a file nor a folder")
    with path.open("rb") as file:
        start = file.read(132)
    if not start:
        raise UnreadableImage("the file is empty")
    if path.name.lower().endswith((".nii", ".nii.gz")):
        return nifti
    if start[128:] == b"DICM" or start.startswith(_DICOM_WITHOUT_PREAMBLE):
        return dicom
    return tiff if start.startswith(tiff.MAGIC) else pictures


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
        raise ImageOfOtherKind(f"it is {_KINDS[len(header.shape)]}, and {_KINDS[settings.spatial_dims]} is expected")
    channels = settings.channels or header.channels
    convertible = not header.stacked and channels in (1, 3)
    if (header.channels != channels and not convertible) or settings.stacked not in (None, header.stacked):
        found = f"{header.channels} stacked channels" if header.stacked else "colour" if header.colour else "grey"
        expected = f"{channels} stacked channels" if settings.stacked or channels not in (1, 3) else "grey or colour"
        raise ImageOfOtherKind(f"expected {expected}, found {found}")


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
        fit = padded if settings.keep_proportions and not settings.slices else ""
    else:
        crop = " cropped to the fundus," if settings.crop == "fundus" else ""
        steps, fit = f"Each image is decoded as a viewer shows it,{crop} and resized whole", ""
    scans = "" if settings.window == "auto" else ", or a grey DICOM or NIfTI image of any depth,"
    channels = {None: "", 1: " in grey"}.get(settings.channels, f" with {settings.channels} channels")
    return (
        f"{steps} to {size}{channels} by Pillow's antialiased bilinear filter{fit}. "
        f"An image of more than 8 bits{scans} is first mapped to 0-255 through {window}."
    )


def _decoded(parts: Sequence[object], settings: ImageSettings) -> list[Decoded]:
    """Several parts are the channels of one image."""
    if len(parts) > 1 and len(paths := tuple(part for part in parts if isinstance(part, str))) == len(parts):
        read_header(Source(paths))  # the limits hold for the stack as a whole
    of_part = settings if len(parts) == 1 else settings.model_copy(update={"stacked": False})
    layers = [
        format_of(Path(part)).decode(Path(part)) if isinstance(part, str) else in_memory.decode(part, of_part)
        for part in parts
    ]
    if len(shapes := sorted({layer.pixels.shape[:-1] for layer in layers})) > 1:
        raise UnreadableImage(f"files stacked as channels must have one size, but have {shapes}")
    colour = len(layers) == 1 and layers[0].colour
    channels = 3 if colour else sum(1 if layer.colour else layer.pixels.shape[-1] for layer in layers)
    check_header(ImageHeader(shapes[0], channels, colour), settings)
    return layers


def _shown(layers: list[Decoded], settings: ImageSettings) -> Iterator[np.ndarray]:
    """Full-size slices as a viewer shows them: uint8, channels last. A picture is one slice."""
    if len(layers) == 1:
        return map(np.ascontiguousarray, shown_slices(layers[0], settings.window))
    grey = [map(to_grey if layer.colour else np.asarray, shown_slices(layer, settings.window)) for layer in layers]
    return map(np.dstack, zip(*grey, strict=True))


def _fitted(planes: Iterator[np.ndarray], image: Decoded, settings: ImageSettings) -> np.ndarray:
    """At the model's size and number of channels, with the channels first."""
    if image.pixels.ndim == 3:
        picture = crop_to_fundus(next(planes)) if settings.crop == "fundus" else next(planes)
        pixels = resize_picture(picture, settings.size, settings.size)
    elif image.spacing and settings.keep_proportions and not settings.slices:
        pixels = fit_volume(planes, np.multiply(image.pixels.shape[:3], image.spacing), settings.volume_size)
    else:
        pixels = resize_volume(planes, settings.spatial_shape if settings.slices else settings.volume_size)
    if settings.channels not in (None, pixels.shape[-1]):
        pixels = to_grey(pixels) if settings.channels == 1 else pixels.repeat(3, axis=-1)
    return np.array(np.moveaxis(pixels, -1, 0), order="C")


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
