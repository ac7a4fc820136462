"""What every layout shares: from labelled rows to a manifest."""

import re
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

import pandas as pd

from medlt.data.manifest import Manifest
from medlt.data.sources.labels import classes_found, match_labels, one_spelling, spelling_key
from medlt.data.sources.tables import whole_number
from medlt.errors import MedltError, listing
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings
from medlt.run.findings import Finding, FlowStep
from medlt.tasks.base import PROBABILITY_PREFIX
from medlt.tasks.registry import task_for

CORE_COLUMNS = ["id", "label", "group", "given_split", "source"]
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training", "trainset", "trainingset", "trainval", "tr"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "valset", "validationset", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "testset", "holdout", "heldout"], "test"),
}
_RESERVED = {*CORE_COLUMNS, "split", "fold", "attribute", "attribute_band", "predicted", "method_predicted", "digest"}
_UNKNOWN = {"", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "?", "-", "–", "—"}
_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?")


@dataclass
class Draft:
    """`rows` has `id`, `label` and `source`, and may have `group` and `given_split`. Any other column is metadata."""

    rows: pd.DataFrame
    origin: Path  # the table or folder that the labels came from
    group_noun: str = "group"
    findings: list[Finding] = field(default_factory=list)
    flow: list[FlowStep] = field(default_factory=list)  # the steps before the count of labelled images
    projections: tuple[str, ...] = ()


def metadata_name(column: str) -> str:
    """A column's name in the manifest: lower case with underscores, and clear of the names that runs use."""
    name = re.sub(r"\W+", "_", column.lower()).strip("_") or "unnamed"
    return f"meta_{name}" if name in _RESERVED or name.startswith(PROBABILITY_PREFIX) else name


def assemble(draft: Draft, card: Card | None, root: Path, settings: DataSettings) -> Manifest:
    metadata = [column for column in draft.rows if column not in CORE_COLUMNS]
    rows = draft.rows.reindex(columns=[*CORE_COLUMNS, *metadata]).astype(object).fillna("")
    findings, flow = list(draft.findings), list(draft.flow)

    if card is None:
        card = _card_from_labels(rows["label"], draft, findings)
    rows["label"] = match_labels(rows["label"], card, draft.origin)
    if "overall" in card.codes:
        raise MedltError(f"{draft.origin}: a class cannot be named 'overall', the reports' name for all. Rename it.")
    if settings.group_pattern:
        rows["group"] = _groups_by_pattern(rows["id"], settings.group_pattern)
    rows["group"] = one_spelling(rows["group"]).map(lambda group: "" if group.lower() in _UNKNOWN else group)
    if not settings.use_given_split:
        rows["given_split"] = ""
    for column in metadata:
        rows[column] = _tidy_values(rows[column])

    listed = len(rows)
    rows = _once_each(rows, draft.origin).sort_values("id", ignore_index=True)
    if len(rows) < listed:
        message = f"{listed - len(rows):,} rows repeat another row's image and label. Each image is used once."
        findings.append(Finding(kind="repeated_rows", level="note", message=message))
        flow.append(FlowStep(step="Labelled rows, with repeats", images=listed))
    flow.append(FlowStep(step="Labelled images", images=len(rows)))

    metadata = [column for column in metadata if rows[column].any()]
    noun = draft.group_noun if card.group_noun == "group" else card.group_noun
    card = _without_absent_classes(card, set(task_for(card).class_rows(rows)["label"]), findings)
    card = card.model_copy(update={"group_noun": noun, "metadata": tuple(metadata)})
    has_groups = bool(rows["group"].any())
    rows["group"] = _filled_groups(rows, noun, findings)
    return Manifest(
        card, rows[[*CORE_COLUMNS, *metadata]], root, metadata, has_groups, findings, flow, draft.projections
    )


