"""Sensitivity by each metadata column."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pandas as pd

from medlt.metrics.banding import REST, UNKNOWN, as_numbers, banded, words_in
from medlt.metrics.cases import Cases
from medlt.metrics.intervals import Estimate, proportion

_CLEAR_GAP = 0.1  # between two intervals: among hundreds of pairs, some fail to overlap by chance
_LEAST_SERIAL_NUMBER = 10_000
_IDENTIFYING_WORDS = {"id", "uid", "mrn", "accession", "path", "filename", "dob", "birth", "birthdate", "surname"}
_IDENTIFYING_NAME = re.compile(r"(patient|subject|lesion|case|first|last|full|file)?(id|name|number|no)?")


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
    """`conditions` lists the classes that make up each disease or question."""
    levels = banded(cases.metadata[column])
    found = []
    for level in levels.categories:
        if len(own := cases[np.asarray(levels == level)]):
            figures = [proportion(own.called(classes), own.groups, own.truth(classes) == 1) for classes in conditions]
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


def identifies_people(cases: Cases, column: str) -> bool:
    """By its name, or because most of its values, if text or serial numbers, belong to a single group."""
    words = words_in(column)
    if _IDENTIFYING_WORDS & set(words) or (words and _IDENTIFYING_NAME.fullmatch("".join(words))):
        return True
    if words[-1:] in (["no"], ["nr"], ["number"]):
        return True
    values = cases.metadata[column]
    known = (values != "").to_numpy()
    numbers = as_numbers(values)
    if numbers is not None and not ((numbers.dropna() % 1 == 0).all() and numbers.median() >= _LEAST_SERIAL_NUMBER):
        return False
    groups = pd.Series(cases.groups[known]).groupby(values[known].to_numpy()).nunique()
    return bool((groups == 1).mean() > 0.5)
