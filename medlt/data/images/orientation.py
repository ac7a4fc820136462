"""One orientation for every volume, so that a DICOM series and its NIfTI copy give the same array."""

import numpy as np
from nibabel.orientations import apply_orientation, axcodes2ornt, io_orientation, ornt_transform

# Axial slices from the feet up, each as radiologists see it: the front at the top, the patient's left on the right.
_AXIAL = axcodes2ornt("SPL")


def axial_turn(affine: np.ndarray) -> np.ndarray:
    """The flips and swaps that make a volume axial. `affine` maps its indices to NIfTI's RAS millimetres."""
    return ornt_transform(io_orientation(affine), _AXIAL)


def to_axial(pixels: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, tuple[float, ...]]:
    """The turned volume, and its spacing."""
    turn = axial_turn(affine)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)[np.argsort(turn[:, 0])]
    return apply_orientation(pixels, turn), tuple(spacing.tolist())
