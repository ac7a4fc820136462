"""Sensitivity by each metadata column."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, permutations

import numpy as np
import pandas as pd

from medlt.metrics.cases import Cases
from medlt.metrics.intervals import Estimate, proportion

UNKNOWN, REST = "(unknown)", "(all others)"
_MOST_LEVELS = 20
_MOST_NUMBERS = 8  # a numeric column with more values than this is cut into bands
_CLEAR_GAP = 0.1  # between two intervals: among hundreds of pairs, some fail to overlap by chance
_LEAST_SERIAL_NUMBER = 10_000
_AGE_EDGES = [20, 40, 60, 80]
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
            figures = [proportion(own.calls(classes), own.groups, own.truth(classes)) for classes in conditions]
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
    words = _words(column)
    if _IDENTIFYING_WORDS & set(words) or (words and _IDENTIFYING_NAME.fullmatch("".join(words))):
        return True
    if words[-1:] in (["no"], ["nr"], ["number"]):
        return True
    values = cases.metadata[column]
    known = (values != "").to_numpy()
    numbers = _numbers(values)
    if numbers is not None and not ((numbers.dropna() % 1 == 0).all() and numbers.median() >= _LEAST_SERIAL_NUMBER):
        return False
    groups = pd.Series(cases.groups[known]).groupby(values[known].to_numpy()).nunique()
    return bool((groups == 1).mean() > 0.5)


def banded(values: pd.Series) -> pd.Categorical:
    """Text by how common it is, ages in twenty-year bands, and other numbers in quarters."""
    numbers = _numbers(values)
    is_age = "age" in _words(str(values.name))
    if numbers is not None and is_age and 20 <= numbers.max() <= 130:
        names = ["under 20", *(f"{low} to {high - 1}" for low, high in pairwise(_AGE_EDGES)), "80 and over"]
        levels = pd.cut(numbers, [-np.inf, *_AGE_EDGES, np.inf], labels=names, right=False).astype(object)
    elif numbers is not None and numbers.nunique() > _MOST_NUMBERS:
        bands = pd.qcut(numbers, 4, labels=False, duplicates="drop").fillna(0).where(numbers.notna())
        spans = {band: f"{own.min():.12g} to {own.max():.12g}" for band, own in numbers.groupby(bands)}
        names, levels = list(spans.values()), bands.map(spans).astype(object)
    elif numbers is not None:
        spelled = {number: f"{number:.12g}" for number in sorted(numbers.dropna().unique())}
        names, levels = list(spelled.values()), numbers.map(spelled).astype(object)
    else:
        names = values[values != ""].value_counts().sort_index().sort_values(ascending=False, kind="stable").index
        names = list(names[:_MOST_LEVELS])
        levels = values.where(values.isin(names), REST).where(values != "")
    return pd.Categorical(levels.fillna(UNKNOWN), categories=list(dict.fromkeys([*names, REST, UNKNOWN])))


def _numbers(values: pd.Series) -> pd.Series | None:
    """The column as numbers, if all that it states is numeric."""
    stated = ~values.str.lower().isin(["", "na", "n/a", "nan", "unknown", "?"])
    numbers = pd.to_numeric(values.where(stated), errors="coerce").astype(float)
    return numbers if stated.any() and np.isfinite(numbers[stated]).all() else None


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
