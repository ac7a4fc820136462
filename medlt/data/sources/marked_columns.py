"""Labels given as a column of marks for each class or finding, and whether an image may have several."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from medlt.data.sources.columns import (
    describes_the_case,
    label_candidates,
    named_column,
    names_a_label,
    reader_column,
    usual_names,
)
from medlt.data.sources.draft import Draft
from medlt.data.sources.labels import card_spellings, means_no_finding, spelling_key
from medlt.data.sources.multi_label import FINDING_HEADINGS, cell_of
from medlt.data.sources.tables import name_key
from medlt.errors import MedltError, listing
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings, as_flag
from medlt.tasks.multi_label import SEPARATOR, UNKNOWN

_YES, _NO, _UNCERTAIN, _EMPTY = "1", "0", "-1", ""
_MARKS = {
    **dict.fromkeys(["1", "true", "yes", "y", "present", "positive", "x", "✓"], _YES),
    **dict.fromkeys(["0", "false", "no", "n", "absent", "negative"], _NO),
    **dict.fromkeys(["-1", "(1)", "1-", "?", "uncertain"], _UNCERTAIN),
    **dict.fromkeys(["", "na", "n/a", "nan", "null"], _EMPTY),
}
_MEANINGS = {"positive": _YES, "negative": _NO, "unknown": _UNCERTAIN}
_SUMMARY = re.compile(r"diseaserisk|abnormal|any(finding|disease|abnormality)?")
_VALUE_HEADINGS = {"present", "presence", "value", "status", "positive", "label", "target", "truth", "y"}
_NEARLY_ALL = 0.9
OR_FINDINGS = "\nIf an image can have several of these, or none, add --task multi-label"


def marks_in(table: pd.DataFrame) -> pd.DataFrame:
    """`1`, `0`, `-1` or empty text for each way of writing them, and NaN for any other cell."""
    marks = {
        name: table[name].map({text: _MARKS.get(spelling_key(text)) for text in set(table[name])}) for name in table
    }
    return pd.DataFrame({name: cells.to_numpy(object) for name, cells in marks.items()}, table.index, dtype=object)


def marked_columns(table: pd.DataFrame, card: Card | None = None, settings: DataSettings | None = None) -> list[str]:
    """The findings' columns: those in the settings or the card, or else all columns of marks but sex, side and such.

    A column with a slip or two counts, so that the slip is refused and the finding is not lost among the metadata.
    """
    settings = settings or DataSettings()
    if settings.finding_columns:
        return [
            named_column(name, list(table), "data.finding_columns", Path("The label table"))
            for name in settings.finding_columns
        ]
    known = card_spellings(card)
    if len(listed := [name for name in table if spelling_key(_finding(name)) in known]) > 1:
        return [name for name in table if name in listed or means_no_finding(name)]
    others = usual_names("group") | set(map(name_key, settings.metadata_columns or ()))
    marks = marks_in(table[[name for name in table if name_key(name) not in others]])
    marked = [name for name, cells in marks.items() if _holds_marks(cells)]
    findings = [name for name in marked if not describes_the_case(name)]
    return marked if are_one_hot(table[marked]) and not are_one_hot(table[findings]) else findings  # `left, right`


def _holds_marks(marks: pd.Series) -> bool:
    """A column of 1 and 2 with no 0 holds codes, however rare the 2 is."""
    are_codes = marks.isna().any() and not (marks == _NO).any() and (marks == _YES).mean() > 0.5
    return not are_codes and bool(marks[marks != _EMPTY].notna().mean() >= _NEARLY_ALL)


def marked_alike(draft: Draft, table: pd.DataFrame) -> list[str]:
    """Among findings of 0 and 1, fewer columns of yes and no are something else. Any other mixture is refused."""
    digits = [name for name in table if {_YES, _NO} & set(map(spelling_key, table[name].unique()))]
    words = [name for name in table if name not in digits and marks_in(table[[name]]).eq(_YES).any(axis=None)]
    if not (digits and words):
        return list(table)
    if len(digits) <= len(words):
        options = "\n".join(f"  {as_flag('finding_columns', names)}" for names in (words, digits, list(table)))
        raise MedltError(f"{draft.origin}: the columns are marked in different ways. Name the findings:\n{options}")
    message = f"Not taken as findings, since their marks differ from the others': {listing(map(repr, words))}."
    draft.warn("other_marks", message, f"To learn them too, add {as_flag('finding_columns', list(table))}")
    return [name for name in table if name not in words]


def one_hot_labels(table: pd.DataFrame, where: Path, advice: str = "") -> pd.Series:
    """The name of the one column that is marked in each row."""
    marks = marks_in(table)
    ones = marks == _YES
    wrong = ((ones.sum(axis="columns") != 1) | ~marks.isin([_YES, _NO, _EMPTY]).all(axis="columns")).to_numpy()
    if wrong.any():
        raise MedltError(
            f"{where}, line {table.index[wrong][0]}: expected one 1 and otherwise 0 under {listing(table.columns)}, "
            f"found {listing(map(repr, table[wrong].iloc[0]))}. Rows like this: {wrong.sum():,}.{advice}"
        )
    return ones.idxmax(axis="columns")


def are_one_hot(table: pd.DataFrame) -> bool:
    return table.shape[1] > 1 and ((marks_in(table) == _YES).sum(axis="columns") == 1).mean() > _NEARLY_ALL


def are_plainly_findings(table: pd.DataFrame, columns: list[str]) -> bool:
    """Whether some rows have several marks, and the table cannot also be read as having one class for each row."""
    findings = [name for name in columns if not (means_no_finding(name) or _SUMMARY.fullmatch(name_key(name)))]
    ones = (marks_in(table[findings]) == _YES).to_numpy()
    counts = ones.sum(axis=1, keepdims=True)
    if not (counts > 1).any() or are_one_hot(table[columns]):
        return False
    others = label_candidates(table.drop(columns=columns))
    if len(findings) == 2:
        return all(map(describes_the_case, others))
    return not (counts - ones == 1).all(axis=0).any() and not any(map(names_a_label, others))


def one_finding(labels: pd.Series, rest: pd.DataFrame, settings: DataSettings) -> pd.Series:
    """Where the label is one of several findings' columns, -1 is no class: it follows `data.uncertain`."""
    marks = marks_in(labels.to_frame()).iloc[:, 0]
    if marks.isna().any() or not {_YES, _NO} <= set(marks) or not marked_columns(rest):
        return labels
    spelled = {"positive": labels[marks == _YES].iloc[0], "negative": labels[marks == _NO].iloc[0], "unknown": ""}
    labels = labels.mask(marks == _UNCERTAIN, spelled[settings.uncertain])
    return labels.mask(marks == _EMPTY, spelled[settings.unmentioned or "unknown"])