def _card_from_labels(labels: pd.Series, draft: Draft, findings: list[Finding]) -> Card:
    codes = one_spelling(labels)
    card = Card(name=draft.origin.stem or "dataset", classes=classes_found(codes, draft.origin))
    spellings = labels.map(whole_number).groupby(codes).unique()
    if merged := [" = ".join(sorted(texts)) for texts in spellings if len(texts) > 1]:
        message = f"Labels that differ only in case or spacing count as one class: {listing(merged)}."
        findings.append(Finding(kind="label_spellings", level="note", message=message))
    words = [code for code in card.codes if not _NUMBER.fullmatch(code)]
    if len(words) == 1 and len(card.codes) > 2 and words[0].lower() in _UNKNOWN:
        findings.append(
            Finding(
                kind="label_may_be_missing",
                level="warning",
                message=f"'{words[0]}' is taken as a class, though the other labels are numbers.",
                advice="If it stands for a missing label, empty those cells and add --set data.unlabelled=skip.",
            )
        )
    return card


def _groups_by_pattern(ids: pd.Series, pattern: str) -> pd.Series:
    search = re.compile(pattern).search
    groups = ids.map(lambda name: (found[1 if found.re.groups else 0] or "") if (found := search(name)) else "")
    if not groups.any():
        raise MedltError(f"data.group_pattern '{pattern}' matches no image id. The ids look like {listing(ids, 3)}.")
    return groups


def _tidy_values(values: pd.Series) -> pd.Series:
    """One spelling for each value. Among numbers, `NA` is unknown and a decimal comma is a point."""
    known = [text for text in set(values) if text.lower() not in _UNKNOWN]
    if not known or not all(_NUMBER.fullmatch(text) for text in known):
        return one_spelling(values)
    thousands = all(re.search(r",\d{3}$", text) for text in known if "," in text)  # or decimals: leave as written
    numbers = {text: whole_number(text if thousands else text.replace(",", ".")) for text in known}
    return values.map(lambda text: numbers.get(text, ""))


def _once_each(rows: pd.DataFrame, origin: Path) -> pd.DataFrame:
    rows = rows.drop_duplicates(["id", "label", "group", "given_split"])
    clashes = rows[rows.duplicated("id", keep=False)]
    if len(clashes):
        same = clashes[clashes["id"] == clashes["id"].iloc[0]]
        column = next(name for name in ("label", "group", "given_split") if same[name].nunique() > 1)
        raise MedltError(
            f"{origin}: expected one {column.removeprefix('given_')} for the image '{same['id'].iloc[0]}', found "
            f"{listing(f'{value!r} (line {line})' for line, value in same[column].items())}. "
            f"Images like this: {clashes['id'].nunique():,}. Keep one row for each."
        )
    return rows


def _without_absent_classes(card: Card, present: set[str], findings: list[Finding]) -> Card:
    absent = [code for code in card.codes if code not in present]
    if not absent:
        return card
    message = f"These data hold no image of {listing(absent)}: only the other {len(present)} classes are used."
    findings.append(Finding(kind="absent_classes", level="warning", message=message))
    questions = [
        question.model_copy(update={"positive": positive})
        for question in card.questions
        if 0 < len(positive := tuple(code for code in question.positive if code in present)) < len(present)
    ]
    graded = zip_longest(card.classes, card.grades or ())  # the gaps stay gaps
    classes = tuple(disease.model_copy(update={"grade": grade}) for disease, grade in graded if disease.code in present)
    return card.model_copy(update={"classes": classes, "questions": tuple(questions)})


def _filled_groups(rows: pd.DataFrame, noun: str, findings: list[Finding]) -> pd.Series:
    """An image with no group is a group of its own, under a name that no real group has."""
    alone = rows["group"] == ""
    if alone.any() and not alone.all() and alone.equals(rows["given_split"] == "test"):
        message = (
            f"The given test set names no {noun}s, so each of its images counts as one. The intervals may be too "
            f"narrow, and only identical images can show that it shares a {noun} with training."
        )
        findings.append(Finding(kind="test_groups_missing", level="warning", message=message))
    elif alone.any() and not alone.all():
        findings.append(
            Finding(
                kind="some_groups_missing",
                level="warning",
                message=f"{alone.sum():,} of {len(rows):,} images name no {noun}, so each counts as a {noun} of its "
                f"own. If some share a {noun}, the split may leak and the intervals may be too narrow.",
                advice=f"Give every image its {noun}, where that is known.",
                examples=tuple(rows["id"][alone]),
            )
        )
    taken = {spelling_key(group) for group in rows["group"][~alone]}
    own = rows["id"].map(lambda name: f"image {name}" if taken and spelling_key(name) in taken else name)
    return rows["group"].where(~alone, own)
