"""Sensitivity by each metadata column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from medlt.metrics.banding import REST, UNKNOWN, banded
from medlt.metrics.cases import Cases
from medlt.metrics.identifying import LEAST_GROUPS
from medlt.metrics.intervals import Estimate, count_groups, proportion

_CLEAR_GAP = 0.1  # between two intervals: among hundreds of pairs, some fail to overlap by chance


@dataclass(frozen=True)
class Subgroup:
    level: str
    cases: int
    groups: int
    sensitivities: list[Estimate]  # one per condition


@dataclass(frozen=True)
class Gap:
    column: str
    condition: int
    lower: Subgroup
    higher: Subgroup

    @property
    def width(self) -> float:
        return self.higher.sensitivities[self.condition].low - self.lower.sensitivities[self.condition].high


def subgroups(cases: Cases, column: str, conditions: Sequence[Sequence[int]]) -> list[Subgroup]:
    """`conditions` lists the classes that make up each disease or question.

    Levels of so few groups that a reader could know the people join the rest, which is left out if still as few.
    """
    levels = banded(cases.metadata[column])
    for level in levels.categories:
        if count_groups(cases.groups[levels == level]) < LEAST_GROUPS:
            levels[levels == level] = REST
    found = []
    for level in levels.categories:
        if (own := cases[np.asarray(levels == level)]).group_count >= LEAST_GROUPS:
            present = (own.truths == 1).any(axis=0).tolist()
            figures = [
                proportion(own.called(classes), own.groups, own.truth(classes) == 1)
                if any(present[index] for index in classes)
                else Estimate()
                for classes in conditions
            ]
            found.append(Subgroup(level, len(own), own.group_count, figures))
    return found


def widest_gap(by_column: Mapping[str, list[Subgroup]], least_groups: int) -> Gap | None:
    """The two subgroups whose intervals for one condition lie furthest apart, if any lie clearly apart."""
    gaps = (
        Gap(column, condition, *two)
        for column, levels in by_column.items()
        for two in permutations((each for each in levels if each.level not in (UNKNOWN, REST)), 2)
        for condition in range(len(two[0].sensitivities))
        if min(each.sensitivities[condition].groups for each in two) >= least_groups
    )
    return max((gap for gap in gaps if gap.width > _CLEAR_GAP), key=lambda gap: gap.width, default=None)
