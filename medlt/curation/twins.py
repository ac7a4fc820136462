"""Pairs of images from different groups that show the same thing.

Embeddings propose pairs, since they change little when a picture is cropped or taken again, and so do spectra, for
mirror images and quarter turns. Neither can tell a twin from a look-alike, so the pixels decide.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.fft import dctn

from medlt import console
from medlt.curation.alignment import agreement
from medlt.curation.likeness import nearest_in_other_groups, whitened

LIKELY = 0.6  # the agreement from which a pair is taken for twins; benchmarks/audit_pictures.py measures it
LEAST_PAIRS = 3000  # that an audit compares
_CANDIDATES, _CROWD = 3, 10  # for each image: the neighbours that may be its twin, and those that show what is usual
_FREQUENCIES = 24
_PAIRS_AT_ONCE = 16


def _candidate_pairs(descriptions: Sequence[np.ndarray], groups: np.ndarray) -> np.ndarray:
    """(P, 2), the likeliest first: those far more alike, by any description, than either is like its neighbours."""
    pairs, ratios = [], []
    for description in descriptions:
        rows, similarities = nearest_in_other_groups(whitened(description), groups, _CROWD)
        distances = np.where(np.isfinite(similarities), 1 - similarities, 2)
        usual = distances.mean(1) + 1e-6
        first, place = np.nonzero(np.isfinite(similarities[:, :_CANDIDATES]))
        second = rows[first, place]
        pairs.append(np.sort(np.stack([first, second], 1)))
        ratios.append(distances[first, place] / np.sqrt(usual[first] * usual[second]))
    order = np.argsort(np.concatenate(ratios), kind="stable")
    return pd.DataFrame(np.concatenate(pairs)[order]).drop_duplicates().to_numpy()


def _spectrum(thumbnail: np.ndarray) -> np.ndarray:
    """The strength of each coarse pattern, which no mirror image or quarter turn changes."""
    strengths = np.abs(dctn(thumbnail.astype(np.float32), norm="ortho")[:_FREQUENCIES, :_FREQUENCIES])
    both_ways = np.stack([strengths, strengths.T])[:, *np.triu_indices(_FREQUENCIES, 1)]
    return np.log1p(np.sort(both_ways, axis=0)).ravel()


def scored_pairs(embeddings: np.ndarray, groups: np.ndarray, thumbnails: np.ndarray, most: int) -> pd.DataFrame:
    """The rows `first` and `second` and the `score` of the `most` likeliest pairs, the best agreement first."""
    pairs, scores = _candidate_pairs([embeddings, np.stack([*map(_spectrum, thumbnails)])], groups)[:most], []
    with console.progress("Comparing likely twins", len(pairs)) as advance:
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            first, second = pairs[start : start + _PAIRS_AT_ONCE].T
            scores += agreement(thumbnails[first], thumbnails[second]).tolist()
            advance(len(first))
    table = pd.DataFrame({"first": pairs[:, 0], "second": pairs[:, 1], "score": np.array(scores, float)})
    return table.sort_values("score", ascending=False, kind="stable")
