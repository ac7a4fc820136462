"""Stratified, group-disjoint splits that depend on the data and the split seed alone."""

import hashlib

import numpy as np
import pandas as pd


def _shuffled_groups(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """One row per group, with its size and its rarest label, in an order that no library version can change."""
    rarest_first = rows.assign(count=rows["label"].map(rows["label"].value_counts())).sort_values(["count", "label"])
    groups = rarest_first.groupby("group").agg(label=("label", "first"), images=("id", "size"), name=("id", "min"))
    order = [hashlib.sha256(f"{seed}:{name}".encode()).hexdigest() for name in groups["name"]]
    return groups.iloc[np.argsort(order)]


def _carve(rows: pd.DataFrame, shares: dict[str, float], seed: int) -> pd.Series:
    """Each row's part: the named parts take their share of every class, at least one group, and `train` the rest."""
    groups = _shuffled_groups(rows, seed)
    parts = pd.Series("train", index=groups.index)
    for _, members in groups.groupby("label"):
        reached = members["images"].cumsum().to_numpy()
        start, share = 0, 0.0
        for position, (part, extra) in enumerate(shares.items()):
            share += extra
            closest = int(np.abs(reached - share * reached[-1]).argmin()) + 1
            stop = min(max(closest, start + 1), len(members) - (len(shares) - position))
            parts[members.index[start:stop]] = part
            start = stop
    return rows["group"].map(parts)
