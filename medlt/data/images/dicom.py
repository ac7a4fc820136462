"""DICOM files and series, through pydicom."""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import islice
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, dcmread, uid
from pydicom.pixels import get_decoder, iter_pixels, pixel_array

from medlt.data.images.decoded import Decoded, ImageHeader, UnreadableImage, within_limits
from medlt.data.images.dicom_stacks import Frame, SliceGeometry, are_slices, instance_number, lay_out, without_scouts
from medlt.data.images.dicom_values import Scale, own_window, palette_colours, presentation
from medlt.data.images.nifti import to_axial
from medlt.errors import missing_extra

_SYNTAX_OF_ENCODING: dict[object, uid.UID] = {  # implicit VR, little endian
    (None, None): uid.ExplicitVRLittleEndian,  # made in memory
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
_MOST_PIXELS_READ_WHOLE = 50_000_000  # a larger file is read frame by frame, so that it is not held twice


def read_header(*files: Path | Dataset) -> ImageHeader:
    """Several files are the slices of one series."""
    return _header([_read(file, with_pixels=False) for file in files])


def decode(*files: Path | Dataset) -> Decoded:
    found = [_read(file, with_pixels=False) for file in files]
    header = within_limits(_header(found))
    file_of = {id(dataset): file for dataset, file in zip(found, files, strict=True)}
    datasets = sorted(without_scouts(found), key=instance_number)
    frames = [Frame(dataset, number) for dataset in datasets for number in range(_frame_count(dataset))]
    layout = lay_out(frames) if len(frames) > 1 else SliceGeometry(np.zeros(1, int))
    scales = [Scale.of(frame) for frame in frames]
    shared = scales[0] if len(set(scales)) == 1 else None  # then a volume stays in its stored type, at half the size

    stored = (plane for dataset in datasets for plane in _stored_frames(file_of[id(dataset)], dataset))
    for index, (frame, scale, plane) in enumerate(zip(frames, scales, stored, strict=True)):
        if header.colour:
            plane = _colours(plane, frame.dataset, scale.bits)
        elif not shared:
            plane = _in_units(plane, scale)
        elif plane.dtype.kind == "u" and scale.bits <= 8:
            plane = plane.astype(np.uint8 if scale.bits == 8 else np.uint16)  # fewer than 8 bits need a window too
        if index == 0:
            pixels = np.empty((len(layout.order), *plane.shape), plane.dtype)
        pixels[layout.order == index] = plane

    padding = shared.padding_in(pixels) if shared else None
    spacing = layout.spacing
    if layout.affine is not None:
        pixels, turned_spacing = to_axial(pixels, layout.affine)
        spacing = spacing and turned_spacing
    pixels = pixels if len(frames) > 1 else pixels[0]
    if header.colour:
        return Decoded(pixels, colour=True, spacing=spacing)
    curve, inverted = presentation(frames[len(frames) // 2].dataset)
    return Decoded(
        pixels,
        inverted=inverted,
        spacing=spacing,
        measured=True,
        to_units=shared.to_units if shared and shared.changes_values else None,
        padding=padding,
        own_window=own_window(frames, scales),
        curve=curve,
    )


def _read(file: Path | Dataset, with_pixels: bool) -> Dataset:
    dataset = dcmread(file, force=True, stop_before_pixels=not with_pixels) if isinstance(file, Path) else copy(file)
    if "Rows" not in dataset or "Columns" not in dataset:
        kind = getattr(dataset.get("SOPClassUID"), "name", "damaged, or of no stated kind")
        raise UnreadableImage(f"{getattr(file, 'name', 'it')} is a DICOM file with no image ({kind})")
    if not getattr(dataset, "file_meta", {}).get("TransferSyntaxUID"):
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = _SYNTAX_OF_ENCODING[dataset.original_encoding]
    return dataset


def _frame_count(dataset: Dataset) -> int:
    count = str(dataset.get("NumberOfFrames") or 1).strip()
    if not count.isdigit():
        raise UnreadableImage(f"its NumberOfFrames is '{count}', not a number")
    return int(count)


def _header(found: Sequence[Dataset]) -> ImageHeader:
    datasets = without_scouts(found)
    first = datasets[0]
    if len(datasets) > 1:
        for name in ("SeriesInstanceUID", "PatientID", "Rows", "Columns", "PhotometricInterpretation"):
            if (values := len({dataset.get(name) for dataset in datasets})) > 1:
                raise UnreadableImage(f"its files have {values} values of {name}; give each series its own folder")
        if any(_frame_count(dataset) > 1 for dataset in datasets):
            raise UnreadableImage("it holds several files, and some have several frames; name one of the files")
    colour = first.get("SamplesPerPixel", 1) > 1 or first.get("PhotometricInterpretation") == "PALETTE COLOR"
    frames, plane = sum(map(_frame_count, datasets)), (int(first.Rows), int(first.Columns))
    return ImageHeader(
        shape=(frames, *plane) if frames > 1 else plane,
        channels=3 if colour else 1,
        colour=colour,
        patient=str(first.get("PatientID") or "").strip(),
        burned_in=any(str(each.get("BurnedInAnnotation")).strip().upper().startswith("Y") for each in datasets),
        left_out=len(found) - len(datasets),
        stills=len(datasets) > 1 and not are_slices(datasets),
    )


def _stored_frames(file: Path | Dataset, dataset: Dataset) -> Iterator[np.ndarray]:
    """Each is (rows, columns, samples). pydicom turns YBR into RGB."""
    syntax, count = dataset.file_meta.TransferSyntaxUID, _frame_count(dataset)
    shape = dataset.Rows, dataset.Columns, dataset.SamplesPerPixel
    is_large = count * dataset.Rows * dataset.Columns > _MOST_PIXELS_READ_WHOLE
    try:
        if (
            is_large
            and isinstance(file, Path)
            and "MediaStorageSOPClassUID" in dataset.file_meta
            and not syntax.is_deflated
        ):
            yield from (plane.reshape(shape) for plane in islice(iter_pixels(file), count))
        else:
            yield from pixel_array(_read(file, with_pixels=True), allow_excess_frames=False).reshape(count, *shape)
    except RuntimeError as error:
        if "pylibjpeg" in get_decoder(syntax).available_plugins:
            raise
        tried = f"{str(error).splitlines()[-1].strip(' .')}. " if get_decoder(syntax).is_available else ""
        raise UnreadableImage(f"{tried}{missing_extra(f'Decoding {syntax.name}', 'dicom')}") from error


def _colours(stored: np.ndarray, dataset: Dataset, bits: int) -> np.ndarray:
    """8-bit RGB. Colours declared as 16 or 32 bits may use fewer, so they stay as stored and get a window."""
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return palette_colours(stored, dataset)
    return stored[..., :3] if bits in (16, 32) else (stored[..., :3] >> max(bits - 8, 0)).astype(np.uint8)


def _in_units(stored: np.ndarray, scale: Scale) -> np.ndarray:
    values = scale.to_units(stored)
    if padding := scale.padding_in(stored):
        values[(stored >= padding[0]) & (stored <= padding[1])] = np.nan
    return values
