"""What a sample of a dataset's images is like."""

import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from medlt.data.images.decoded import UnreadableImage
from medlt.data.images.reading import read_header, read_with_hashes
from medlt.data.images.threads import reading_threads
from medlt.data.manifest import Manifest
from medlt.recipe.image_settings import ImageSettings

_SAMPLE = 16
_LEAST_COLOUR = 2  # of 255: the mean gap between channels, which compression leaves in a grey image too


class Fingerprint(NamedTuple):
    height: int  # the medians
    width: int
    is_colour: bool
    decoding_seconds: float  # for the whole dataset


def take_fingerprint(manifest: Manifest) -> Fingerprint:
    """The sample is the same in whatever order the files were listed. Preparing the data names unreadable ones."""
    sources = manifest.rows.sort_values("id")["source"].map(lambda source: source.images).explode()
    shapes, colours, seconds = [], [], []
    for source in sources.sample(min(_SAMPLE, len(sources)), random_state=0):
        with suppress(UnreadableImage):
            started, header = time.perf_counter(), read_header(source)
            settings = ImageSettings(channels=header.channels, stacked=header.stacked, spatial_dims=len(header.shape))
            pixels = read_with_hashes(source, settings).pixels
            seconds.append(time.perf_counter() - started)
            shapes.append(header.shape[-2:])
            colours.append(header.colour and np.ptp(pixels, axis=0).mean() >= _LEAST_COLOUR)
    height, width = np.median(shapes or [(224, 224)], axis=0).astype(int).tolist()
    decoding = float(np.median(seconds or [0])) * len(sources) / reading_threads()
    return Fingerprint(height, width, bool(2 * sum(colours) > len(colours)), decoding)
