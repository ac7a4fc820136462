"""Sensitivity, specificity and AUROC by each metadata column."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, permutations

import numpy as np
import pandas as pd

from medlt.metrics.banding import REST, UNKNOWN
from medlt.metrics.detection import auroc
from medlt.metrics.identifying import LEAST_GROUPS
from medlt.metrics.intervals import count_groups, proportion
from medlt.metrics.overall import Figures

_CLEAR_GAP = 0.1  # between two intervals: among hundreds of pairs, some fail to overlap by chance
_SLACK = 3  # five hidden counts that add up to five would each be 1


@dataclass(frozen=True)
class Subgroup:
    column: str
    level: str
    members: np.ndarray  # positions among the cases

    def figures(self, truth: np.ndarray, calls: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> Figures:
        truth, calls, scores, groups = (own[self.members] for own in (truth, calls, scores, groups))
        return {
            "sensitivity": proportion(calls, groups, truth == 1),
            "specificity": proportion(~calls, groups, truth == 0),
            "auroc": auroc(truth, scores, groups),
        }


Measured = tuple[Subgroup, Figures]


@dataclass(frozen=True)
class Gap:
    metric: str
    lower: Measured
    higher: Measured

    @property
    def width(self) -> float:
        return self.higher[1][self.metric].low - self.lower[1][self.metric].high


def hidden_levels(levels: pd.Categorical, groups: np.ndarray) -> list[str]:
    """Those whose count must not be shown: of so few groups that a reader could know the people.

    The total is known, so the next smallest join them until their sum no longer tells what any of them is.
    """
    holders = pd.Series(groups).groupby(levels, observed=False).nunique()
    hidden = [level for level in holders.index[holders.between(1, LEAST_GROUPS - 1)] if level != UNKNOWN]
    others = list(holders[holders > 0].drop(hidden).sort_values(kind="stable").index)
    while hidden and len(np.unique(groups[levels.isin(hidden)])) < max(LEAST_GROUPS, len(hidden) + _SLACK):
        if not others:
            return list(holders.index)  # or the zeros would tell what these few are
        hidden.append(others.pop(0))
    return hidden


def subgroups(column: str, levels: pd.Categorical, groups: np.ndarray, hidden: Iterable[str] = ()) -> list[Subgroup]:
    """Levels that are `hidden` elsewhere, or must be here, join the rest. No subgroup has too few groups."""
    levels = levels.copy()
    levels[levels.isin([*hidden, *hidden_levels(levels, groups)])] = REST
    found = (Subgroup(column, level, np.flatnonzero(levels == level)) for level in levels.categories)
    return [own for own in found if count_groups(groups[own.members]) >= LEAST_GROUPS]


def clear_gaps(measured: Sequence[Measured], least_groups: int) -> Iterator[Gap]:
    """Pairs of levels of one column whose intervals lie clearly apart."""
    named: Iterable[Measured] = (each for each in measured if each[0].level not in (UNKNOWN, REST))
    for _, levels in groupby(named, lambda each: each[0].column):
        for two in permutations(levels, 2):
            for metric in ("sensitivity", "specificity"):
                gap = Gap(metric, *two)
                if min(figures[metric].groups for _, figures in two) >= least_groups and gap.width > _CLEAR_GAP:
                    yield gap
