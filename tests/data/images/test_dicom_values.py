import numpy as np
import pydicom
import pytest
from pydicom import uid

from medlt.data.images import dicom
from tests.data.images.made_images import channels_first, dataset_of, noise, read, write_dicom
from tests.data.images.test_dicom import linear_window
from tests.data.images.test_volumes import write_series

STORED = noise(16, 16, high=4096, dtype=np.uint16)
LEVELS = np.arange(4096, dtype="<u2")
SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian]


def table(entries, first=0, bits=16, as_numbers=False):
    item = dataset_of()
    item.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(entries) % 2**16, first, bits])
    item.add_new("LUTData", *(("US", entries.view("<u2").tolist()) if as_numbers else ("OW", entries.tobytes())))
    return [item]


def write_as(syntax, path, pixels, **attributes):
    dataset = pydicom.dcmread(write_dicom(path, pixels, **attributes))
    dataset.file_meta.TransferSyntaxUID = syntax
    for element in dataset.iterall():
        if element.VR == "OW" and not syntax.is_little_endian:
            element.value = np.frombuffer(element.value, "u2").byteswap().tobytes()
    pydicom.dcmwrite(path, dataset)
    return path


RAMPS = {
    "12 bits declared as 16": table(LEVELS),
    "10 bits declared as 16": table(LEVELS // 4),
    "16 bits declared as 12": table(LEVELS * 16, bits=12),
    "8 bits packed": table((LEVELS // 16).astype("u1"), bits=8),
    "8 bits packed as numbers": table((LEVELS // 16).astype("u1"), bits=8, as_numbers=True),
    "8 bits in the high byte": table(LEVELS // 16 * 257, bits=8),
    "65,536 entries": table(np.minimum(np.arange(2**16) * 16, 2**16 - 1).astype("<u2")),
}


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize("kind", RAMPS)
def test_every_form_of_voi_table_gives_the_ramp(tmp_path, kind, syntax):
    path = write_as(syntax, tmp_path / "a.dcm", STORED, VOILUTSequence=RAMPS[kind])
    assert read(path)[0] == pytest.approx(STORED / 4095 * 255, abs=1.5)


def test_a_table_that_stops_short_of_white_is_not_brightened(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", STORED, VOILUTSequence=table(LEVELS * 6))
    assert read(path)[0] == pytest.approx(STORED * 6 / 65535 * 255, abs=0.51)


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize("first", [-1024, 2**16 - 1024])
def test_a_table_may_start_below_zero(tmp_path, syntax, first):
    voi = table(LEVELS * 16, first)
    rescaled = write_as(syntax, tmp_path / "a.dcm", STORED, RescaleIntercept=-1024, VOILUTSequence=voi)
    signed = write_as(syntax, tmp_path / "b.dcm", STORED.astype("i2") - 1024, ModalityLUTSequence=voi)
    assert read(rescaled)[0] == pytest.approx(STORED / 4095 * 255, abs=1)
    assert read(signed, window=(0, 65520))[0] == pytest.approx(STORED / 4095 * 255, abs=0.51)


@pytest.mark.parametrize(("dtype", "bits"), [("u1", 8), ("<u2", 8), ("<u2", 12)])
def test_a_modality_table_comes_before_the_window(tmp_path, dtype, bits):
    entries = noise(4096, dtype=dtype)
    path = write_dicom(
        tmp_path / "a.dcm", STORED, ModalityLUTSequence=table(entries, bits=bits), WindowCenter=100, WindowWidth=90
    )
    assert read(path)[0] == pytest.approx(linear_window(entries[STORED], 100, 90), abs=0.51)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_a_presentation_table_follows_the_window_and_inverts_only_once(tmp_path, photometric):
    falling = table(np.rint((1 - LEVELS / 4095) ** 2 * 4095).astype("<u2"), bits=12)
    path = write_dicom(tmp_path / "a.dcm", STORED, photometric, PresentationLUTSequence=falling)
    assert read(path, window=(0, 4095))[0] == pytest.approx((1 - STORED / 4095) ** 2 * 255, abs=0.6)


@pytest.mark.parametrize(
    ("dtype", "factor", "declared"),
    [("u1", 1, 8), ("u1", 1, 16), ("<u2", 1, 8), ("<u2", 1, 16), ("<u2", 16, 16), ("<u2", 257, 8)],
)
def test_every_form_of_palette_gives_its_colours(tmp_path, dtype, factor, declared):
    palette, tables = noise(4000, 3), {}
    for channel, name in enumerate(("Red", "Green", "Blue")):
        tables[f"{name}PaletteColorLookupTableDescriptor"] = [4000, 50, declared]
        tables[f"{name}PaletteColorLookupTableData"] = (palette[:, channel].astype(dtype) * factor).tobytes()
    path = write_dicom(tmp_path / "a.dcm", STORED, "PALETTE COLOR", **tables)
    assert np.array_equal(read(path), channels_first(palette[np.clip(STORED.astype(int) - 50, 0, 3999)]))


@pytest.mark.parametrize(
    ("scale", "units"),
    [
        ({"RescaleSlope": 2}, STORED * 2.0),
        ({"RescaleSlope": 2, "RescaleIntercept": ""}, STORED * 2.0),
        ({"RescaleIntercept": -900}, STORED - 900.0),
    ],
)
def test_half_a_rescale_is_applied(tmp_path, scale, units):
    found = read(write_dicom(tmp_path / "a.dcm", STORED, **scale), window=(0, 5000))[0]
    assert found == pytest.approx(np.clip(units / 5000, 0, 1) * 255, abs=0.51)


@pytest.mark.parametrize("window", ["auto", "minmax", (-1000, 1000)])
@pytest.mark.parametrize(
    ("fill", "vr", "stated"),
    [(-3024, "SS", [-3024]), (-2000, "US", [63536]), (32767, "SS", [32767]), (-2500, "SS", [-2000, -3000])],
)
def test_padding_is_black_and_is_not_counted(tmp_path, window, fill, vr, stated):
    stored = np.full((16, 16), fill, "i2")
    stored[2:14, 2:14] = np.repeat([0, 1000, 2000], 4)
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", stored, RescaleSlope=1, RescaleIntercept=-1000))
    for name, value in zip(("PixelPaddingValue", "PixelPaddingRangeLimit"), stated, strict=False):
        dataset.add_new(name, vr, value)
    dataset.save_as(tmp_path / "a.dcm")
    assert read(tmp_path / "a.dcm", window=window)[0, 8, [0, 3, 7, 11]].tolist() == [0, 0, 128, 255]


def test_a_padding_value_that_tissue_has_is_no_padding(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", STORED, PixelPaddingValue=int(STORED[8, 8]))
    assert np.array_equal(read(path), read(write_dicom(tmp_path / "b.dcm", STORED)))


def test_slices_with_their_own_scale_padding_and_window_are_shown_on_one_scale(tmp_path):
    stored = noise(16, 16, 16, high=1000, dtype=np.uint16)
    stored[:, 0] = 60_000
    for z, plane in enumerate(stored):
        own = {"RescaleSlope": z + 1, "WindowCenter": 500 * (z + 1), "WindowWidth": 1000 * (z + 1)}
        write_dicom(tmp_path / f"{z}.dcm", plane, InstanceNumber=z, PixelPaddingValue=60_000, **own)
    units = np.where(stored < 1000, stored * np.arange(1, 17)[:, None, None], 0)
    assert read(tmp_path)[0] == pytest.approx(linear_window(units, 8000, 16000), abs=0.51)
    assert read(tmp_path, window="minmax")[0] == pytest.approx(units / units.max() * 255, abs=0.6)


def test_a_window_that_only_some_slices_have_is_not_used(tmp_path):
    write_series(tmp_path, noise(4, 16, 16, high=4096, dtype=np.uint16), [(0, 0, z) for z in range(4)])
    plain = read(tmp_path)
    for path in sorted(tmp_path.iterdir())[:3]:
        dataset = pydicom.dcmread(path)
        dataset.WindowCenter, dataset.WindowWidth = 10, 20
        dataset.save_as(path)
    assert np.array_equal(read(tmp_path), plain)


@pytest.mark.parametrize("bits", [12, 16])
def test_twelve_bits_of_colour_fill_the_range(tmp_path, bits):
    colours = noise(16, 16, 3, high=4096, dtype=np.uint16)
    found = read(write_dicom(tmp_path / "a.dcm", colours, "RGB", bits=bits))
    assert found == pytest.approx(channels_first(colours) / 16, abs=4)


def test_a_chosen_window_applies_to_eight_bits(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", noise(16, 16))
    assert np.array_equal(read(path)[0], noise(16, 16))
    assert read(path, window=(0, 100))[0] == pytest.approx(np.minimum(noise(16, 16) * 2.55, 255), abs=0.51)


def test_a_large_file_read_frame_by_frame_gives_the_same_and_must_be_whole(tmp_path, monkeypatch):
    path = write_dicom(tmp_path / "a.dcm", noise(9, 16, 16, high=4096, dtype=np.uint16), RescaleSlope=2)
    whole = read(path)
    monkeypatch.setattr(dicom, "_MOST_PIXELS_READ_WHOLE", 0)
    monkeypatch.setattr(dicom, "pixel_array", None)
    assert np.array_equal(read(path), whole)
    path.write_bytes(path.read_bytes()[:-512])
    with pytest.raises(dicom.UnreadableImage):
        read(path)
