"""A metadata column as a few levels."""

import re
from itertools import pairwise

import numpy as np
import pandas as pd

UNKNOWN, REST = "(unknown)", "(all others)"
_MOST_LEVELS = 20
_MOST_NUMBERS = 8  # a numeric column with more values than this is cut into bands
_AGE_EDGES = [20, 40, 60, 80]
_NOT_STATED = ("", "unknown", "?")  # in a column of words, "NA" can be a value


def banded(values: pd.Series) -> pd.Categorical:
    """Text by how common it is, ages in twenty-year bands, and other numbers in quarters."""
    numbers = as_numbers(values)
    is_age = "age" in words_in(str(values.name))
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
        stated = ~values.str.lower().isin(_NOT_STATED)
        names = values[stated].value_counts().sort_index().sort_values(ascending=False, kind="stable").index
        names = list(names[:_MOST_LEVELS])
        levels = values.where(values.isin(names), REST).where(stated)
    return pd.Categorical(levels.fillna(UNKNOWN), categories=list(dict.fromkeys([*names, REST, UNKNOWN])))


def as_numbers(values: pd.Series) -> pd.Series | None:
    """The column as numbers, if all that it states is numeric."""
    stated = ~values.str.lower().isin([*_NOT_STATED, "na", "n/a", "nan"])
    numbers = pd.to_numeric(values.where(stated), errors="coerce").astype(float)
    return numbers if stated.any() and np.isfinite(numbers[stated]).all() else None


def words_in(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
