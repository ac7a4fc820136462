"""The probability columns of a table from another tool."""

import re
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

from medlt.data.sources.labels import spelling_key
from medlt.errors import MedltError, listing

_NAMED = re.compile(r"(?:p|prob|proba|probability)(?:\s*\((.+)\)|[_ :.-]\s*(.+))", re.IGNORECASE | re.DOTALL)
_IN_PERCENT = re.compile(r"\s+(?:\(%\)|\[%\]|%)$")
_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d{1,3})?)\s*(%?)", re.ASCII)
_LEAST_SLACK, _MOST_SLACK = 0.005, 0.05  # in a row's sum: half precision needs the first, rounding more


def class_columns(columns: Iterable[str], spellings: Iterable[str]) -> dict[str, str]:
    """The class that each probability column names: `p_MEL`, `prob MEL`, `P(MEL)` or, without any of these, `MEL`."""
    names, known = {column: _IN_PERCENT.sub("", column) for column in columns}, set(map(spelling_key, spellings))
    bare = {column: name for column, name in names.items() if spelling_key(name) in known}
    named = {column: found[1] or found[2] for column, name in names.items() if (found := _NAMED.fullmatch(name))}
    return named if len(named) >= len(bare) or any(spelling_key(name) in known for name in named.values()) else bare


def read_probabilities(cells: pd.DataFrame, path: Path, exclusive: bool) -> np.ndarray:
    """The cells as fractions. With `exclusive`, rows must sum to 1, and a lone column gets its complement added."""
    texts = pd.unique(cells.to_numpy().ravel())
    numbers = {text: found for text in texts if (found := _NUMBER.fullmatch(text))}
    refuse_cells(cells, ~cells.isin(set(numbers)).to_numpy(), path, "a number")

    def as_fractions(all_percent: bool) -> tuple[np.ndarray, int]:
        exact = {
            text: Decimal(found[1].replace(",", ".")).scaleb(-2 if all_percent or found[2] else 0)
            for text, found in numbers.items()
        }
        decimals = max(-int(number.as_tuple().exponent) for number in exact.values())
        return cells.map(lambda text: float(exact[text])).to_numpy(float), decimals

    values, decimals = as_fractions(all(_IN_PERCENT.search(column) for column in cells))
    if exclusive and cells.shape[1] > 1 and abs(np.median(values.sum(1)) / 100 - 1) <= _MOST_SLACK:
        values, decimals = as_fractions(True)
    refuse_cells(cells, (values < 0) | (values > 1), path, "a probability from 0 to 1, or from 0% to 100%,")
    if not exclusive:
        return values
    if cells.shape[1] == 1:
        return np.column_stack([values, 1 - values])

    slack = np.clip(cells.shape[1] * 0.5 * 10.0 ** -max(decimals, 2), _LEAST_SLACK, _MOST_SLACK)
    wrong = np.abs(values.sum(1) - 1) > slack + 1e-9
    if wrong.any():
        raise MedltError(
            f"{path}, line {cells.index[wrong][0]}: expected {listing(cells.columns, 20)} to sum to 1, found "
            f"{values[wrong][0].sum():.6g}. Rows like this: {wrong.sum():,}. Give every class a column of "
            "probabilities, not of logits or separate scores. If an image can have several findings, add --task "
            "multi-label"
        )
    return values


def refuse_cells(cells: pd.DataFrame, wrong: np.ndarray, path: Path, expected: str) -> None:
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise MedltError(
            f"{path}, line {cells.index[row]}: expected {expected} under '{cells.columns[column]}', found "
            f"'{cells.iat[row, column][:40]}'. Cells like this: {wrong.sum():,}."
        )
