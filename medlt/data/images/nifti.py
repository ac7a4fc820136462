"""NIfTI, through nibabel, and the one orientation that it and DICOM series are turned to."""

import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.orientations import apply_orientation, axcodes2ornt, io_orientation, ornt_transform
from numpy.lib.recfunctions import structured_to_unstructured

from medlt.data.images.decoded import Decoded, ImageHeader, UnreadableImage, within_limits

# Axial slices from the feet up, each as radiologists see it: the front at the top, the patient's left on the right.
_AXIAL = axcodes2ornt("SPL")


def read_header(path: Path) -> ImageHeader:
    return _header(nibabel.load(path))


def decode(path: Path) -> Decoded:
    return decode_image(nibabel.load(path))


def decode_image(image: Any) -> Decoded:
    header, source = within_limits(_header(image)), image.dataobj
    slope, intercept = getattr(source, "slope", 1), getattr(source, "inter", 0)
    values = _stored_values(source)
    if header.colour:
        values = structured_to_unstructured(values[["R", "G", "B"]])
    pixels, spacing = to_axial(values.reshape(*_grid(image), header.channels), image.affine)

    def to_units(stored: np.ndarray) -> np.ndarray:
        return (stored.astype(np.float64) * slope + intercept).astype(np.float32)

    return Decoded(
        pixels.reshape(*header.shape, header.channels),
        colour=header.colour,
        spacing=spacing if len(header.shape) == 3 else None,
        measured=not header.colour,
        to_units=None if header.colour or (slope, intercept) == (1, 0) else to_units,
    )


def to_axial(pixels: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, tuple[float, ...]]:
    """The turned volume, and its spacing. `affine` maps its indices to NIfTI's RAS millimetres."""
    turn = _axial_turn(affine)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)[np.argsort(turn[:, 0])]
    return apply_orientation(pixels, turn), tuple(spacing.tolist())


def _axial_turn(affine: np.ndarray) -> np.ndarray:
    return ornt_transform(io_orientation(affine), _AXIAL)


def _stored_values(source: Any) -> np.ndarray:
    """Unscaled, and a slice at a time: unzipping a whole volume at once holds it three times over."""
    if not nibabel.is_proxy(source):
        return np.asarray(source)
    plane, others = source.shape[:2], source.shape[2:]
    unscaled = ArrayProxy(
        source.file_like, ((*plane, math.prod(others)), source.dtype, source.offset), mmap=False, keep_file_open=True
    )
    values = np.empty(unscaled.shape, np.float32 if source.dtype.kind == "f" else source.dtype, order="F")
    for index in range(values.shape[-1]):
        try:
            values[..., index] = unscaled[..., index]
        except (ValueError, EOFError) as error:
            raise UnreadableImage("it is damaged: it ends before its last slice") from error
    return values.reshape(source.shape, order="F")


def _grid(image: Any) -> tuple[int, ...]:
    return (*image.shape, 1, 1)[:3]


def _header(image: Any) -> ImageHeader:
    """A fourth axis is channels, and a volume one voxel thick is a picture."""
    if image.get_data_dtype().kind == "c":
        raise UnreadableImage("its values are complex; save their magnitude")
    if not np.isfinite(image.affine).all() or np.linalg.matrix_rank(image.affine[:3, :3]) < 3:
        raise UnreadableImage("its affine matrix does not give an orientation")
    colour = bool(image.get_data_dtype().names)
    shape = [_grid(image)[axis] for axis in np.argsort(_axial_turn(image.affine)[:, 0])]
    if 1 in shape:
        shape.remove(1)
    return ImageHeader(tuple(shape), int(np.prod(image.shape[3:])) * (3 if colour else 1), colour)
