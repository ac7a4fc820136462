"""From a DICOM file's stored values to units, colours and shades of grey (PS3.3 C.7.6.3 and C.11)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut, apply_windowing

from medlt.data.images.decoded import Mapping, UnreadableImage
from medlt.data.images.dicom_stacks import Frame


@dataclass(frozen=True)
class _Table:
    """A lookup table. pydicom trusts the table's descriptor, which many devices write wrongly."""

    content: bytes  # little-endian words, so that tables can be compared
    first: int
    declared_bits: int

    @classmethod
    def read(cls, descriptor: Sequence[int], data: Any, dataset: Dataset, signed_input: bool) -> "_Table":
        count, first, bits = descriptor[0] or 2**16, descriptor[1], descriptor[2]
        syntax = dataset.file_meta.TransferSyntaxUID
        if isinstance(data, bytes):
            words = np.frombuffer(data + bytes(len(data) % 2), "<u2" if syntax.is_little_endian else ">u2")
        else:
            words = np.atleast_1d(data)
        entries = words.astype("<u2")
        if len(entries) == (count + 1) // 2 < count:  # 8-bit entries, two to a word
            entries = entries.view(np.uint8)
        if len(entries) < count - 1:
            raise UnreadableImage(f"one of its lookup tables should have {count:,} entries, and has {len(entries):,}")
        if signed_input and first >= 2**15:
            first -= 2**16
        elif not signed_input and syntax.is_implicit_VR:  # such a file does not say whether the number has a sign
            first %= 2**16
        return cls(entries[:count].astype("<u2").tobytes(), first, bits)

    @property
    def entries(self) -> np.ndarray:
        return np.frombuffer(self.content, "<u2")

    def look_up(self, values: np.ndarray) -> np.ndarray:
        return self.entries.take(np.rint(np.nan_to_num(values)).astype(np.int64) - self.first, mode="clip")

    def shade(self, values: np.ndarray) -> np.ndarray:
        return self.look_up(values) / (2 ** _bits_in_use(self.entries, self.declared_bits) - 1)


def _bits_in_use(entries: np.ndarray, declared: int) -> int:
    """Some devices declare the size of the word, and not the range of the entries."""
    return min(bits for bits in (declared, 8, 10, 12, 14, 16) if 2**bits > entries.max())


def _table_in(attributes: Dataset, sequence: str, dataset: Dataset, signed_input: bool) -> _Table | None:
    if not attributes.get(sequence):
        return None
    item = attributes[sequence][0]
    return _Table.read(item.LUTDescriptor, item.LUTData, dataset, signed_input)


class Scale(NamedTuple):
    """How one frame's stored values become the modality's units."""

    bits: int
    signed: bool
    slope: float
    intercept: float
    table: _Table | None
    padding: tuple[float, float] | None  # the stored values that lie outside the image proper

    @classmethod
    def of(cls, frame: Frame) -> "Scale":
        dataset, sequence = frame.dataset, "PixelValueTransformationSequence"
        bits, signed = dataset.get("BitsStored") or dataset.BitsAllocated, dataset.get("PixelRepresentation") != 0
        slope, intercept = (frame.number_of(sequence, name) for name in ("RescaleSlope", "RescaleIntercept"))
        table = _table_in(frame.attributes(sequence), "ModalityLUTSequence", dataset, signed)
        return cls(bits, signed, slope or 1, intercept or 0, table, _padding(dataset, bits, signed))

    @property
    def changes_values(self) -> bool:
        return self.table is not None or (self.slope, self.intercept) != (1, 0)

    @property
    def may_be_negative(self) -> bool:
        return self.table is None and (self.signed or self.slope < 0 or self.intercept < 0)

    def to_units(self, stored: np.ndarray) -> np.ndarray:
        values = self.table.look_up(stored) if self.table else stored.astype(np.float64) * self.slope + self.intercept
        return values.astype(np.float32)

    def padding_in(self, stored: np.ndarray) -> tuple[float, float] | None:
        """Some files name a value that tissue has too. True padding fills a corner, or is the lowest or highest."""
        if self.padding is None:
            return None
        low, high = self.padding
        telling = np.append(stored[..., [0, 0, -1, -1], [0, -1, 0, -1], :], [stored.min(), stored.max()])
        return self.padding if ((telling >= low) & (telling <= high)).any() else None


