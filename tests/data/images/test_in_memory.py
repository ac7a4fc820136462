import copy
import warnings
from concurrent.futures import ThreadPoolExecutor

import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image

from medlt.data.images.reading import read_header, read_image
from medlt.errors import MedltError
from medlt.recipe.image_settings import ImageSettings
from tests.data.images.made_images import noise, read, source, write_dicom, write_nifti, write_picture

DEEP = noise(20, 30, high=4096, dtype=np.uint16)


def held(image, **settings):
    return read_image(image, ImageSettings(**{"size": 16, "volume_size": 16} | settings))


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("pixels", [noise(20, 30), noise(20, 30, 3), noise(20, 30, 4), DEEP, DEEP > 2000])
def test_an_array_and_a_picture_give_what_their_file_gives(tmp_path, pixels, suffix):
    path = write_picture(tmp_path / f"a.{suffix}", pixels)
    with Image.open(path) as unread, Image.open(path) as loaded:
        loaded.load()
        for image in (pixels, Image.fromarray(pixels), unread, loaded):
            assert np.array_equal(held(image), read(path))
        assert np.array_equal(unread, pixels)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_a_picture_is_turned_by_its_exif_and_is_left_as_it_was(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = write_picture(tmp_path / f"a.{suffix}", noise(20, 30, 3), exif=exif)
    with Image.open(path) as picture, Image.open(path) as untouched, ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(held, [picture] * 8)), [read(path)] * 8)
        assert np.array_equal(picture, untouched)
        assert np.array_equal(held(picture), read(path))


def test_a_dataset_gives_what_its_file_gives_and_is_left_as_it_was(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", DEEP, "MONOCHROME1", WindowCenter=900, WindowWidth=700)
    dataset, filters = pydicom.dcmread(path), list(warnings.filters)
    bare = pydicom.Dataset({element.tag: element for element in copy.deepcopy(dataset)})
    assert np.array_equal(held(dataset), read(path)) and np.array_equal(held(bare), read(path))
    assert dataset == pydicom.dcmread(path) and not hasattr(bare, "file_meta") and warnings.filters == filters


def test_volumes_and_stacked_channels(tmp_path):
    volume = noise(9, 20, 30)
    pages = [*map(Image.fromarray, volume)]
    path = write_picture(tmp_path / "a.tif", pages[0], save_all=True, append_images=pages[1:])
    with Image.open(path) as picture:
        assert np.array_equal(held(picture, spatial_dims=3), read(path))
        assert np.array_equal(held(picture, spatial_dims=2), held(volume[0]))
    assert np.array_equal(held(volume, spatial_dims=3), read(path))
    path = write_nifti(tmp_path / "a.nii", volume, np.diag([1, 2, 3, 1]))
    assert np.array_equal(held(nibabel.load(path)), read(path))
    stacked = read(*(write_picture(tmp_path / f"{n}.png", volume[n]) for n in range(3)))
    for image in (np.dstack(volume[:3]), list(volume[:3])):
        assert np.array_equal(held(image, channels=3, stacked=True), stacked)


@pytest.mark.parametrize(
    ("image", "dimensions", "cause"),
    [
        (noise(3, 20, 30), 2, "channels last"),
        (noise(2, 20, 30, 3), 2, "several images as a list"),
        (noise(20, 30, 3), 3, "depth, height, width"),
        (noise(20, 30, 3) / 255, 2, "scale is unclear"),
        (noise(20, 30, dtype=np.int64), 2, "scale is unclear"),
        (noise(0, 30), 2, "no pixels"),
        (np.array([["a"]]), 2, "real numbers"),
        ({}, 2, "the dict: expected a path"),
    ],
)
def test_what_has_no_one_reading_is_refused(image, dimensions, cause):
    with pytest.raises(MedltError, match=cause):
        held(image, spatial_dims=dimensions)


def test_burned_in_text_in_any_slice_or_channel_marks_the_image(tmp_path):
    marks = ["NO", "YES", ""]
    paths = [write_dicom(tmp_path / f"{n}.dcm", DEEP, BurnedInAnnotation=mark) for n, mark in enumerate(marks)]
    assert [read_header(source(path)).burned_in for path in paths] == [False, True, False]
    assert read_header(source(*paths)).burned_in
