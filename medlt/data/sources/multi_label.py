"""Several findings in an image, written in one cell or on several rows, and whether a table means that."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
import yaml

from medlt.data.sources.draft import Draft
from medlt.data.sources.labels import NUMBER, card_spellings, means_no_finding, means_no_label, spelling_key
from medlt.data.sources.tables import name_key
from medlt.errors import MedltError, listing
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings
from medlt.tasks.multi_label import SEPARATOR, UNKNOWN

FINDING_HEADINGS = {"finding", "findings", "findinglabel", "findinglabels", "findingname", "abnormality"}
_PACKED = re.compile(r"""[\[{]\s*["'\d{\]].*""", re.DOTALL)  # starts like a list or object of JSON or Python
_LIST_MARKS = re.compile(r"[|;\n]")  # these hardly occur within one disease's name
_COMMA = re.compile(r"[,、](?![^(]*\))")  # this does, as in `carcinoma, invasive`
_OTHER_MARKS = re.compile(r"[,/&]|\+(?=\s*\w)|\band\b")  # and these, as in Gleason's `3+4`
_SPACE = re.compile(r"\s+")
_LEAST_SHARE_JOINED = 0.01  # fewer may be a reader who could not decide
_LEAST_SHARE_ON_SEVERAL_ROWS = 0.1


def unpacked(labels: pd.Series) -> pd.Series:
    """`a|b` for `['a', 'b']` and for Label Studio's `{"choices": ["a", "b"]}`. Other cells are unchanged."""

    def joined(text: str) -> str:
        try:  # YAML reads both notations, and this loader builds only text, lists and dictionaries
            value = yaml.load(re.sub(r"'\s+'", "', '", text), yaml.BaseLoader)  # NumPy writes no commas
        except (yaml.YAMLError, RecursionError):
            return text
        if isinstance(value, dict):
            value = value.get("choices", None if any(value.values()) else list(value))
        are_names = isinstance(value, list) and all(isinstance(name, str) for name in value)
        if not are_names or (set(value) <= {"0", "1", "0.0", "1.0"} and len(set(value)) < len(value)):
            raise MedltError(
                f"Line {(labels == text).idxmax()} of the column '{labels.name}': expected a label or a list of their "
                f"names, found {text[:60]}. medlt reads no boxes, outlines or lists of marks: write the names."
            )
        return SEPARATOR.join(value) or "No Finding"

    texts = {text: joined(text) if _PACKED.fullmatch(text) else text for text in labels.unique()}
    return labels.map(texts).astype(object)


def is_plainly_multi_label(draft: Draft, readers: pd.Series | None, card: Card | None, settings: DataSettings) -> bool:
    """Cells that list labels which also occur elsewhere, or many images with a row for each finding."""
    rows = draft.rows
    if settings.joined_labels != "refuse":
        return False
    labels = set(rows["label"])
    alone = set(map(_key, labels)) | set(card_spellings(card))
    uses = Counter(key for keys in {frozenset(_keys(_LIST_MARKS, label)) for label in labels} for key in keys)
    joined = _joined_among(labels, card)

    def is_list(label: str) -> bool:  # and not `benign; see the note`
        has_known_sides = len(_keys(_COMMA, label) & alone) > 1 and not NUMBER.fullmatch(label)
        recurring = [key for key in _keys(_LIST_MARKS, label) if uses[key] > 1 or key in alone]
        return SEPARATOR in label or has_known_sides or len(recurring) > 1

    if any(map(is_list, joined)):
        return bool(rows["label"].isin(joined).mean() >= _LEAST_SHARE_JOINED)
    several = rows["label"].map(_key).groupby(_answers(rows, readers)).nunique() > 1
    names_findings = name_key(draft.reading.columns.get("label", "")) in FINDING_HEADINGS
    are_no_conflicts = readers is not None or (names_findings and settings.conflicts == "keep")
    return are_no_conflicts and bool(several.mean() >= _LEAST_SHARE_ON_SEVERAL_ROWS)


def _answers(rows: pd.DataFrame, readers: pd.Series | None) -> np.ndarray:
    """A key that the rows of one reader's answer for one image share."""
    return (rows["id"] if readers is None else rows["id"] + "\n" + readers).to_numpy()


def settle_joined_labels(draft: Draft, card: Card | None, settings: DataSettings) -> None:
    """Refuse, skip or allow labels like `a|b` in single-label data, where they would distort the figures of a and b."""
    labels, policy = draft.rows["label"], settings.joined_labels
    joined = labels.isin(_joined_among(set(labels), card))
    if not joined.any() or (card and policy != "skip"):  # a card refuses every label that it does not list
        return
    if policy == "skip" and not joined.all():
        draft.leave_out(joined, "joined_labels", "images have several labels", is_asked=True)
    elif policy == "classes" or settings.task:
        draft.warn(
            "joined_labels",
            f"{joined.sum():,} images have several labels, and each combination is a class of its own. "
            "A disease's figures count the images that have it beside another disease as negative.",
        )
    else:
        raise MedltError(
            f"{draft.origin}, line {labels.index[joined][0]}: {joined.sum():,} of the {len(labels):,} labels may name "
            f"several findings, as in {listing(map(repr, labels[joined].unique()), 3)}.\n"
            "If they do, add --task multi-label\nIf each is a class of its own, add --task single-label"
        )


def read_findings(draft: Draft, readers: pd.Series | None, card: Card | None, settings: DataSettings) -> None:
    """Turn the label column into multi-label cells, with None for an image that has no label."""
    rows = draft.rows
    cells = joined_cells(rows["label"], card, settings)
    if empty := int(((rows["label"] == "") & cells.notna()).sum()):
        draft.note("empty_cells", f"{empty:,} empty label cells are taken as images with no finding.")
    are_listed = cells.str.contains(SEPARATOR, regex=False, na=False).any()
    answers = pd.Series(_answers(rows, readers), rows.index)
    if not are_listed and answers.duplicated().any():
        says_none = rows["label"].map(means_no_finding)
        cells = answers.map(cells.dropna().groupby(answers[cells.notna()].to_numpy()).agg(cell_of)).astype(object)
        if (contradicted := says_none & (cells != "")).any():
            raise MedltError(
                f"{draft.origin}, line {contradicted.idxmax()}: this row says that there is no finding, and another "
                f"gives the image one. Images like this: {rows['id'][contradicted].nunique():,}. Remove the wrong "
                "rows or, if the rows are several readers', name their column 'reader'."
            )
        draft.repeats_images = True
        draft.reading.label += ", with a row for each finding"
    rows["label"] = cells


def joined_cells(labels: pd.Series, card: Card | None, settings: DataSettings) -> pd.Series:
    """Each cell's findings as written, joined by `|`. `No Finding` and its like are empty, and no label is None."""
    labels, known = unpacked(labels), set(card_spellings(card))
    kept = known | set(map(spelling_key, settings.skip_labels))
    found = _findings_in(set(labels), known)
    says_none = any(means_no_finding(name) for names in found.values() for name in names)
    empty_is_none = settings.unmentioned == "negative" or (settings.unmentioned is None and not says_none)
    if settings.unmentioned == "positive" and "" in found:
        raise MedltError("data.unmentioned=positive needs a column for each finding. Leave it out.")

    def cell(text: str) -> str | None:
        is_missing = any(means_no_label(name) and spelling_key(name) not in kept for name in found[text])
        if is_missing or not (text or empty_is_none):
            return None
        return cell_of(_settled(name, settings.uncertain) for name in found[text] if not means_no_finding(name))

    return labels.map({text: cell(text) for text in found}).astype(object)


def cell_of(names: Iterable[str]) -> str:
    return SEPARATOR.join(dict.fromkeys(filter(None, names)))


def _settled(name: str, uncertain: str) -> str:
    if not name.endswith(UNKNOWN):
        return name
    name = name.rstrip(UNKNOWN + " ")
    return {"unknown": name + UNKNOWN, "positive": name, "negative": ""}[uncertain] if name else ""


def _findings_in(labels: Collection[str], known: set[str]) -> dict[str, list[str]]:
    """Split each label. A comma splits if one side occurs in another label; `+`, `/` or a space only if all do."""
    listed = {label: _pieces(_LIST_MARKS, label) for label in labels}
    names = {name for each in listed.values() for name in each}
    alone = known | set(map(_key, names))
    uses = Counter(key for keys in {frozenset(_keys(_COMMA, name)) for name in names} for key in keys)
    commas_divide = all(len(each) < 2 for each in listed.values())

    def divided(name: str) -> list[str]:
        if _key(name) in known or means_no_finding(name) or means_no_label(name):
            return [name]
        keys = _keys(_COMMA, name)
        if len(keys) > 1 and commas_divide and any(uses[key] > 1 or key in known for key in keys):
            return _pieces(_COMMA, name)
        for marks in (_OTHER_MARKS, _SPACE):
            if len(keys := _keys(marks, name)) > 1 and (keys <= alone or all(map(str.isdecimal, keys))):
                return _pieces(marks, name)
        return [name]

    pieces = {name: divided(name) for name in names}
    return {label: [piece for name in each for piece in pieces[name]] for label, each in listed.items()}


def _joined_among(labels: Collection[str], card: Card | None) -> set[str]:
    """The labels that seem to join several: their pieces occur in other labels. A card's classes never do."""
    known = set(card_spellings(card))
    alone = known | set(map(_key, labels))

    def recurring(marks: re.Pattern[str], least: int) -> set[str]:
        listed = {label: frozenset(_keys(marks, label)) for label in labels}
        uses = Counter(key for keys in set(listed.values()) for key in keys)
        return {
            label for label, keys in listed.items() if len(keys) > 1 and sum(uses[key] > 1 for key in keys) >= least
        }

    joined = recurring(_LIST_MARKS, 1) | {label for label in recurring(_COMMA, 2) if not NUMBER.fullmatch(label)}
    for label in labels:
        words = _keys(_SPACE, label)
        if len(_keys(_OTHER_MARKS, label) & alone - {_key(label)}) > 1 or (len(words) > 1 and words <= alone):
            joined.add(label)
    return {label for label in joined if spelling_key(label) not in known}


def _pieces(marks: re.Pattern[str], label: str) -> list[str]:
    return list(filter(None, map(_bare, marks.split(label))))


def _keys(marks: re.Pattern[str], label: str) -> set[str]:
    return set(map(_key, _pieces(marks, label)))


def _bare(text: str) -> str:
    """Without the brackets and quotation marks that people put around a list."""
    return text.strip().strip(" ,[]{}'\"")


def _key(text: str) -> str:
    return spelling_key(_bare(text).rstrip(UNKNOWN))
