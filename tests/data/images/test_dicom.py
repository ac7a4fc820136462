from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pydicom
import pytest

from medlt.data.images.reading import read_header
from medlt.errors import MedltError
from tests.data.images.made_images import channels_first, dataset_of, noise, read, source, write_dicom

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # many of pydicom's files are odd on purpose

BUNDLED = Path(pydicom.__file__).parent / "data" / "test_files"
STORED = noise(16, 16, high=4096, dtype=np.uint16)
DAMAGED = {
    "JPEG-lossy.dcm": "JPEG",
    "JPEG2000-embedded-sequence-delimiter.dcm": "exceeds limit",
    "MR_truncated.dcm": "less than expected",
    "badVR.dcm": "NumberOfFrames",
    "no_meta.dcm": "damaged",
}
BARS = [(255, 0, 0), (255, 128, 128), (0, 255, 0), (128, 255, 128), (0, 0, 255), (128, 128, 255), (0, 0, 0)]


def linear_window(values, centre, width):
    """DICOM PS3.3 C.11.2.1.2.1."""
    return np.clip((values - (centre - 0.5)) / (width - 1) + 0.5, 0, 1) * 255


@pytest.mark.parametrize("path", sorted(BUNDLED.glob("*.dcm")), ids=lambda path: path.name)
def test_each_bundled_file_loads_or_is_refused_with_its_cause(path):
    dataset = pydicom.dcmread(path, force=True)
    if cause := DAMAGED.get(path.name, "" if "Rows" in dataset else "no image"):
        with pytest.raises(MedltError, match=cause):
            read(path)
        return
    try:
        pixels = read(path, size=100, volume_size=(8, 100, 100), keep_proportions=False)
    except MedltError as error:
        assert "'dicom' extra" in str(error) and not find_spec("pylibjpeg")
        assert dataset.file_meta.TransferSyntaxUID.is_compressed
        return
    colour = not dataset.PhotometricInterpretation.startswith("MONOCHROME")
    depth = (8,) if int(dataset.get("NumberOfFrames", 1)) > 1 else ()
    assert pixels.shape == (3 if colour else 1, *depth, 100, 100)
    assert pixels.max() > pixels.min()
    if path.name.startswith("SC_") and dataset.Rows == 100:  # colour bars, in many encodings
        first = pixels[:, 0] if depth else pixels
        assert pytest.approx(np.array(BARS), abs=12) == first[:, 5:70:10, 50].T
    if path.name.startswith("MR_small"):
        assert np.array_equal(pixels, read(BUNDLED / "MR_small.dcm", size=100))


def test_a_bundled_window_matches_the_standard():
    dataset = pydicom.dcmread(BUNDLED / "MR_small.dcm")
    expected = linear_window(dataset.pixel_array, dataset.WindowCenter, dataset.WindowWidth)
    assert read(BUNDLED / "MR_small.dcm", size=64)[0] == pytest.approx(expected, abs=0.51)


def test_rescale_comes_before_the_first_window(tmp_path):
    path = write_dicom(
        tmp_path / "IM0001",
        STORED,
        RescaleSlope=0.5,
        RescaleIntercept=-1024,
        WindowCenter=[40, -600],
        WindowWidth=[400, 1500],
    )
    units = STORED * 0.5 - 1024
    assert read(path)[0] == pytest.approx(linear_window(units, 40, 400), abs=0.51)
    assert read(path, window=(-1000, 0))[0] == pytest.approx(np.clip(units / 1000 + 1, 0, 1) * 255, abs=0.51)


@pytest.mark.parametrize("window", [{}, {"WindowCenter": 1000, "WindowWidth": 900}])
def test_monochrome1_is_inverted(tmp_path, window):
    plain = read(write_dicom(tmp_path / "2.dcm", STORED, **window))
    assert np.array_equal(read(write_dicom(tmp_path / "1.dcm", STORED, "MONOCHROME1", **window)), 255 - plain)


@pytest.mark.parametrize("window", [{"WindowCenter": 0, "WindowWidth": 0}, {"WindowCenter": "", "WindowWidth": ""}])
def test_an_empty_window_counts_as_none(tmp_path, window):
    path = write_dicom(tmp_path / "a.dcm", STORED, **window)
    assert np.array_equal(read(path), read(path, window="percentile"))


@pytest.mark.parametrize("bits", [8, 12])
def test_a_voi_table_is_applied(tmp_path, bits):
    table = noise(4096, high=2**bits, dtype="<u2")
    item = dataset_of(LUTDescriptor=[4096, 0, bits], LUTData=table.tobytes())
    path = write_dicom(tmp_path / "a.dcm", STORED, VOILUTSequence=[item])
    assert read(path)[0] == pytest.approx(table[STORED] / (2**bits - 1) * 255, abs=0.51)


@pytest.mark.parametrize("order", "<>")
def test_a_palette_gives_colours_in_either_byte_order(tmp_path, order):
    indices, palette, tables = noise(16, 16), noise(256, 3), {}
    for channel, name in enumerate(("Red", "Green", "Blue")):
        tables[f"{name}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tables[f"{name}PaletteColorLookupTableData"] = (palette[:, channel] * 256.0).astype(f"{order}u2").tobytes()
    path = write_dicom(tmp_path / "a.dcm", indices, "PALETTE COLOR", **tables)
    if order == ">":
        dataset = pydicom.dcmread(path)
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRBigEndian
        pydicom.dcmwrite(path, dataset)
    assert np.array_equal(read(path), channels_first(palette[indices]))


@pytest.mark.parametrize("photometric", ["MONOCHROME2", "RGB"])
def test_frames_are_depth(tmp_path, photometric):
    frames = noise(16, 16, 16, 3 if photometric == "RGB" else 1)
    assert np.array_equal(read(write_dicom(tmp_path / "a.dcm", frames.squeeze(), photometric)), channels_first(frames))


def test_an_enhanced_file_keeps_scale_window_and_position_in_functional_groups(tmp_path):
    frames = noise(16, 16, 16, high=1000, dtype=np.uint16)
    shared = dataset_of(
        FrameVOILUTSequence=[dataset_of(WindowCenter=500, WindowWidth=800)],
        PlaneOrientationSequence=[dataset_of(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
    )
    own = [
        dataset_of(
            PixelValueTransformationSequence=[dataset_of(RescaleSlope=1, RescaleIntercept=10 * index)],
            PlanePositionSequence=[dataset_of(ImagePositionPatient=[0, 0, -index])],
        )
        for index in range(16)
    ]
    path = write_dicom(
        tmp_path / "a.dcm", frames, SharedFunctionalGroupsSequence=[shared], PerFrameFunctionalGroupsSequence=own
    )
    expected = linear_window(frames + 10 * np.arange(16)[:, None, None], 500, 800)[::-1]
    assert read(path)[0] == pytest.approx(expected, abs=0.51)


def test_a_file_with_no_preamble_and_no_extension_is_read(tmp_path):
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", STORED, PatientID=" p7 "))
    del dataset.file_meta
    dataset.preamble = None
    pydicom.dcmwrite(tmp_path / "bare", dataset, implicit_vr=True, little_endian=True, force_encoding=True)
    assert np.array_equal(read(tmp_path / "bare"), read(tmp_path / "a.dcm"))
    assert read_header(source(tmp_path / "bare")).patient == "p7"


def test_the_voxel_limit_is_enforced_from_the_header(tmp_path):
    with pytest.raises(MedltError, match="600,000,000 voxels"):
        read(write_dicom(tmp_path / "a.dcm", STORED, NumberOfFrames=3_000_000))
