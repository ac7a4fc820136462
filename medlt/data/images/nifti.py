"""NIfTI, through nibabel."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from medlt.data.images.decoded import Decoded, Header, UnreadableImage, within_limits
from medlt.data.images.orientation import axial_turn, to_axial


def read_header(path: Path) -> Header:
    return _header(nibabel.load(path))


def decode(path: Path) -> Decoded:
    return decode_image(nibabel.load(path, mmap=False))


def decode_image(image: Any) -> Decoded:
    header = within_limits(_header(image))
    scaling = getattr(image.dataobj, "slope", 1), getattr(image.dataobj, "inter", 0)
    if header.colour:
        values = structured_to_unstructured(np.asarray(image.dataobj)[["R", "G", "B"]])
    elif scaling == (1, 0) and image.dataobj.dtype.kind in "iu":
        values = np.asarray(image.dataobj)
    else:
        values = np.asarray(image.dataobj, dtype=np.float32)
    pixels, spacing = to_axial(values.reshape(*_grid(image), header.channels), image.affine)
    if len(header.shape) == 2:
        return Decoded(pixels.reshape(*header.shape, -1), colour=header.colour)
    return Decoded(pixels, colour=header.colour, spacing=spacing)


def _grid(image: Any) -> tuple[int, ...]:
    return (*image.shape, 1, 1)[:3]


def _header(image: Any) -> Header:
    """A fourth axis is channels, and a volume one voxel thick is a picture."""
    if image.get_data_dtype().kind == "c":
        raise UnreadableImage("its values are complex; save their magnitude")
    if not np.isfinite(image.affine).all() or np.linalg.matrix_rank(image.affine[:3, :3]) < 3:
        raise UnreadableImage("its affine matrix does not give an orientation")
    colour = bool(image.get_data_dtype().names)
    shape = [_grid(image)[axis] for axis in np.argsort(axial_turn(image.affine)[:, 0])]
    if 1 in shape:
        shape.remove(1)
    return Header(tuple(shape), int(np.prod(image.shape[3:])) * (3 if colour else 1), colour)
