import itertools
import tracemalloc
from unittest.mock import Mock

import nibabel
import numpy as np
import pytest
import torch

from medlt.data.images.transforms import resize_volume
from medlt.errors import MedltError
from tests.data.images.made_images import noise, read, write_dicom, write_nifti, write_picture

AXIAL = noise(16, 16, 16)  # indices run up, back and to the patient's left
AXIAL_AFFINE = np.array([[0, 0, -1, 0], [0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1.0]])


def write_series(folder, slices, positions, orientation=(1, 0, 0, 0, 1, 0), numbers=None, **attributes):
    """The file names are in no useful order."""
    names = np.random.default_rng(0).permutation(len(slices))
    for name, pixels, position, number in zip(names, slices, positions, numbers or range(len(slices)), strict=True):
        place = {"ImagePositionPatient": list(position), "ImageOrientationPatient": list(orientation)}
        write_dicom(folder / f"IM{name}", pixels, InstanceNumber=number, PixelSpacing=[1, 1], **place, **attributes)
    return folder


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_a_nifti_gives_the_same_array_however_it_is_stored(tmp_path, axes):
    for flips in itertools.product((1, -1), repeat=3):
        image = nibabel.Nifti1Image(AXIAL, AXIAL_AFFINE).as_reoriented(np.column_stack([axes, flips]))
        nibabel.save(image, tmp_path / "a.nii.gz")
        assert np.array_equal(read(tmp_path / "a.nii.gz")[0], AXIAL)


def test_spacing_keeps_a_ball_round(tmp_path):
    x, y, z = np.meshgrid(np.arange(64) - 31.5, np.arange(64) - 31.5, (np.arange(8) - 3.5) * 4, indexing="ij")
    path = write_nifti(tmp_path / "a.nii", (x**2 + y**2 + z**2 < 144).astype(np.int16), np.diag([1, 1, 4, 1]))

    def extents(**settings):
        return np.ptp(np.argwhere(read(path, volume_size=32, **settings)[0] > 127), axis=0) + 1

    assert extents() == pytest.approx([12, 12, 12], abs=1)
    assert extents(keep_proportions=False) == pytest.approx([24, 12, 12], abs=2)


def test_nifti_scaling_comes_before_the_window(tmp_path):
    image = nibabel.Nifti1Image(AXIAL, AXIAL_AFFINE)
    image.header.set_slope_inter(2, -100)
    nibabel.save(image, tmp_path / "a.nii")
    assert np.array_equal(read(tmp_path / "a.nii", window=(-100, 410))[0], AXIAL)


def test_a_fourth_axis_is_channels_each_with_its_own_window(tmp_path):
    values = np.stack([AXIAL * 1.0, AXIAL * 100.0 + 7], axis=-1).astype(np.float32)
    assert np.array_equal(read(write_nifti(tmp_path / "a.nii", values, AXIAL_AFFINE), window="minmax"), [AXIAL] * 2)


def test_a_nifti_of_one_slice_is_a_picture(tmp_path):
    assert np.array_equal(read(write_nifti(tmp_path / "a.nii", AXIAL[:1], AXIAL_AFFINE)), AXIAL[:1])


def test_an_rgb_nifti_is_colour(tmp_path):
    colours = noise(16, 16, 16, 3)
    path = write_nifti(tmp_path / "a.nii", colours.view([(name, "u1") for name in "RGB"])[..., 0], AXIAL_AFFINE)
    assert np.array_equal(read(path), np.moveaxis(colours, -1, 0))


def test_a_nifti_that_is_too_large_cut_short_or_unexpected_is_refused(tmp_path):
    path = write_nifti(tmp_path / "a.nii", AXIAL)
    with pytest.raises(MedltError, match="a 3D volume, and a 2D picture is expected"):
        read(path, spatial_dims=2)
    header = nibabel.load(path).header
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(MedltError, match="damaged"):
        read(path)
    header.set_data_shape((2000, 2000, 2000))
    path.write_bytes(header.binaryblock + bytes(100))
    with pytest.raises(MedltError, match="600,000,000 voxels"):
        read(path)


def test_a_series_is_ordered_by_position_and_turned_axial(tmp_path):
    downwards = write_series(tmp_path / "axial", AXIAL[::-1], [(0, 0, -z) for z in range(16)])
    sagittal = [AXIAL[::-1, :, x] for x in range(16)]
    sideways = write_series(tmp_path / "sagittal", sagittal, [(x, 0, 0) for x in range(16)], (0, 1, 0, 0, 0, -1))
    (downwards / "notes.txt").write_text("not a slice")
    assert np.array_equal(read(downwards)[0], AXIAL)
    assert np.array_equal(read(sideways)[0], AXIAL)


