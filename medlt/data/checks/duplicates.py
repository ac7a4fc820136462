"""Near duplicates: the same picture saved again, resized, or taken again with little change."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.fft import dctn
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from medlt import console
from medlt.data.images.cache import CachedImages
from medlt.data.manifest import Manifest
from medlt.files import write_text
from medlt.run.notices import Notice

THRESHOLD = 0.9  # the least cosine similarity; benchmarks/near_duplicates.py measures it
_THUMBNAIL = {2: (32, 16), 3: (16, 7)}  # by spatial dimensions: its side, and the frequencies kept along each axis
_DETAIL_WEIGHT = 1.5  # the power of the frequency; without it all centred lesions look alike
_MOST_PER_PATTERN = 0.002  # the share of the dataset's variance that one pattern may keep
_ORDERINGS, _HASH_BITS, _NEIGHBOURS = 32, 32, 4
_VALUES_PER_BATCH = 4_000_000
_WARNING_SHARE = 0.01


def describe(images: CachedImages) -> np.ndarray:
    """A unit vector for each image: the detail in its thumbnail, less what the whole dataset has in common."""
    dimensions = len(images.shape) - 2
    side, kept = _THUMBNAIL[dimensions]
    weights = np.linalg.norm(np.indices((kept,) * dimensions), axis=0).astype(np.float32) ** _DETAIL_WEIGHT
    vectors = np.empty((len(images), weights.size), np.float32)
    batch = max(1, _VALUES_PER_BATCH // max(int(np.prod(images.shape[1:])), side**dimensions))
    with console.progress("Looking for near duplicates", len(images)) as advance:
        for start in range(0, len(images), batch):
            grey = images[start : start + batch].float().mean(dim=1, keepdim=True)
            thumbnails = torch.nn.functional.interpolate(grey, size=side, mode="area")[:, 0].numpy()
            spectra = dctn(thumbnails, axes=range(1, dimensions + 1), norm="ortho")
            vectors[start : start + batch] = (spectra[:, *[slice(kept)] * dimensions] * weights).reshape(len(grey), -1)
            advance(len(grey))
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    flat = lengths[:, 0] < 1  # a blank image resembles nothing
    vectors /= np.maximum(lengths, 1)
    vectors -= vectors.sum(axis=0) / (len(vectors) + 10)  # shrunk, since the mean of a few images is those images
    vectors[flat] = 0
    return _unit(_common_patterns_damped(_unit(vectors)))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.divide(vectors, np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6), out=vectors)


def _common_patterns_damped(vectors: np.ndarray) -> np.ndarray:
    """What many images share, such as a camera's outline, is no sign of a copy. What three share still is."""
    shares, patterns = np.linalg.eigh(vectors.T @ vectors / len(vectors))
    most = _MOST_PER_PATTERN + 3 / len(vectors)
    return vectors @ (patterns * np.sqrt(most / np.maximum(shares, most))).astype(np.float32)


def similar_sets(vectors: np.ndarray, threshold: float = THRESHOLD) -> np.ndarray:
    """Number the sets of vectors that are linked by a similarity of at least `threshold`.

    Similar vectors fall on the same side of most random planes. So the vectors are sorted by those sides, several
    times over, and each is compared with its next few neighbours only.
    """
    random, count = np.random.default_rng(0), len(vectors)
    sets = np.arange(count)
    for _ in range(_ORDERINGS):
        sides = vectors @ random.standard_normal((vectors.shape[1], _HASH_BITS), dtype=np.float32) > 0
        order = np.argsort(np.packbits(sides, axis=1).view(">u4")[:, 0], kind="stable")
        ordered, links = vectors[order], []
        for step in range(1, _NEIGHBOURS + 1):
            close = np.flatnonzero(np.einsum("ij,ij->i", ordered[:-step], ordered[step:]) >= threshold)
            links.append(sets[order[np.stack([close, close + step])]])
        first, second = np.concatenate(links, axis=1)
        graph = coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
        sets = connected_components(graph, directed=False)[1][sets]
    return sets


def near_duplicates(manifest: Manifest, images: CachedImages, digests: list[str], folder: Path) -> Iterator[Notice]:
    """Sets of similar images that span groups. Within one group they cannot leak."""
    rows = manifest.rows
    if len(rows) < 2:
        return
    rows = rows.assign(similar_set=_remembered_sets(images, digests, folder / "near-duplicates.json"))
    rows = rows[rows.groupby("similar_set")["group"].transform("nunique") > 1]
    if rows.empty:
        return
    across_splits = rows[rows["given_split"] != ""].groupby("similar_set")["given_split"].nunique().gt(1).sum()
    names = rows["id"] + " (" + rows["label"] + ")"
    examples = tuple(names.groupby(rows["similar_set"]).agg(" ~ ".join))
    noun = manifest.card.group_noun if manifest.card.group_noun != "group" else "patient"
    yield Notice(
        kind="near_duplicates",
        level="warning" if across_splits or len(rows) >= _WARNING_SHARE * len(images) else "note",
        message=f"{len(rows):,} images in {len(examples):,} set{'s' * (len(examples) != 1)} look nearly the same but "
        f"are not known to share a {noun}, so the split may separate them."
        + f" The given split separates {across_splits:,} of the sets."
        * bool(across_splits),
        advice=f"Look at them. Give those that show one {noun} the same {noun} id, or remove the copies.",
        examples=examples,
    )


def _remembered_sets(images: CachedImages, digests: list[str], path: Path) -> list[int]:
    """The search reads every pixel, so its result is kept beside the cache for a warm start."""
    key = hashlib.sha256(json.dumps([THRESHOLD, digests]).encode()).hexdigest()
    with suppress(OSError, ValueError, KeyError):
        return json.loads(path.read_bytes())[key]
    distinct = pd.factorize(np.array(digests))[0]  # identical images would crowd out each other's neighbours
    first = np.unique(distinct, return_index=True)[1]
    sets = similar_sets(describe(images.subset(first)))[distinct].tolist()
    write_text(path, json.dumps({key: sets}))
    return sets
