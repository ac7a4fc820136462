"""From the paths and images that a user gives to batches of pixels. Exported bundles carry a copy of this module."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from medlt.data.images.decoded import UnreadableImage
from medlt.data.images.in_memory import InMemory
from medlt.data.images.reading import read_header, read_image
from medlt.data.images.threads import in_threads, reading_threads
from medlt.data.manifest import Source
from medlt.data.sources.walking import inside, is_image, walk, without_suffix
from medlt.errors import MedltError, listing
from medlt.recipe.image_settings import ImageSettings

Item = str | os.PathLike[str] | InMemory
Items = Item | Iterable[Item | Sequence[Item]]  # an inner sequence holds one image's channels
Parts = tuple[str | InMemory, ...]  # one image, or its channels
_STACK_ADVICE = ". Where each channel is a file, name them in the order of training and add --stack."


@dataclass
class Inputs:
    images: list[Parts] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)  # as named
    skipped: list[str] = field(default_factory=list)  # files in those folders that are no images


class ReadImage(NamedTuple):
    path: str  # for an image in memory, `<image N>`, with its row's number from 0
    pixels: np.ndarray | None
    error: str = ""


def find_inputs(items: Items, settings: ImageSettings) -> Inputs:
    """Folders are searched to any depth. A file that is named but missing stays in, to get its own error."""
    inputs, named = Inputs(), []
    is_batch = isinstance(items, np.ndarray) and items.ndim == len(settings.spatial_shape) + 2
    for item in _listed(items, several=is_batch):
        parts = [_as_part(part) for part in _listed(item)]
        layers = [part for part in parts if isinstance(part, str)]
        named += layers
        if len(layers) < len(parts):
            inputs.images.append(tuple(parts))
        else:
            inputs.images += _stacked(layers, [_images_at(layer, settings, inputs) for layer in layers])
    if not any(not isinstance(part, str) or Path(part).exists() for parts in inputs.images for part in parts):
        raise MedltError(f"Expected image files or folders of them, found no image at: {listing(named) or 'no path'}.")
    return inputs


def _listed(item: Any, several: bool = False) -> Iterable[Any]:
    """Wrap one image or path in a list. Text and pixel arrays are iterable too, but are single items."""
    several = several or (isinstance(item, np.ndarray) and item.dtype.kind in "OUT" and item.ndim > 0)
    is_one = isinstance(item, str | bytes | io.IOBase | Tensor | InMemory) or not isinstance(item, Iterable)
    return [item] if is_one and not several else item


def _as_part(part: object) -> str | InMemory:
    if isinstance(part, str | os.PathLike):
        return str(os.fspath(part))
    if not isinstance(part, InMemory):
        raise MedltError(
            "Expected a path, a numpy array, a PIL image, a pydicom Dataset or a nibabel image, or a list of them, "
            f"found {type(part).__name__}."
        )
    return part


def _images_at(path: str, settings: ImageSettings, inputs: Inputs) -> list[str]:
    if not path or not Path(path).is_dir():
        return [path]
    inputs.folders.append(Path(path))
    images = []
    for folder, names in walk(Path(path)):
        files: list[str] = []
        for name in names:
            (files if _may_be_image(file := inside(folder, name)) else inputs.skipped).append(file)
        images += _volumes_in(folder, files) if settings.spatial_dims == 3 else files
    return images or [path]  # reading an empty folder says that it is empty


def _may_be_image(path: str) -> bool:
    try:
        return is_image(path)
    except OSError:
        return True  # reading it will give the cause


def _volumes_in(folder: str, files: list[str]) -> list[str]:
    """Files that are whole volumes count one by one. Flat ones are the slices of one volume, which is the folder."""
    whole, flat = [], 0
    for file in files:
        try:
            is_flat = len(read_header(Source((file,))).shape) == 2
        except UnreadableImage:
            is_flat = False
        flat += is_flat
        if not is_flat:
            whole.append(file)
        elif flat > 1 and not whole and not any(name.lower().endswith((".nii", ".nii.gz")) for name in files):
            return [folder]  # spares reading every slice's header twice
    return [folder, *whole] if flat else whole


def _stacked(layers: list[str], images: list[list[str]]) -> list[Parts]:
    """Images in several folders are paired by their names below those folders."""
    if len(layers) == 1:
        return [(path,) for path in images[0]]
    if all(found == [layer] for layer, found in zip(layers, images, strict=True)):
        return [tuple(layers)]
    by_name = [
        {without_suffix(os.path.relpath(path, layer)): path for path in found}
        for layer, found in zip(layers, images, strict=True)
    ]
    for layer, found, names in zip(layers, images, by_name, strict=True):
        if len(names) < len(found) or "." in names:
            raise MedltError(f"To stack channels, expected only files, or only folders with each name once: {layer}")
    return [
        tuple(names.get(name, inside(layer, name)) for layer, names in zip(layers, by_name, strict=True))
        for name in sorted(set().union(*by_name))
    ]


def read_batches(images: Sequence[Parts], settings: ImageSettings, batch_size: int) -> Iterator[list[ReadImage]]:
    """In order. Threads read up to a batch ahead while the caller computes, and no further."""
    threads = reading_threads(settings.spatial_dims)
    readings = in_threads(partial(_read, images, settings), range(len(images)), threads, ahead=max(batch_size, threads))
    while batch := list(islice(readings, batch_size)):
        yield batch


def image_name(parts: Parts, row: int) -> str:
    return _encodable(" | ".join(part if isinstance(part, str) else f"<image {row}>" for part in parts))


def _read(images: Sequence[Parts], settings: ImageSettings, row: int) -> ReadImage:
    path = image_name(images[row], row)
    try:
        return ReadImage(path, read_image(images[row], settings))
    except UnreadableImage as error:
        advice = _STACK_ADVICE if settings.stacked and len(images[row]) == 1 and isinstance(images[row][0], str) else ""
        return ReadImage(path, None, _encodable(f"{error}{advice}"))


def _encodable(text: str) -> str:
    return os.fsencode(text).decode(errors="backslashreplace")
