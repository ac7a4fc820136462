"""The classes of another tool's table, and each row's label."""

import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from medlt.data.manifest import DatasetReading, recoded
from medlt.data.sources.draft import Draft
from medlt.data.sources.label_table import asked_task
from medlt.data.sources.labels import card_spellings, match_labels, means_no_finding, one_spelling, spelling_key
from medlt.data.sources.marked_columns import OR_FINDINGS, are_one_hot, marks_in, one_hot_labels, read_finding_columns
from medlt.data.sources.multi_label import joined_cells, unpacked
from medlt.data.sources.tables import whole_number
from medlt.errors import MedltError, listing
from medlt.evaluation.probability_columns import class_columns, refuse_cells
from medlt.recipe.card import Card, Disease
from medlt.recipe.data_settings import DataSettings
from medlt.run.notices import Notice
from medlt.tasks.multi_label import SEPARATOR, UNKNOWN
from medlt.tasks.registry import task_for

EXPECTED = (
    "a header with a label column and a probability column for each class, as in: label,p_MEL,p_NV. "
    "The setting data.label_column names the labels' column"
)
_TRUTH_OF = re.compile(r"(?:y|true|truth|label|target|gt)[_ :.-]\s*(.+)", re.IGNORECASE | re.DOTALL)


class TableLabels(NamedTuple):
    card: Card
    cells: pd.Series
    classes: dict[str, str]  # the code of each probability column
    spent: list[str]  # every column that holds probabilities or truths for a class
    notices: list[Notice]


def read_labels(
    table: pd.DataFrame, label: str | None, card: Card | None, settings: DataSettings, path: Path
) -> TableLabels:
    """`table` lacks the image and split columns. Without a card, the classes follow the probability columns' order."""
    texts = set(table[label]) if label else set()
    pieces = {*texts, *_names_in(joined_cells(pd.Series(sorted(texts), dtype=object), card, DataSettings()))}
    names = class_columns([name for name in table if name != label], [*pieces, *card_spellings(card)])
    truths = _truth_columns(table[[name for name in table if name != label and name not in names]], names)
    if not names or not (label or truths):
        raise MedltError(f"{path}: found the columns {listing(map(repr, table), 30)}. Expected {EXPECTED}.")
    task, marks = asked_task(card, settings), table[list(truths)].rename(columns=truths)
    if task == "multi-label" or (task is None and _are_findings(texts, list(names.values()), marks)):
        return _findings(marks if truths else table[label], names, list(truths), card, settings, path)
    cells = unpacked(table[label]) if label else one_hot_labels(marks, path, OR_FINDINGS)
    _require_labels(cells == "", path)
    if card is None:
        as_labelled = {spelling_key(text): text for text in sorted(set(one_spelling(cells)))}
        codes = {spelling_key(name): as_labelled.get(spelling_key(name), whole_number(name)) for name in names.values()}
        card = _card(path, list((as_labelled | codes if len(names) == 1 else codes).values()))
    card = card.model_copy(update={"task": "single-label"})
    classes = _classes(names, card, path)
    is_lone_of_two = len(classes) == 1 and len(card.codes) == 2
    if not is_lone_of_two and (sorted(classes.values()) != sorted(card.codes) or len(classes) < 2):
        raise MedltError(
            f"{path}: expected one probability column for each of two or more classes ({listing(card.codes, 20)}), "
            f"found {listing(classes, 20)}."
        )
    return TableLabels(card, match_labels(cells, card, path), classes, [*names, *truths], [])


def read_calls(cells: pd.Series, card: Card, path: Path) -> pd.Series:
    """A column of the tool's own answers."""
    if card.task == "multi-label":
        cells = joined_cells(cells, card, DataSettings(unmentioned="negative", uncertain="negative")).fillna(cells)
    return match_labels(cells, card, path)


def _truth_columns(table: pd.DataFrame, names: dict[str, str]) -> dict[str, str]:
    """The class of each truth column, such as `y_Mass` or `Mass`. Empty unless every probability column has one."""
    classes = {spelling_key(name): name for name in names.values()}
    keys = {column: spelling_key(found[1] if (found := _TRUTH_OF.fullmatch(column)) else column) for column in table}
    truths = {column: classes[key] for column, key in keys.items() if key in classes}
    hold_marks = (marks_in(table[list(truths)]).notna().mean() > 0.5).all()
    return truths if hold_marks and sorted(truths.values()) == sorted(classes.values()) else {}


