"""From the labels that people write to class codes: the one place that reads a label cell."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from medlt.data.sources.tables import whole_number
from medlt.errors import MedltError, listing, nearest
from medlt.recipe.card import Card, Disease

MAX_CLASSES = 1_000


def spelling_key(text: str) -> str:
    """Equal for texts that differ only in case, in spacing or as `1.0` does from `1`. `HER2+` is not `HER2-`."""
    return " ".join(unicodedata.normalize("NFC", whole_number(text)).casefold().split())


def natural_order(text: str) -> list[tuple[int, str]]:
    """A sort key that puts `2` before `10`."""
    return [(len(part), part) if part.isdigit() else (0, part) for part in re.split(r"(\d+)", text.casefold())]


def one_spelling(texts: pd.Series) -> pd.Series:
    """Each text in the commonest of its spellings."""
    counts = Counter(texts)
    chosen: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        chosen.setdefault(spelling_key(text), " ".join(whole_number(text).split()))
    return texts.map({text: chosen[spelling_key(text)] for text in counts})


def classes_found(labels: Iterable[str], where: Path) -> tuple[Disease, ...]:
    codes = set(labels)
    if len(codes) > MAX_CLASSES:
        raise MedltError(
            f"{where}: expected at most {MAX_CLASSES:,} classes, found {len(codes):,}, such as "
            f"{listing(sorted(codes), 3)}. Check which column or folders hold the labels."
        )
    return tuple(Disease(code=code, name=code) for code in sorted(codes, key=natural_order))


def match_labels(labels: pd.Series, card: Card, where: Path) -> pd.Series:
    """The card's code for each label, which may be a code, an alias or a full name. Any other label is refused."""
    codes = {spelling_key(disease.name): disease.code for disease in card.classes}
    codes |= {spelling_key(alias): disease.code for disease in card.classes for alias in disease.aliases}
    codes |= {spelling_key(code): code for code in card.codes}
    matches = {text: text if text in card.codes else codes.get(spelling_key(text)) for text in set(labels)}
    matched = labels.map(matches)
    unknown = labels[matched.isna()]
    if len(unknown):
        first, others = unknown.iloc[0], sorted(set(unknown) - {unknown.iloc[0]})
        place = f", line {unknown.index[0]}" if where.is_file() else ""
        raise MedltError(
            f"{where}{place}: unknown label '{first}' on {(unknown == first).sum():,} of the images. "
            f"The classes of {card.name} are {listing(card.codes, 20)}. "
            + (hint + " " if (hint := nearest(first, card.codes)).startswith("Did") else "")
            + (f"Also unknown: {listing(map(repr, others))}." if others else "")
        )
    return matched


def one_hot_labels(table: pd.DataFrame, where: Path) -> pd.Series:
    """The name of the one column that holds a 1 in each row."""
    cells = table.map(whole_number)
    ones = cells == "1"
    wrong = (ones.sum(axis="columns") != 1) | ~cells.isin(["0", "1", ""]).all(axis="columns")
    if wrong.any():
        line = wrong.idxmax()
        raise MedltError(
            f"{where}, line {line}: expected one 1 and otherwise 0 under {listing(table.columns)}, "
            f"found {listing(map(repr, table.loc[line]))}. Rows like this: {wrong.sum():,}."
        )
    return ones.idxmax(axis="columns")
