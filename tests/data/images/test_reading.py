import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from medlt.data.images.reading import describe_preprocessing, read_header, read_with_hashes
from medlt.errors import MedltError
from medlt.recipe.image_settings import ImageSettings
from tests.data.images.made_images import channels_first, noise, noise_pictures, read, source, write_picture

COLOURS = noise(16, 16, 3)
GREY = noise(16, 16)


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif", "jpg", "webp"])
def test_a_wide_picture_is_pillows_bilinear_resize_and_is_not_transposed(tmp_path, suffix):
    path = write_picture(tmp_path / f"a.{suffix}", noise(30, 50, 3))
    expected = np.asarray(Image.open(path).resize((16, 16), Image.Resampling.BILINEAR))
    found = read(path)
    assert found.dtype == np.uint8 and found.flags.writeable and found.flags.c_contiguous
    assert np.array_equal(found, channels_first(expected))


def test_a_palette_gives_colours(tmp_path):
    palette = noise(256, 3)
    picture = Image.fromarray(GREY)
    picture.putpalette(palette.tobytes())
    assert np.array_equal(read(write_picture(tmp_path / "a.png", picture)), channels_first(palette[GREY]))


@pytest.mark.parametrize("pixels", [COLOURS, GREY[..., None]])
def test_transparent_parts_are_black(tmp_path, pixels):
    opaque = GREY[..., None] > 100
    path = write_picture(tmp_path / "a.png", np.dstack([pixels, opaque * np.uint8(255)]))
    assert np.array_equal(read(path), channels_first(pixels * opaque))


