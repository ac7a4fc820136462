"""Which cached pictures make up each row, where rows are cases. A volume's slices count as pictures."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from medlt.data.images.decoded import ImageHeader
from medlt.data.images.store import Entry
from medlt.data.manifest import Source


class Cases:
    """The pictures lie case after case, and a case's in the order of its source."""

    def __init__(self, sources: Sequence[Source], slices: int) -> None:
        self.sources, self.slices = sources, slices
        self.sizes = np.array([len(source.images) for source in sources], np.intp) * max(slices, 1)
        self.starts = self.sizes.cumsum() - self.sizes

    def pictures(self, rows: ArrayLike) -> np.ndarray:
        """The positions of these cases' pictures."""
        sizes, starts = self.sizes[np.asarray(rows)], self.starts[np.asarray(rows)]
        return np.asarray(np.arange(sizes.sum()) + np.repeat(starts - (sizes.cumsum() - sizes), sizes))

    def views(self, rows: ArrayLike) -> list[tuple[str, ...]]:
        """For each of these cases, the view of each of its files."""
        return [self.sources[row].views or ("",) for row in np.asarray(rows)]

    def attention(self, rows: pd.DataFrame, weights: Sequence[np.ndarray]) -> pd.DataFrame:
        """`id, image, weight` for `rows` of a split, which are indexed by their position here."""
        images = [picture_names(self.sources[row].names or [name], self.slices) for row, name in rows["id"].items()]
        ids = np.repeat(rows["id"].to_numpy(), self.sizes[rows.index])
        return pd.DataFrame({"id": ids, "image": [*chain(*images)], "weight": np.concatenate(weights)})


def picture_names(files: Sequence[str], slices: int) -> list[str]:
    endings = [f", slice {number} of {slices}" for number in range(1, slices + 1)]
    return [name + ending for name in files for ending in endings or [""]]


def joined_header(headers: Sequence[ImageHeader]) -> ImageHeader:
    """A case's header: its first image's, with what any of the others says about privacy."""
    return headers[0]._replace(
        patient=max(header.patient for header in headers),
        burned_in=any(header.burned_in for header in headers),
        left_out=sum(header.left_out for header in headers),
        stills=any(header.stills for header in headers),
    )


def joined_entry(entries: Sequence[Entry]) -> Entry:
    """A case's digest and hash list those of its images. Blank images are left out, since many cases may have one."""
    telling = [entry for entry in entries if not entry.blank] or entries
    digests, hashes = zip(*sorted((entry.digest, entry.perceptual_hash) for entry in telling), strict=True)
    return telling[0]._replace(digest=" ".join(digests), perceptual_hash=" ".join(hashes))
