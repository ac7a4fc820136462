"""Rows that are not independent, joined into groups."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def linked_sets(keys: list[pd.Series]) -> np.ndarray:
    """Number the sets of rows that are linked through equal values in any key. A missing value links nothing."""
    size = len(keys[0])
    starts, ends = [], []
    for key in keys:
        codes, _ = pd.factorize(key)
        present = np.flatnonzero(codes >= 0)
        _, first = np.unique(codes[present], return_index=True)
        starts.append(present)
        ends.append(present[first][codes[present]])
    links = np.concatenate(starts), np.concatenate(ends)
    return connected_components(coo_array((np.ones(len(links[0])), links), shape=(size, size)), directed=False)[1]