def test_thicker_slices_take_more_depth(tmp_path):
    heights = [0, 1, 2, 3, 6, 9, 12, 15]
    found = read(write_series(tmp_path, AXIAL[:8], [(0, 0, z) for z in heights]))[0]
    assert np.array_equal(found, AXIAL[[np.abs(np.array(heights) - z).argmin() for z in range(16)]])


@pytest.mark.parametrize(
    ("heights", "numbers", "cause"),
    [([0, 1, 3, 4], [1, 2, 4, 5], "missing between the InstanceNumbers 2 and 4"), ([0, 1, 0, 1], None, "one position")],
)
def test_a_series_that_is_not_one_whole_volume_is_refused(tmp_path, heights, numbers, cause):
    with pytest.raises(MedltError, match=cause):
        read(write_series(tmp_path, AXIAL[:4], [(0, 0, z) for z in heights], numbers=numbers))


def test_two_series_in_one_folder_are_refused(tmp_path):
    for number in (1, 2):
        write_dicom(tmp_path / f"{number}.dcm", AXIAL[number], SeriesInstanceUID=f"1.2.{number}")
    with pytest.raises(MedltError, match="SeriesInstanceUID"):
        read(tmp_path)


def test_numbered_pictures_are_ordered_by_number_and_must_be_complete(tmp_path):
    for number, pixels in enumerate(AXIAL, start=1):
        write_picture(tmp_path / f"{number}.bmp", pixels)
    (tmp_path / "._3.bmp").write_bytes(b"from macOS")
    assert np.array_equal(read(tmp_path)[0], AXIAL)
    (tmp_path / "7.bmp").write_bytes(b"BM")
    with pytest.raises(MedltError, match=r"slice 7\.bmp"):
        read(tmp_path)
    (tmp_path / "7.bmp").unlink()
    with pytest.raises(MedltError, match="missing between the numbers 6 and 8"):
        read(tmp_path)


def test_resizing_a_volume_antialiases_each_axis_as_torch_does():
    volume = noise(40, 30, 20, 2)
    expected = torch.from_numpy(volume).float().permute(3, 0, 1, 2)
    expected = torch.nn.functional.interpolate(expected, (9, 10), mode="bilinear", antialias=True).transpose(1, 2)
    expected = torch.nn.functional.interpolate(expected, (8, 10), mode="bilinear", antialias=True)
    assert resize_volume(volume, (8, 9, 10)) == pytest.approx(expected.permute(2, 1, 3, 0).numpy(), abs=1.5)


def test_a_chosen_window_applies_to_an_eight_bit_nifti_and_not_to_a_picture(tmp_path):
    path = write_nifti(tmp_path / "a.nii", AXIAL // 5, AXIAL_AFFINE)
    assert np.array_equal(read(path)[0], AXIAL // 5)
    assert np.array_equal(read(path, window=(0, 51))[0], AXIAL // 5 * 5)
    assert np.array_equal(read(path, window="minmax")[0], AXIAL // 5 * 5)
    assert np.array_equal(read(write_picture(tmp_path / "a.png", AXIAL[0]), window=(0, 51))[0], AXIAL[0])


def test_percentiles_taken_slice_by_slice_are_the_whole_volumes(tmp_path):
    values = np.random.default_rng(0).lognormal(size=(16, 16, 16)).astype(np.float32)
    values[3, :9] = np.nan
    low, high = np.nanpercentile(values, (0.5, 99.5), method="nearest").tolist()
    path = write_nifti(tmp_path / "a.nii", values, AXIAL_AFFINE)
    assert np.array_equal(read(path), read(path, window=(low, high)))


@pytest.mark.parametrize("kind", ["nifti", "dicom"])
def test_a_scaled_volume_is_decoded_in_about_its_stored_size(tmp_path, kind):
    stored, path = noise(64, 200, 200, high=4, dtype=np.int16), tmp_path
    if kind == "dicom":
        write_series(path, stored, [(0, 0, -z) for z in range(64)], RescaleSlope=2, RescaleIntercept=-1024)
    else:
        image = nibabel.Nifti1Image(stored.T, np.eye(4))
        image.header.set_slope_inter(2, -1024)
        nibabel.save(image, path := tmp_path / "a.nii.gz")
    tracemalloc.start()
    read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3.5 * stored.size


def test_too_little_memory_is_not_called_damage(tmp_path, monkeypatch):
    monkeypatch.setattr("medlt.data.images.nifti._stored_values", Mock(side_effect=MemoryError))
    with pytest.raises(MedltError, match="too little memory") as refusal:
        read(write_nifti(tmp_path / "a.nii", AXIAL))
    assert refusal.value.kind == "oversized_images"
