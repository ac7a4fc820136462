import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from medlt.data.images.reading import read_header
from medlt.errors import MedltError
from tests.data.images.made_images import channels_first, noise, read, source, write_picture

GREY, COLOURS, VOLUME = noise(16, 16), noise(16, 16, 3), noise(16, 16, 16)


def write(path, pixels, **options):
    tifffile.imwrite(path, pixels, **options)
    return path


@pytest.mark.parametrize("mode", ["L", "RGB", "P", "1", "I;16", "CMYK"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_of_a_wide_picture(tmp_path, mode, orientation):
    picture = Image.fromarray(noise(20, 30)).convert(mode)
    path = write_picture(tmp_path / "a.tif", picture, tiffinfo={274: orientation})
    picture.getexif()[274] = orientation
    upright = ImageOps.exif_transpose(picture)
    assert np.array_equal(read(path), read(write_picture(tmp_path / "b.tif", upright.copy(), tiffinfo={274: 1})))
    assert read_header(source(path)).shape == upright.size[::-1]


@pytest.mark.parametrize("compression", [None, "zlib", "lzw", "packbits"])
@pytest.mark.parametrize("dtype", ["u2", "i2", "u4", "i4", "f4", "f8"])
def test_big_endian_values_of_every_type(tmp_path, dtype, compression):
    predictor = compression == "lzw"
    values = GREY.astype(dtype) * 10
    path = write(tmp_path / "a.tif", values, byteorder=">", compression=compression, predictor=predictor)
    assert np.array_equal(read(path, window=(0, 2550))[0], GREY)


def write_deep(path, pixels):
    if path.suffix == ".png":
        path.write_bytes(imagecodecs.png_encode(pixels))
    elif path.stem == "planes":
        write(path, channels_first(pixels), photometric="rgb", planarconfig="separate")
    else:
        write(path, pixels, photometric="rgb", compression="lzw")
    return path


@pytest.mark.parametrize("name", ["a.png", "a.tif", "planes.tif"])
@pytest.mark.parametrize("alpha", [[], [np.full((16, 16), 65535, "u2")]])
def test_deep_colour_fills_the_range_whatever_its_bits(tmp_path, name, alpha):
    twelve = write_deep(tmp_path / name, np.dstack([COLOURS * np.uint16(16), *alpha]))
    assert np.array_equal(read(twelve, window=(0, 4080)), channels_first(COLOURS))
    assert read(twelve) == pytest.approx(channels_first(COLOURS), abs=3)
    sixteen = write_deep(tmp_path / name, np.dstack([COLOURS // 2 * np.uint16(257), *alpha]))
    assert np.array_equal(read(sixteen), channels_first(COLOURS // 2))
    assert read(sixteen, window="minmax").max() == 255


def test_deep_grey_with_opacity_is_grey(tmp_path):
    path = write_deep(tmp_path / "a.png", np.dstack([GREY * np.uint16(16), (GREY > 99) * np.uint16(65535)]))
    assert np.array_equal(read(path, window=(0, 4080)), [GREY * (GREY > 99)])


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("ZCYX", {"imagej": True}),
        ("TCYX", {"imagej": True}),
        ("CZYX", {"ome": True}),
        ("ZCYX", {"compression": "zlib"}),
    ],
)
def test_channels_are_not_slices(tmp_path, axes, options):
    channels = noise(3, 16, 16, 16)
    stored = channels if axes[0] == "C" else channels.swapaxes(0, 1)
    path = write(tmp_path / "a.tif", stored, photometric="minisblack", metadata={"axes": axes}, **options)
    assert np.array_equal(read(path), channels) and read_header(source(path)).stacked


def test_the_channels_of_a_picture_and_the_slices_of_a_volume(tmp_path):
    assert np.array_equal(
        read(write(tmp_path / "a.tif", VOLUME[:2], imagej=True, metadata={"axes": "CYX"})), VOLUME[:2]
    )
    samples = write(tmp_path / "b.tif", np.dstack(VOLUME[:5]), photometric="minisblack", planarconfig="contig")
    assert np.array_equal(read(samples), VOLUME[:5])
    assert read_header(source(write(tmp_path / "c.tif", noise(20, 16, 16), imagej=True))).shape == (20, 16, 16)
    one_page = write(tmp_path / "d.tif", VOLUME, imagej=True, truncate=True, metadata={"axes": "ZYX"})
    for plane in VOLUME:
        write(tmp_path / "appended.tif", plane, append=True)
    for path in (one_page, tmp_path / "appended.tif", write(tmp_path / "e.tif", VOLUME[None], bigtiff=True)):
        assert np.array_equal(read(path)[0], VOLUME)


def test_a_palette_volume_and_white_is_zero(tmp_path):
    palette = noise(256, 3)
    path = write(tmp_path / "a.tif", VOLUME, photometric="palette", colormap=palette.T * np.uint16(257))
    assert np.array_equal(read(path), channels_first(palette[VOLUME]))
    assert np.array_equal(read(write(tmp_path / "b.tif", GREY, photometric="miniswhite"))[0], 255 - GREY)


@pytest.mark.parametrize("options", [{"imagej": True, "metadata": {"axes": "TZYX"}}, {}])
def test_two_axes_that_could_be_depth_are_refused(tmp_path, options):
    with pytest.raises(MedltError, match="its axes are"):
        read(write(tmp_path / "a.tif", noise(2, 5, 16, 16), **options))


@pytest.mark.parametrize(
    "options",
    [{}, {"metadata": None, "compression": "zlib"}, {"imagej": True, "truncate": True, "metadata": {"axes": "ZYX"}}],
)
@pytest.mark.parametrize("kept", [0.3, 0.6, 0.97])
def test_a_volume_cut_short_is_refused(tmp_path, options, kept):
    path = write(tmp_path / "a.tif", VOLUME, **options)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(MedltError, match="Cannot read"):
        read(path)
