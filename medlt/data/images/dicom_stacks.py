"""Whether DICOM frames are the slices of one volume, and where each lies in it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydicom import Dataset, dcmread

from medlt.data.images.decoded import UnreadableImage, check_numbering

_SAME_POSITION = 1e-3  # millimetres
_UNEVEN = 1.2  # the ratio of the widest gap between slices to the narrowest
_VIEWS = ("CR", "DX", "MG", "OP", "XC")  # several may share a series, and even have positions
_SLICES = ("CT", "MR", "PT", "NM", "OPT")
_CONTRASTS = (  # what tells apart several images of one place: a functional group, and its attribute
    ("MREchoSequence", "EffectiveEchoTime"),
    ("MREchoSequence", "EchoTime"),
    ("MREchoSequence", "EchoNumbers"),
    ("MRDiffusionSequence", "DiffusionBValue"),
    ("MRImageFrameTypeSequence", "ComplexImageComponent"),
)


class Frame(NamedTuple):
    dataset: Dataset
    number: int = 0

    def attributes(self, sequence: str) -> Dataset:
        """Enhanced files keep in functional groups what older ones keep at the top."""
        own = self.dataset.get("PerFrameFunctionalGroupsSequence") or []
        shared = self.dataset.get("SharedFunctionalGroupsSequence") or []
        for groups in [*own[self.number : self.number + 1], *shared]:
            if groups.get(sequence):
                return groups.get(sequence)[0]
        return self.dataset

    def numbers(self, sequence: str, name: str, count: int) -> np.ndarray | None:
        value = self.attributes(sequence).get(name)
        found = np.atleast_1d(np.array([] if value in (None, "") else value, dtype=float))
        return found if len(found) == count and np.isfinite(found).all() else None

    def number_of(self, sequence: str, name: str) -> float | None:
        """The first, where there are several."""
        value = np.ravel(self.attributes(sequence).get(name))[0]
        return None if value in (None, "") else float(value)

    @property
    def position(self) -> np.ndarray | None:
        return self.numbers("PlanePositionSequence", "ImagePositionPatient", 3)

    @property
    def directions(self) -> np.ndarray | None:
        return self.numbers("PlaneOrientationSequence", "ImageOrientationPatient", 6)


class SliceGeometry(NamedTuple):
    order: np.ndarray  # which frame each slice shows
    affine: np.ndarray | None = None  # from the slices' indices to RAS millimetres
    spacing: tuple[float, ...] | None = None


def instance_number(dataset: Dataset) -> int:
    return int(dataset.get("InstanceNumber") or 0)


def without_scouts(datasets: Sequence[Dataset]) -> list[Dataset]:
    """A scout is the overview on which the scan was planned, and no part of the volume."""
    marks = {"LOCALIZER", "SCOUT", "TOPOGRAM"}
    return [each for each in datasets if not marks.intersection(np.ravel(each.get("ImageType", "")))] or [*datasets]


def are_slices(datasets: Sequence[Dataset]) -> bool:
    """Files of one series that give no sign of lying in a stack, such as ultrasound stills, are separate pictures."""
    first = datasets[0]
    if len(datasets) < 2 or first.get("Modality") in _VIEWS or int(first.get("NumberOfFrames") or 1) > 1:
        return False
    places = {(str(each.get("ImagePositionPatient")), each.get("SliceLocation")) for each in datasets}
    return len(places) > 1 or first.get("Modality") in _SLICES or bool(first.get("SliceThickness"))


def holds_slices(paths: Sequence[str]) -> bool:
    """Whether any series among these files is a stack. Reading the folder refuses one that holds several."""

    def has_stack(chosen: Sequence[str], least: int) -> bool:
        series = defaultdict(list)
        for dataset in without_scouts([dcmread(path, stop_before_pixels=True, force=True) for path in chosen]):
            series[dataset.get("SeriesInstanceUID")].append(dataset)
        return any(are_slices(files) for files in series.values() if len(files) >= least or len(series) == 1)

    try:
        return len(paths) > 1 and (has_stack([paths[0], paths[-1]], least=2) or has_stack(paths, least=3))
    except Exception:  # reading the pixels will report the damage with its cause
        return True


def lay_out(frames: Sequence[Frame]) -> SliceGeometry:
    """Slices in their order in space. Frames with no position, or all at one, stay in their stored order."""
    first, is_series = frames[0], frames[0].dataset is not frames[-1].dataset
    in_plane = first.numbers("PixelMeasuresSequence", "PixelSpacing", 2)
    in_plane = in_plane if in_plane is not None and in_plane.min() > 0 else None
    numbers = np.array([instance_number(frame.dataset) if is_series else frame.number for frame in frames])
    positions = np.array([found for frame in frames if (found := frame.position) is not None])
    directions = np.array([found for frame in frames if (found := frame.directions) is not None])

    is_placed = len(positions) == len(directions) == len(frames)
    if is_placed:
        if np.ptp(directions, axis=0).max() >= 0.01:
            raise _not_one_volume("they are not parallel")
        across, down = directions[0].reshape(2, 3)
        heights = positions @ np.cross(across, down)
        if np.diff(np.sort(heights)).min() > _SAME_POSITION:
            order, gap = _evenly_spaced(heights, numbers, most=4 * len(frames))
            steps = np.array([gap, *((1, 1) if in_plane is None else in_plane)])
            affine = np.eye(4)
            affine[:3, :3] = np.diag([-1, -1, 1]) @ np.column_stack([np.cross(across, down), down, across]) * steps
            return SliceGeometry(order, affine, None if in_plane is None else tuple(steps))
        if np.ptp(heights) > _SAME_POSITION:  # one position throughout is a cine
            raise _not_one_volume("several lie at one position")
    elif len(positions) == len(frames) and 1 < len(np.unique(positions, axis=0)) < len(frames):
        raise _not_one_volume("several lie at one position")
    for sequence, name in _CONTRASTS:
        if len({str(frame.attributes(sequence).get(name)) for frame in frames}) > 1:
            raise _not_one_volume(f"they differ in {name}")

    check_numbering(numbers, "InstanceNumber")
    gaps = [first.number_of("PixelMeasuresSequence", name) for name in ("SpacingBetweenSlices", "SliceThickness")]
    gap = abs(gaps[0] or gaps[1] or 0)
    is_cine = "FrameTime" in first.dataset or (is_series and is_placed)
    spacing = None if in_plane is None or not gap or is_cine else (gap, *in_plane.tolist())
    return SliceGeometry(np.arange(len(frames)), spacing=spacing)


def _not_one_volume(cause: str) -> UnreadableImage:
    return UnreadableImage(f"its slices do not form one volume: {cause}; give each stack its own folder or file")


def _evenly_spaced(heights: np.ndarray, numbers: np.ndarray, most: int) -> tuple[np.ndarray, float]:
    """The slice nearest to each point of an even grid, and the grid's step. Scanners do vary the gap in a series."""
    order = np.argsort(heights)
    gaps = np.diff(heights[order])
    if gaps.max() < _UNEVEN * gaps.min():
        return order, float(gaps.mean())
    check_numbering(np.sort(numbers), "InstanceNumber")
    grid = np.linspace(heights.min(), heights.max(), min(most, round(np.ptp(heights) / gaps.min()) + 1))
    return order[np.searchsorted(heights[order][:-1] + gaps / 2, grid)], float(grid[1] - grid[0])