def read_finding_columns(draft: Draft, table: pd.DataFrame, settings: DataSettings) -> None:
    """`table` holds the marked columns, aligned with the rows."""
    marks = _checked_marks(table, draft.origin)
    summaries = _summaries(marks, is_named=bool(settings.finding_columns))
    is_clear = marks[[name for name in summaries if summaries[name] == _YES]].eq(_YES).any(axis="columns")
    is_clear |= marks[[name for name in summaries if summaries[name] == _NO]].eq(_NO).any(axis="columns")
    marks = marks.drop(columns=list(summaries))
    if marks.columns.empty:
        raise MedltError(f"{draft.origin}: expected a column for each finding, found only {listing(summaries)}.")
    cells, meant = marks.to_numpy(), _MEANINGS[settings.uncertain]
    # A column that never says 0 is a column of ticks, in which nothing means no.
    usual = np.where((cells == _NO).any(axis=0), _UNCERTAIN, _NO)
    filling = _MEANINGS[settings.unmentioned] if settings.unmentioned else usual
    filling = np.where(is_clear.to_numpy()[:, None], _NO, np.broadcast_to(filling, cells.shape))
    empty, uncertain = cells == _EMPTY, cells == _UNCERTAIN
    settled = np.where(empty, filling, np.where(uncertain, meant, cells))

    names = np.array([_finding(name) for name in marks], object)
    texts = np.where(settled == _YES, names, np.where(settled == _UNCERTAIN, names + UNKNOWN, ""))
    draft.rows["label"] = np.array([cell_of(row) for row in texts], object)
    draft.reading.label = f"the columns {listing(marks, 50)}"
    draft.reading.finding_columns = tuple(table)
    if summaries:
        draft.note("summary_columns", f"Not a finding, since it sums up the others: {listing(map(repr, summaries))}.")
    if unseen := [name for name, is_seen in zip(marks, (settled == _YES).any(axis=0), strict=True) if not is_seen]:
        draft.note("unseen_findings", f"No image is marked as having {listing(unseen)}.")
    for setting, kind, which in (("uncertain", "uncertain (-1)", uncertain), ("unmentioned", "empty", empty)):
        counts = {word: (which & (settled == mark)).sum() for word, mark in _MEANINGS.items()}
        if taken := " and ".join(f"{count:,} as {word}" for word, count in counts.items() if count):
            message = f"Of the findings' cells, {which.sum():,} are {kind}. They are taken so: {taken}."
            message += " Unknown cells are left out of training and of every figure." if counts["unknown"] else ""
            other = "negative" if counts["unknown"] else "unknown"
            advice = f"The choices are unknown, negative and positive, as in --set data.{setting}={other}"
            draft.note(f"{setting}_cells", message, advice)