def _padding(dataset: Dataset, bits: int, signed: bool) -> tuple[float, float] | None:
    for kind in ("", "Float", "DoubleFloat"):
        if (value := dataset.get(f"{kind}PixelPaddingValue")) is not None:
            ends = [end for end in (value, dataset.get(f"{kind}PixelPaddingRangeLimit")) if end is not None]
            ends = ends if kind else [_with_sign(end, bits, signed) for end in ends]
            return min(ends), max(ends)
    return None


def _with_sign(value: int, bits: int, signed: bool) -> int:
    """Devices often write the padding as unsigned where the pixels are signed, or the reverse."""
    if not signed:
        return value % 2**16
    return next((value - 2**width for width in (bits, 16) if 2 ** (width - 1) <= value < 2**width), value)


def palette_colours(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    descriptor = dataset.RedPaletteColorLookupTableDescriptor
    if "RedPaletteColorLookupTableData" not in dataset:  # it is stored in segments
        return (apply_color_lut(stored[..., 0], dataset)[..., :3] >> (descriptor[2] - 8)).astype(np.uint8)
    tables = [
        _Table.read(descriptor, dataset.get(f"{name}PaletteColorLookupTableData"), dataset, stored.dtype.kind == "i")
        for name in ("Red", "Green", "Blue")
    ]
    bits = _bits_in_use(np.concatenate([table.entries for table in tables]), 16)
    return (np.concatenate([table.look_up(stored) for table in tables], axis=-1) >> (bits - 8)).astype(np.uint8)


def own_window(frames: Sequence[Frame], scales: Sequence[Scale]) -> Mapping | None:
    """One window for all frames keeps them comparable. Where they differ it spans them all, so none saturates."""
    sequence = "FrameVOILUTSequence"
    tables = {
        _table_in(frame.attributes(sequence), "VOILUTSequence", frame.dataset, scale.may_be_negative)
        for frame, scale in zip(frames, scales, strict=True)
    }
    if len(tables) == 1 and (table := tables.pop()):
        return table.shade
    windows = {
        (frame.number_of(sequence, "WindowCenter"), frame.number_of(sequence, "WindowWidth")) for frame in frames
    }
    usable = [(centre, width) for centre, width in windows if centre is not None and width is not None and width > 0]
    if len(usable) < len(windows):
        return None
    low, high = min(centre - width / 2 for centre, width in usable), max(centre + width / 2 for centre, width in usable)
    centre, width = usable[0] if len(usable) == 1 else ((low + high) / 2, high - low)
    plain = Dataset()  # pydicom's output range follows the dataset, so it is given one whose range is known
    plain.PhotometricInterpretation, plain.BitsStored, plain.PixelRepresentation = "MONOCHROME2", 8, 0
    plain.WindowCenter, plain.WindowWidth = centre, width
    function = frames[len(frames) // 2].attributes(sequence).get("VOILUTFunction")
    plain.VOILUTFunction = function or ("LINEAR" if width > 1 else "LINEAR_EXACT")
    return lambda values: apply_windowing(values, plain) / 255


def presentation(dataset: Dataset) -> tuple[Mapping | None, bool]:
    """The curve that follows the window, and whether the result is then inverted."""
    inverted = dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE"
    if not (table := _table_in(dataset, "PresentationLUTSequence", dataset, signed_input=False)):
        return None, inverted
    last, falls = len(table.entries) - 1, table.entries[0] > table.entries[-1]  # a falling table is the inversion
    return lambda shades: table.shade(table.first + shades * last), inverted and not falls
