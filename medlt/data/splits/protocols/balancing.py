"""Algorithm 2 of the supplement: a test set whose metadata is as even as a greedy choice can make it."""

import numpy as np


def spread(counts: np.ndarray) -> np.ndarray:
    """The standard deviation of the attributes' shares, along the last axis."""
    return (counts / counts.sum(axis=-1, keepdims=True)).std(axis=-1)


def most_balanced_order(attributes: np.ndarray, images: np.ndarray, wanted: int, limits: np.ndarray) -> list[int]:
    """Positions of groups, each the one that leaves the least spread, until they hold `wanted` images.

    `attributes` is (groups, values) and counts each group's images with each value. No value is drawn beyond its
    entry in `limits`, so the list may end early. Ties go to the earlier group.
    """
    # Groups with equal counts are interchangeable, so each step compares only the distinct kinds.
    kinds, kind_of = np.unique(attributes, axis=0, return_inverse=True)
    queue = np.argsort(kind_of.ravel(), kind="stable")
    ends = np.cumsum(np.bincount(kind_of.ravel(), minlength=len(kinds)))
    heads = ends - np.diff(ends, prepend=0)
    total, held = np.zeros(attributes.shape[1]), 0
    order: list[int] = []
    while held < wanted:
        open_kinds = np.flatnonzero((heads < ends) & (total + kinds <= limits).all(axis=1))
        if not len(open_kinds):
            break
        spreads = spread(total + kinds[open_kinds])
        best = open_kinds[spreads <= spreads.min() + 1e-12]
        kind = best[queue[heads[best]].argmin()]
        order.append(int(queue[heads[kind]]))
        heads[kind] += 1
        total += kinds[kind]
        held += images[order[-1]]
    return order
