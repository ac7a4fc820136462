"""Near duplicates: the same picture saved again, resized, or taken again with little change."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from medlt.data.checks.grouping import joined_by_pairs, joined_names
from medlt.data.images.perceptual import hash_vectors
from medlt.data.manifest import Manifest
from medlt.run.notices import Notice

THRESHOLD = 0.9  # the least cosine similarity; benchmarks/near_duplicates.py measures it
_STRICTER = (0.95, 0.98, 0.995, np.inf)  # thresholds for a set that is too large
_MOST_GROUPS, _MOST_SHARE = 20, 0.2  # a set is too large when it exceeds both
_MOST_PER_PATTERN = 0.002  # the share of the dataset's variance that one pattern may keep
_ORDERINGS, _HASH_BITS, _NEIGHBOURS = 32, 32, 4
_COMPARISONS_AT_ONCE = 20_000_000


def near_duplicates_of(hashes: Sequence[str], others: Sequence[str]) -> np.ndarray:
    """Whether each perceptual hash is a near duplicate of any of `others`. Every pair is compared."""
    hashes, others = list(hashes), list(set(others))
    if not (hashes and others):
        return np.zeros(len(hashes), bool)
    distinct = pd.Index(sorted({*hashes, *others}))
    vectors = distinctive_detail(distinct)
    own, known = vectors[distinct.get_indexer(hashes)], vectors[distinct.get_indexer(others)]
    blocks = np.array_split(own, 1 + len(own) * len(known) // _COMPARISONS_AT_ONCE)
    return np.concatenate([(block @ known.T).max(axis=1) >= THRESHOLD for block in blocks])


def join_near_duplicates(manifest: Manifest, hashes: np.ndarray) -> Manifest:
    """Make one group of the groups that hold near duplicates. `hashes` is aligned with the rows."""
    rows, corrections, notices = manifest.rows, manifest.corrections, []
    is_added = rows["id"].isin(corrections.added if corrections else ()).to_numpy()
    if corrections and is_added.any():  # an added image must not move the split, so it is joined later, as a twin
        pairs = _similar_rows(hashes)[0]
        twins = map(tuple, rows["id"].to_numpy()[pairs[is_added[pairs].any(axis=1)]])
        manifest = replace(manifest, corrections=replace(corrections, twins=[*corrections.twins, *twins]))

    pairs, similarity = _similar_rows(hashes[~is_added])
    pairs, groups = np.flatnonzero(~is_added)[pairs], pd.factorize(rows["group"])[0]
    is_used = is_across = groups[pairs[:, 0]] != groups[pairs[:, 1]]
    most = max(_MOST_GROUPS, _MOST_SHARE * len(set(groups[~is_added])))
    for threshold in _STRICTER:
        sets = joined_by_pairs(groups, pairs[is_used])
        is_too_large = pd.Series(groups).groupby(sets).transform("nunique").to_numpy() > most
        is_used = is_used & ~(is_too_large[pairs[:, 0]] & (similarity < threshold))
    sets = joined_by_pairs(groups, pairs[is_used])

    if len(copies := np.unique(pairs[is_used])):
        names = (rows["id"] + " (" + rows["label"] + ")").iloc[copies]
        examples = tuple(names.groupby(sets[copies]).agg(" ~ ".join))
        message = (
            f"{len(copies):,} images in {len(examples):,} set{'s' * (len(examples) != 1)} look nearly the same. "
            "Each set is treated as one group, so that it stays on one side of the split."
        )
        notices.append(Notice(kind="near_duplicates", level="note", message=message, examples=examples))
    if len(alike := np.unique(pairs[is_across & (sets[pairs[:, 0]] != sets[pairs[:, 1]])])):
        notices.append(
            Notice(
                kind="look_alikes",
                level="warning",
                message=f"{len(alike):,} images look alike in sets too large to keep on one side of a split.",
                advice="If they are frames or slices of a few recordings, give each image its patient.",
                examples=tuple(rows["id"].iloc[alike]),
            )
        )
    rows = rows.assign(group=joined_names(rows["group"], rows["id"], sets))
    return replace(manifest, rows=rows, notices=[*manifest.notices, *notices])


def _similar_rows(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `similar_pairs`, where a case lists the hashes of all its images."""
    images = pd.Series(hashes, dtype=object).map(str.split).explode()
    pairs, similarity = similar_pairs(images.to_numpy())
    return images.index.to_numpy()[pairs], similarity


def similar_pairs(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of positions whose images are near duplicates, and the similarity of each pair.

    Similar vectors fall on the same side of most random planes. So the vectors are sorted by those sides, several
    times over, and each is compared with its next few neighbours only.
    """
    # Equal hashes would crowd out each other's neighbours, so each is searched once and paired with its repeats.
    codes, distinct = pd.factorize(hashes, sort=True)
    if len(distinct) < 2:
        return np.empty((0, 2), int), np.empty(0)
    vectors, first = distinctive_detail(distinct), np.unique(codes, return_index=True)[1]
    repeats = np.flatnonzero((first[codes] != np.arange(len(codes))) & vectors[codes].any(axis=1))
    found, random = [np.column_stack([first[codes[repeats]], repeats])], np.random.default_rng(0)
    for _ in range(_ORDERINGS):
        sides = vectors @ random.standard_normal((vectors.shape[1], _HASH_BITS), dtype=np.float32) > 0
        order = np.argsort(np.packbits(sides, axis=1).view(">u4")[:, 0], kind="stable")
        ordered = vectors[order]
        for step in range(1, _NEIGHBOURS + 1):
            close = np.flatnonzero(np.einsum("ij,ij->i", ordered[:-step], ordered[step:]) >= THRESHOLD)
            found.append(first[order[np.column_stack([close, close + step])]])
    pairs = np.unique(np.sort(np.concatenate(found), axis=1), axis=0)
    return pairs, np.array([vectors[one] @ vectors[other] for one, other in codes[pairs]])


def distinctive_detail(hashes: Sequence[str]) -> np.ndarray:
    """A unit vector for each image: its detail, less what many have in common, such as a camera's outline."""
    vectors = _unit(hash_vectors(hashes))
    is_blank = ~vectors.any(axis=1)
    vectors -= vectors.sum(axis=0) / (len(vectors) + 10)  # shrunk, since the mean of a few images is those images
    vectors[is_blank] = 0  # a blank image resembles nothing
    vectors = _unit(vectors)
    shares, patterns = np.linalg.eigh(vectors.T @ vectors / len(vectors))
    most = _MOST_PER_PATTERN + 3 / len(vectors)  # a pattern that only three images share is still a sign of a copy
    return _unit(vectors @ (patterns * np.sqrt(most / np.maximum(shares, most))).astype(np.float32))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.divide(vectors, np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6), out=vectors)
