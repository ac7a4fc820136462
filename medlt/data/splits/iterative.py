"""Iterative stratification (Sechidis et al. 2011) of whole groups, for images with any number of classes."""

import numpy as np


def deal(counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The part of each group, where `counts` is (groups, classes) of images and the groups are in a random order.

    The class with the fewest groups left is dealt first. Each of its groups goes to the largest part that has none of
    it yet, or else to the part that lags furthest behind its share. The last column must be above 0 for every group.
    """
    parts = np.full(len(counts), -1)
    held = np.zeros((len(shares), counts.shape[1]))
    left = (counts > 0).sum(axis=0)
    while left.any():
        rarest = np.where(left > 0, left, np.inf).argmin()
        members = np.flatnonzero((parts < 0) & (counts[:, rarest] > 0))
        for group in members:
            own, size = counts[group], counts[group, rarest]
            lag = np.where(held[:, rarest] > 0, (held[:, rarest] + size / 2) / shares, -shares)
            firsts = ((held == 0) & (own > 0)).sum(axis=1)
            parts[group] = np.lexsort((held[:, -1] / shares, -firsts, lag))[0]
            held[parts[group]] += own
        left -= (counts[members] > 0).sum(axis=0)
    return parts
