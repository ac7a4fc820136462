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
_ANY_LIST_MARK = re.compile(r"[|;\n,、]")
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
    """Cells that list labels which also occur alone, or many images with a row for each finding."""
    rows, labels = draft.rows, set(draft.rows["label"])
    alone, joined = set(map(_key, labels)) | set(card_spellings(card)), _joined_among(labels, card)
    if any(SEPARATOR in label or len(_keys(_ANY_LIST_MARK, label) & alone) > 1 for label in joined):
        return bool(rows["label"].isin(joined).mean() >= _LEAST_SHARE_JOINED)
    names_findings = name_key(draft.reading.columns["label"]) in FINDING_HEADINGS
    if readers is None and not (names_findings and settings.conflicts == "keep"):  # the rows are conflicts
        return False
    several = rows["label"].map(_key).groupby(_answers(rows, readers)).nunique() > 1
    return bool(several.mean() >= _LEAST_SHARE_ON_SEVERAL_ROWS)


def _answers(rows: pd.DataFrame, readers: pd.Series | None) -> np.ndarray:
    """A key that the rows of one reader's answer for one image share."""
    return (rows["id"] if readers is None else rows["id"] + "\n" + readers).to_numpy()


def check_joined_labels(draft: Draft, is_asked: bool) -> None:
    """In single-label data, a class `a|b` distorts the figures of a and b, so the user must ask for it."""
    labels = draft.rows["label"]
    if not (joined := labels.isin(_joined_among(set(labels), None))).any():
        return
    found = f"{joined.sum():,} of the {len(labels):,} labels may name several findings"
    if not is_asked:
        raise MedltError(
            f"{draft.origin}, line {joined.idxmax()}: {found}, as in {listing(map(repr, labels[joined].unique()), 3)}."
            "\nIf they do, add --task multi-label\nIf each is a class of its own, add --task single-label"
        )
    draft.warn("joined_labels", f"{found}. Each is a class of its own, and counts as negative for those findings.")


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
    """Split at `|` and `;`, or without those at commas. Other marks split only into names that also occur alone."""
    marks = _LIST_MARKS if any(map(_LIST_MARKS.search, labels)) else _COMMA
    uses = Counter(key for keys in {frozenset(_keys(marks, label)) for label in labels} for key in keys)

    def is_one_name(label: str) -> bool:  # `fracture, old` is, unless a piece occurs elsewhere
        is_unique = all(uses[key] == 1 and key not in known for key in _keys(marks, label))
        return _key(label) in known or (marks is _COMMA and is_unique)

    listed = {
        label: [_bare(label)] if _bare(label) and is_one_name(label) else _pieces(marks, label) for label in labels
    }
    alone = known | {_key(name) for names in listed.values() for name in names}

    def divided(name: str) -> list[str]:
        if _key(name) in known or means_no_finding(name) or means_no_label(name):
            return [name]
        if len(_keys(_OTHER_MARKS, name) & alone) > 1:
            return _pieces(_OTHER_MARKS, name)
        return name.split() if _keys(_SPACE, name) <= alone or name.replace(" ", "").isdecimal() else [name]

    return {label: [piece for name in names for piece in divided(name)] for label, names in listed.items()}


def _joined_among(labels: Collection[str], card: Card | None) -> set[str]:
    """The labels of which two pieces occur in other labels. After `|` or `;`, one is enough."""
    found = _findings_in(labels, set(card_spellings(card)))
    pieces = {label: frozenset(map(_key, names)) for label, names in found.items()}
    uses = Counter(key for keys in set(pieces.values()) for key in keys)
    recurring = {label: sum(uses[key] > 1 for key in keys) for label, keys in pieces.items() if len(keys) > 1}
    joined = {label for label, count in recurring.items() if count >= (1 if _LIST_MARKS.search(label) else 2)}
    return {label for label in joined if not NUMBER.fullmatch(label)}  # `1,5` has a decimal comma


def _pieces(marks: re.Pattern[str], label: str) -> list[str]:
    return list(filter(None, map(_bare, marks.split(label))))


def _keys(marks: re.Pattern[str], label: str) -> set[str]:
    return set(map(_key, _pieces(marks, label)))


def _bare(text: str) -> str:
    """Without the brackets and quotation marks that people put around a list."""
    return text.strip().strip(" ,[]{}'\"")


def _key(text: str) -> str:
    return spelling_key(_bare(text).rstrip(UNKNOWN))