def _are_findings(labels: set[str], names: list[str], marks: pd.DataFrame) -> bool:
    """Whether the table is multi-label: some row has no true class, or several."""
    if len(names) < 2:
        return not labels
    keys = set(map(spelling_key, names))
    others = pd.Series([text for text in labels if text and spelling_key(text) not in keys], dtype=object)
    cells = joined_cells(others, _card(Path("table"), names), DataSettings()).dropna()
    known = [keys.intersection(map(spelling_key, cell.split(SEPARATOR))) for cell in cells]
    return (cells == "").any() or any(len(own) > 1 for own in known) or not (marks.empty or are_one_hot(marks))


def _findings(
    truths: pd.DataFrame | pd.Series,
    names: dict[str, str],
    spent: list[str],
    given: Card | None,
    settings: DataSettings,
    path: Path,
) -> TableLabels:
    spent, names = [*names, *spent], {column: name for column, name in names.items() if not means_no_finding(name)}
    if (given and given.ordinal) or not names:
        raise MedltError(
            f"{path}: expected a probability column for each finding, found grades or none. Leave out --task."
        )
    labelled = set() if isinstance(truths, pd.DataFrame) else _names_in(joined_cells(truths, None, settings))
    spelled = {spelling_key(name): name for name in sorted(labelled)}
    card = given or _card(path, [spelled.get(spelling_key(name), whole_number(name)) for name in names.values()])
    classes = _classes(names, card.model_copy(update={"task": "single-label"}), path)
    if len(set(classes.values())) < len(classes):
        raise MedltError(f"{path}: expected one probability column for each finding, found {listing(classes, 20)}.")
    draft = Draft(pd.DataFrame(index=truths.index), path, DatasetReading())
    draft.note("task", "The table is taken as multi-label: an image can have several findings, or none.")
    if isinstance(truths, pd.DataFrame):
        refuse_cells(truths, marks_in(truths).isna().to_numpy(), path, "1, 0, -1 or nothing as the truth")
        defaults = {"finding_columns": tuple(truths), "unmentioned": settings.unmentioned or "unknown"}
        read_finding_columns(draft, truths, settings.model_copy(update=defaults))
    cells = draft.rows["label"] if "label" in draft.rows else joined_cells(truths, card, settings)
    _require_labels(
        cells.isna(), path, " If an empty cell means that there is no finding, add --set data.unmentioned=negative"
    )
    spellings = card_spellings(card)
    foreign = {key: name for name in sorted(_names_in(cells)) if (key := spelling_key(name)) not in spellings}
    every = card.model_copy(
        update={"task": "multi-label", "classes": card.classes + _card(path, list(foreign.values())).classes}
    )
    card = every.keeping(classes.values())
    cells = match_labels(cells, every, path)
    if unscored := [code for code in every.codes if code not in card.codes and code in _names_in(cells)]:
        message = f"{listing(unscored, 20)}: no probability column. An image with only these counts as having none."
        draft.warn("foreign_findings", message, "If one is another name for a column's finding, spell them alike.")
    cells = recoded(cells, task_for(every), task_for(card), {code: code for code in card.codes})
    return TableLabels(card, cells, classes, spent, draft.notices)


def _names_in(cells: pd.Series) -> set[str]:
    return {name.removesuffix(UNKNOWN) for cell in set(cells.dropna()) if cell for name in cell.split(SEPARATOR)}


def _card(path: Path, codes: list[str]) -> Card:
    return Card(name=path.stem, classes=tuple(Disease(code=code, name=code) for code in dict.fromkeys(codes)))


def _classes(names: dict[str, str], card: Card, path: Path) -> dict[str, str]:
    try:
        return dict(zip(names, match_labels(pd.Series(list(names.values())), card, path.parent), strict=True))
    except MedltError:
        raise MedltError(
            f"{path}: expected a column for each of {listing(card.codes)}, found {listing(names)}."
        ) from None


def _require_labels(missing: pd.Series, path: Path, advice: str = "") -> None:
    if missing.any():
        raise MedltError(
            f"{path}: expected a label on every row, found none on line {listing(missing.index[missing])}.{advice}"
        )