def widened(table: pd.DataFrame, image: str, label: str | None, where: Path) -> pd.DataFrame:
    """A table of `image, finding, present` with a column for each finding instead. Any other table is unchanged."""
    marked = [name for name in table if name_key(name) in _VALUE_HEADINGS]
    marked = [name for name in marked if marks_in(table[[name]]).notna().all(axis=None)]
    headings = {name_key(label)} if label else FINDING_HEADINGS | usual_names("label")
    named = [name for name in table if name not in marked and name_key(name) in headings]
    if len(marked) != 1 or len(named) != 1 or table[image].duplicated(keep=False).mean() < _NEARLY_ALL:
        return table
    keys = [image, *filter(None, [reader_column(table)])]
    cells = table[[*keys, *named, *marked]].drop_duplicates()
    if not cells.drop_duplicates([*keys, *named]).duplicated(keys).any():
        return table
    if (twice := cells.duplicated([*keys, *named])).any():
        raise MedltError(
            f"{where}, line {twice.idxmax()}: expected one answer for each image and finding, found a second. "
            "If the rows are several readers', name their column 'reader'."
        )
    wide = cells.pivot(index=keys, columns=named[0], values=marked[0])
    first = table.drop(columns=[*named, *marked]).drop_duplicates(keys)
    return (
        first.merge(wide, how="left", left_on=keys, right_index=True, suffixes=(" (other)", ""))
        .astype(object)
        .fillna("")
    )


def _checked_marks(table: pd.DataFrame, where: Path) -> pd.DataFrame:
    marks = marks_in(table)
    for name in marks:
        if (odd := marks[name].isna().to_numpy()).any():
            rest = [other for other in marks if marks[other].notna().all()]
            raise MedltError(
                f"{where}, line {table.index[odd][0]}: expected 1, 0, -1 or nothing under '{name}', found "
                f"'{table[name][odd].iloc[0]}'. Correct it, or if that column is no finding, add "
                + as_flag("finding_columns", rest)
            )
    return marks


def _summaries(marks: pd.DataFrame, is_named: bool) -> dict[str, str]:
    """The columns that only say whether there is any finding, each with its mark for none."""
    found = {name: _YES for name in marks if means_no_finding(name)}
    if is_named:
        return found
    ones = marks.drop(columns=list(found)) == _YES
    others = ones.rsub(ones.sum(axis="columns"), axis="index") > 0
    for name in ones:
        covers, is_all = not (others[name] & ~ones[name]).any(), ones[name].equals(others[name])
        if (covers and _SUMMARY.fullmatch(name_key(name))) or (is_all and ones.shape[1] > 3):
            found[name] = _NO
    opposites = [name for name in ones if ones[name].equals(~others[name])]
    return found | ({opposites[0]: _YES} if len(opposites) == 1 and ones.shape[1] > 3 else {})


def _finding(heading: str) -> str:
    return heading.replace(SEPARATOR, "/").rstrip(UNKNOWN + " ")
