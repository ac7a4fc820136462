"""From the paths that a user names to batches of pixels. Exported bundles carry a copy of this module."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from medlt.data.images.decoded import UnreadableImage
from medlt.data.images.reading import read_header, read_image
from medlt.data.images.threads import in_threads, usable_cores
from medlt.data.manifest import Source
from medlt.data.sources.walking import inside, is_image, walk, without_suffix
from medlt.errors import MedltError, listing
from medlt.recipe.image_settings import ImageSettings

Location = str | os.PathLike[str]
Paths = Location | Iterable[Location | Sequence[Location]]  # an inner sequence holds one image's channels
_MOST_THREADS = {2: 16, 3: 2}  # by dimensions: a full-size volume can take a gigabyte to decode
_STACK_ADVICE = ". Where each channel is a file, name them in the order of training and add --stack."


@dataclass
class Inputs:
    sources: list[Source] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)  # as named
    skipped: list[str] = field(default_factory=list)  # files in those folders that are no images


class Reading(NamedTuple):
    source: Source
    pixels: np.ndarray | None
    error: str = ""

    @property
    def path(self) -> str:
        return _encodable(" | ".join(self.source.paths))


def find_inputs(paths: Paths, settings: ImageSettings) -> Inputs:
    """Folders are searched to any depth. A file that is named but missing stays in, to get its own error."""
    inputs, named = Inputs(), []
    for item in [paths] if isinstance(paths, str | os.PathLike) else paths:
        layers = [os.fspath(path) for path in ([item] if isinstance(item, str | os.PathLike) else item)]
        named += layers
        inputs.sources += _stacked(layers, [_images_at(layer, settings, inputs) for layer in layers])
    if not any(Path(path).exists() for source in inputs.sources for path in source.paths):
        raise MedltError(f"Expected image files or folders of them, found no image at: {listing(named) or 'no path'}.")
    return inputs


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


def _stacked(layers: list[str], images: list[list[str]]) -> list[Source]:
    """Images in several folders are paired by their names below those folders."""
    if len(layers) == 1:
        return [Source((path,)) for path in images[0]]
    if all(found == [layer] for layer, found in zip(layers, images, strict=True)):
        return [Source(tuple(layers))]
    by_name = [
        {without_suffix(os.path.relpath(path, layer)): path for path in found}
        for layer, found in zip(layers, images, strict=True)
    ]
    for layer, found, names in zip(layers, images, by_name, strict=True):
        if len(names) < len(found) or "." in names:
            raise MedltError(f"To stack channels, expected only files, or only folders with each name once: {layer}")
    return [
        Source(tuple(names.get(name, inside(layer, name)) for layer, names in zip(layers, by_name, strict=True)))
        for name in sorted(set().union(*by_name))
    ]


def read_batches(sources: Sequence[Source], settings: ImageSettings, batch_size: int) -> Iterator[list[Reading]]:
    """In order. Threads read up to a batch ahead while the caller computes, and no further."""
    threads = min(usable_cores(), _MOST_THREADS[settings.spatial_dims or 2])
    readings = in_threads(partial(_read, settings=settings), sources, threads, ahead=max(batch_size, threads))
    with warnings.catch_warnings(action="ignore"):  # decoders remark on harmless oddities
        while batch := list(islice(readings, batch_size)):
            yield batch


def _read(source: Source, settings: ImageSettings) -> Reading:
    try:
        return Reading(source, read_image(source, settings))
    except UnreadableImage as error:
        advice = _STACK_ADVICE if settings.stacked and len(source.paths) == 1 else ""
        return Reading(source, None, _encodable(f"{error}{advice}"))


def _encodable(text: str) -> str:
    return os.fsencode(text).decode(errors="backslashreplace")
