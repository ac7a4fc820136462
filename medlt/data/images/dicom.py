"""DICOM files and series, through pydicom."""

from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom import Dataset, FileMetaDataset, dcmread, uid
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi, apply_windowing, get_decoder, pixel_array

from medlt.data.images.decoded import Decoded, Header, UnreadableImage, check_numbering, within_limits
from medlt.data.images.orientation import to_axial
from medlt.errors import missing_extra

_SYNTAX_OF_ENCODING: dict[object, uid.UID] = {  # implicit VR, little endian
    (None, None): uid.ExplicitVRLittleEndian,  # made in memory
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
_SAME_POSITION = 1e-3  # millimetres
_UNEVEN = 1.2  # the ratio of the widest gap between slices to the narrowest


class _Frame(NamedTuple):
    dataset: Dataset
    number: int

    def attributes(self, sequence: str) -> Dataset:
        """Enhanced files keep in functional groups what older ones keep at the top."""
        own = self.dataset.get("PerFrameFunctionalGroupsSequence") or []
        for groups in [
            *own[self.number : self.number + 1],
            *(self.dataset.get("SharedFunctionalGroupsSequence") or []),
        ]:
            if groups.get(sequence):
                return groups.get(sequence)[0]
        return self.dataset

    def numbers(self, sequence: str, name: str, count: int) -> np.ndarray | None:
        value = self.attributes(sequence).get(name)
        found = np.atleast_1d(np.array([] if value in (None, "") else value, dtype=float))
        return found if len(found) == count and np.isfinite(found).all() else None


def read_header(*paths: Path | Dataset) -> Header:
    """Several paths are the slices of one series."""
    return _header([_read(path, with_pixels=False) for path in paths])


def decode(*paths: Path | Dataset) -> Decoded:
    header = within_limits(read_header(*paths))
    datasets = sorted((_read(path, with_pixels=True) for path in paths), key=_instance_number)
    frames = [_Frame(dataset, number) for dataset in datasets for number in range(_frame_count(dataset))]
    planes = []
    for dataset in datasets:
        planes += [_values(stored, _Frame(dataset, number)) for number, stored in enumerate(_stored_frames(dataset))]
    pixels, spacing = _volume(planes, frames) if len(planes) > 1 else (planes[0], None)
    if header.colour:
        return Decoded(pixels, colour=True, spacing=spacing)
    middle = frames[len(frames) // 2]  # one window for a whole volume keeps its slices comparable
    inverted = middle.dataset.PhotometricInterpretation == "MONOCHROME1"
    inverted |= middle.dataset.get("PresentationLUTShape") == "INVERSE"
    window = _own_window(middle.attributes("FrameVOILUTSequence"), middle.dataset)
    return Decoded(pixels, inverted=inverted, spacing=spacing, own_window=window)


def _read(path: Path | Dataset, with_pixels: bool) -> Dataset:
    dataset = dcmread(path, force=True, stop_before_pixels=not with_pixels) if isinstance(path, Path) else copy(path)
    if "Rows" not in dataset or "Columns" not in dataset:
        kind = getattr(dataset.get("SOPClassUID"), "name", "damaged, or of no stated kind")
        raise UnreadableImage(f"{getattr(path, 'name', 'it')} is a DICOM file with no image ({kind})")
    if not getattr(dataset, "file_meta", {}).get("TransferSyntaxUID"):
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = _SYNTAX_OF_ENCODING[dataset.original_encoding]
    return dataset


def _frame_count(dataset: Dataset) -> int:
    count = str(dataset.get("NumberOfFrames") or 1).strip()
    if not count.isdigit():
        raise UnreadableImage(f"its NumberOfFrames is '{count}', not a number")
    return int(count)


def _instance_number(dataset: Dataset) -> int:
    return int(dataset.get("InstanceNumber") or 0)


def _header(datasets: Sequence[Dataset]) -> Header:
    first = datasets[0]
    if len(datasets) > 1:
        for name in ("SeriesInstanceUID", "PatientID", "Rows", "Columns", "PhotometricInterpretation"):
            if (found := len({dataset.get(name) for dataset in datasets})) > 1:
                raise UnreadableImage(f"its files have {found} values of {name}; give each series its own folder")
        if any(_frame_count(dataset) > 1 for dataset in datasets):
            raise UnreadableImage("it holds several files, and some have several frames; name one of the files")
    colour = first.get("SamplesPerPixel", 1) > 1 or first.get("PhotometricInterpretation") == "PALETTE COLOR"
    frames = sum(map(_frame_count, datasets))
    plane = int(first.Rows), int(first.Columns)
    patient = str(first.get("PatientID") or "").strip()
    burned_in = any(str(dataset.get("BurnedInAnnotation")).strip().upper().startswith("Y") for dataset in datasets)
    return Header((frames, *plane) if frames > 1 else plane, 3 if colour else 1, colour, patient, burned_in)


def _stored_frames(dataset: Dataset) -> np.ndarray:
    """(frames, rows, columns, samples). pydicom turns YBR into RGB."""
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        pixels = pixel_array(dataset, allow_excess_frames=False)
    except RuntimeError as error:
        if "pylibjpeg" in get_decoder(syntax).available_plugins:
            raise
        tried = f"{str(error).splitlines()[-1].strip(' .')}. " if get_decoder(syntax).is_available else ""
        raise UnreadableImage(f"{tried}{missing_extra(f'Decoding {syntax.name}', 'dicom')}") from error
    return pixels.reshape(_frame_count(dataset), dataset.Rows, dataset.Columns, dataset.SamplesPerPixel)


def _values(stored: np.ndarray, frame: _Frame) -> np.ndarray:
    """Colours in 8 bits, and grey in the modality's units."""
    dataset = frame.dataset
    bits = dataset.get("BitsStored") or dataset.BitsAllocated
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored[..., 0], dataset)[..., :3]
        if not dataset.file_meta.TransferSyntaxUID.is_little_endian and "RedPaletteColorLookupTableData" in dataset:
            colours = colours.byteswap()  # pydicom reads this table as little endian in every file
        return (colours >> (dataset.RedPaletteColorLookupTableDescriptor[2] - 8)).astype(np.uint8)
    if dataset.SamplesPerPixel > 1:
        return (stored[..., :3] >> max(bits - 8, 0)).astype(np.uint8)
    scale = frame.attributes("PixelValueTransformationSequence")
    slope, intercept = scale.get("RescaleSlope"), scale.get("RescaleIntercept")
    if scale.get("ModalityLUTSequence"):
        return apply_modality_lut(stored.astype(np.int32), scale).astype(np.float32)
    if slope and intercept not in (None, "") and (slope, intercept) != (1, 0):
        return apply_modality_lut(stored, scale).astype(np.float32)
    if stored.dtype.kind == "u" and bits <= 8:
        return stored.astype(np.uint8 if bits == 8 else np.uint16)  # fewer than 8 bits need a window too
    return stored


def _own_window(attributes: Dataset, dataset: Dataset) -> Callable[[np.ndarray], np.ndarray] | None:
    """pydicom's output range follows the dataset, so it is given one whose range is known."""
    plain = Dataset()
    if attributes.get("VOILUTSequence"):
        table = deepcopy(attributes.VOILUTSequence[0])
        entries, first, bits = table.LUTDescriptor
        table.LUTDescriptor = [entries, first, 16]  # with 8, pydicom would also cut the table's index to 8 bits
        plain.VOILUTSequence, plain.file_meta = [table], dataset.file_meta
        return lambda values: apply_voi(np.rint(values).astype(np.int64), plain) / (2**bits - 1)
    centre, width = (np.ravel(attributes.get(name))[0] for name in ("WindowCenter", "WindowWidth"))
    if centre in (None, "") or width in (None, "") or float(width) <= 0:
        return None
    plain.PhotometricInterpretation, plain.BitsStored, plain.PixelRepresentation = "MONOCHROME2", 8, 0
    plain.WindowCenter, plain.WindowWidth = float(centre), float(width)
    plain.VOILUTFunction = attributes.get("VOILUTFunction") or ("LINEAR" if float(width) > 1 else "LINEAR_EXACT")
    return lambda values: apply_windowing(values, plain) / 255


def _volume(planes: list[np.ndarray], frames: list[_Frame]) -> tuple[np.ndarray, tuple[float, ...] | None]:
    """Slices in their order in space, turned axial. Frames with no position stay in their stored order."""
    first, is_series = frames[0], frames[0].dataset is not frames[-1].dataset
    in_plane = first.numbers("PixelMeasuresSequence", "PixelSpacing", 2)
    in_plane = in_plane if in_plane is not None and in_plane.min() > 0 else None
    positions = [frame.numbers("PlanePositionSequence", "ImagePositionPatient", 3) for frame in frames]
    directions = [frame.numbers("PlaneOrientationSequence", "ImageOrientationPatient", 6) for frame in frames]
    numbers = np.array([_instance_number(frame.dataset) if is_series else frame.number for frame in frames])

    if all(found is not None for found in (*positions, *directions)):
        across, down = np.array(directions)[0].reshape(2, 3)
        heights = np.array(positions) @ np.cross(across, down)
        parallel = np.ptp(np.array(directions), axis=0).max() < 0.01
        if parallel and np.diff(np.sort(heights)).min() > _SAME_POSITION:
            order, gap = _evenly_spaced(heights, numbers, most=4 * len(planes))
            steps = np.array([gap, *((1, 1) if in_plane is None else in_plane)])
            affine = np.eye(4)
            affine[:3, :3] = np.diag([-1, -1, 1]) @ np.column_stack([np.cross(across, down), down, across]) * steps
            pixels, spacing = to_axial(np.stack([planes[index] for index in order]), affine)
            return pixels, None if in_plane is None else spacing
        if is_series and not (parallel and np.ptp(heights) <= _SAME_POSITION):  # one position throughout is a cine
            cause = "several lie at one position" if parallel else "they are not parallel"
            raise UnreadableImage(f"its slices do not form one volume: {cause}; give each stack its own folder")
    check_numbering(numbers, "InstanceNumber")
    gaps = [first.numbers("PixelMeasuresSequence", name, 1) for name in ("SpacingBetweenSlices", "SliceThickness")]
    known = [abs(gap[0]) for gap in gaps if gap is not None and gap[0]]
    is_cine = "FrameTime" in first.dataset or (is_series and positions[0] is not None and directions[0] is not None)
    if in_plane is None or not known or is_cine:
        return np.stack(planes), None
    return np.stack(planes), (float(known[0]), *in_plane.tolist())


def _evenly_spaced(heights: np.ndarray, numbers: np.ndarray, most: int) -> tuple[np.ndarray, float]:
    """The slice nearest to each point of an even grid, and the grid's step. Scanners do vary the gap in a series."""
    order = np.argsort(heights)
    gaps = np.diff(heights[order])
    if gaps.max() < _UNEVEN * gaps.min():
        return order, float(gaps.mean())
    check_numbering(np.sort(numbers), "InstanceNumber")
    grid = np.linspace(heights.min(), heights.max(), min(most, round(np.ptp(heights) / gaps.min()) + 1))
    return order[np.searchsorted(heights[order][:-1] + gaps / 2, grid)], float(grid[1] - grid[0])