def test_cmyk_gives_rgb(tmp_path):
    path = write_picture(tmp_path / "a.jpg", Image.new("CMYK", (20, 20), (0, 255, 255, 0)))
    assert read(path)[:, 5, 5] == pytest.approx([255, 0, 0], abs=2)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_exif_rotation_is_applied_once(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = read(write_picture(tmp_path / f"plain.{suffix}", COLOURS))
    turned = read(write_picture(tmp_path / f"turned.{suffix}", COLOURS, exif=exif))
    assert np.array_equal(turned, np.rot90(upright, -1, axes=(1, 2)))


def test_one_bit_is_black_and_white(tmp_path):
    assert np.array_equal(read(write_picture(tmp_path / "a.png", GREY > 99))[0], (GREY > 99) * 255)


@pytest.mark.parametrize(("suffix", "dtype"), [("png", "<u2"), ("tif", "<u2"), ("tif", ">u2"), ("tif", "f4")])
def test_deep_pictures_are_windowed_not_clipped(tmp_path, suffix, dtype):
    path = write_picture(tmp_path / f"a.{suffix}", (1000 + 10.0 * GREY).astype(dtype))
    assert np.array_equal(read(path, window=(1000, 3550))[0], GREY)
    assert read(path, window="minmax")[0] == pytest.approx((GREY - GREY.min()) / np.ptp(GREY) * 255, abs=0.51)


def test_the_default_window_ignores_a_hot_pixel_and_values_that_are_no_number(tmp_path):
    values = GREY.astype(np.float32)
    values[0, :2] = 60_000, np.nan
    found = read(write_picture(tmp_path / "a.tif", values))[0]
    assert found[0, :2].tolist() == [255, 0]
    assert found[1:] == pytest.approx(values[1:], abs=5)


def test_a_small_object_on_a_flat_background_survives_the_window(tmp_path):
    values = np.zeros((16, 16), np.uint16)
    values[3, 4] = 900
    assert np.array_equal(read(write_picture(tmp_path / "a.png", values))[0], (values > 0) * 255)


def test_a_deep_white_is_zero_tiff_is_inverted(tmp_path):
    path = write_picture(tmp_path / "a.tif", GREY.astype(np.uint16), tiffinfo={262: 0})
    assert np.array_equal(read(path, window=(0, 255))[0], 255 - GREY)


def test_tiff_pages_are_depth_and_a_smaller_page_is_a_preview(tmp_path):
    volume = noise(16, 16, 16)
    pages = [*map(Image.fromarray, volume), Image.new("L", (4, 4))]
    path = write_picture(tmp_path / "a.tif", pages[0], save_all=True, append_images=pages[1:])
    assert np.array_equal(read(path)[0], volume)


def test_grey_and_colour_stand_in_for_each_other(tmp_path):
    grey, colour = write_picture(tmp_path / "g.png", GREY), write_picture(tmp_path / "c.png", COLOURS)
    assert np.array_equal(read(grey, channels=3), [GREY] * 3)
    assert read(colour, channels=1)[0] == pytest.approx(COLOURS @ [0.299, 0.587, 0.114], abs=0.51)


def test_stacked_files_give_one_channel_each_and_nothing_stands_in_for_them(tmp_path):
    first = write_picture(tmp_path / "1.bmp", GREY)
    second = write_picture(tmp_path / "2.bmp", np.dstack([GREY.T] * 3))
    assert np.array_equal(read(first, second, first), [GREY, GREY.T, GREY])
    with pytest.raises(MedltError, match="expected 3 stacked channels, found grey"):
        read(first, channels=3, stacked=True)
    with pytest.raises(MedltError, match="expected grey or colour, found 3 stacked"):
        read(first, second, first, channels=3, stacked=False)
    with pytest.raises(MedltError, match="one size"):
        read(first, write_picture(tmp_path / "3.bmp", noise(20, 20)))


def test_a_fundus_looks_the_same_whatever_its_border(tmp_path):
    y, x = np.mgrid[-1:1:100j, -1:1:100j]
    fundus = (np.dstack([150 + 50 * x, 80 + 40 * y, 30 + 0 * x]) * (x**2 + y**2 < 1)[..., None]).astype(np.uint8)
    padded = np.maximum(np.pad(fundus, [(10, 30), (90, 40), (0, 0)]), noise(140, 230, 3, high=8))
    padded[2:5, 2:6] = 255  # a camera's mark
    tight, loose = write_picture(tmp_path / "a.png", fundus), write_picture(tmp_path / "b.png", padded)
    assert np.abs(read(loose, crop="fundus").astype(int) - read(tight, crop="fundus")).mean() < 2
    assert np.abs(read(loose).astype(int) - read(tight)).mean() > 20


@pytest.mark.parametrize("pixels", [np.zeros((16, 16), np.uint8), GREY // 2 + 100])
def test_the_fundus_crop_leaves_a_picture_with_no_border_whole(tmp_path, pixels):
    assert np.array_equal(read(write_picture(tmp_path / "a.png", pixels), crop="fundus")[0], pixels)


def test_the_digest_follows_the_pixels_alone(tmp_path):
    def digest(name, pixels, size=16):
        return read_with_hashes(source(write_picture(tmp_path / name, pixels)), ImageSettings(size=size))[1]

    large = noise(200, 200)
    changed = large.copy()
    changed[77, 77] ^= 1
    assert digest("a.png", large) == digest("b.bmp", np.dstack([large] * 3), size=32)
    assert digest("a.png", large) != digest("c.png", changed)
    assert digest("a.png", large) != digest("d.png", large.reshape(100, 400))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(lambda data: b"", "empty"), (lambda data: data[:-900], "truncated"), (lambda data: b"<html>", "is not PNG")],
)
def test_a_damaged_file_is_refused_with_its_cause(tmp_path, damage, cause):
    path = write_picture(tmp_path / "a.jpg", noise(64, 64, 3))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(MedltError, match=rf"a\.jpg: .*{cause}"):
        read(path)


@pytest.mark.parametrize("side", [9_000, 100_000])
def test_the_pixel_limit_is_enforced_from_the_header(tmp_path, side):
    path = write_picture(tmp_path / "a.png", GREY)
    data = path.read_bytes()
    chunk = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    path.write_bytes(data[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:])
    for reader in (read, lambda path: read_header(source(path))):
        with pytest.raises(MedltError, match="80,000,000 pixels"):
            reader(path)


def test_threads_read_what_one_thread_reads(tmp_path):
    paths = noise_pictures(tmp_path, range(40))
    with ThreadPoolExecutor(8) as pool:
        assert np.array_equal(list(pool.map(read, paths)), [read(path) for path in paths])


@pytest.mark.parametrize(("window", "advice"), [([400, 40], "low below high"), ("lung", "expected auto")])
def test_an_impossible_window_is_refused(window, advice):
    with pytest.raises(MedltError, match=advice):
        ImageSettings.parse({"window": window}, "--set")


def test_the_description_states_the_settings():
    text = describe_preprocessing(ImageSettings(size=96, crop="fundus", window=(-160, 240), channels=1))
    assert all(part in text for part in ("96 x 96", "fundus", "-160 to 240", "grey"))
    assert "8 x 16 x 32" in describe_preprocessing(ImageSettings(spatial_dims=3, volume_size=(8, 16, 32)))
