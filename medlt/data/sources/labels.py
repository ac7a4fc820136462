"""From the labels that people write to class codes: the one place that reads a label cell."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd

from medlt.data.sources.draft import Draft
from medlt.data.sources.tables import name_key, whole_number
from medlt.errors import MedltError, listing, nearest
from medlt.recipe.card import Card, Disease
from medlt.recipe.data_settings import DataSettings
from medlt.tasks.multi_label import SEPARATOR, UNKNOWN

MAX_CLASSES = 1_000
NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?")
UNKNOWN_WORDS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "?", "-", "–", "—"}
NO_LABEL = re.compile(  # for a `spelling_key`
    r"[\W_]?(unk(nown)?(.?(label|class|diagnosis))?|missing(.?label)?|pending|tb[ad]|to.?(do|label)|nan|null|n\W?a"
    r"|no.?(label|class|tag|data)s?|not.?(known|available|given|recorded|stated)|(un|not.?)(labell?ed|specified|graded"
    r"|determined|classified|assigned|tagged|sorted|annotated|categori[sz]ed|defined)(.?images)?)[.>)\]_]?|[?._-]*"
)
_NO_FINDING = re.compile(
    r"no(acute|significant|other)?(finding|abnormalit(y|ies)|disease|patholog(y|ies))s?(detected|found|seen)?"
    r"|none|nil|normal|healthy|negative|clear|unremarkable|nad|wnl|withinnormallimits"
)
_PLAIN_MARKS = str.maketrans("‐‑‒–—−‘’", "------''")


def spelling_key(text: str) -> str:
    """Equal for texts that differ only in case, width or spacing, or as `1.0` and `01` do from `1`.

    `HER2+` is not `HER2-`.
    """
    text = text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS)
    key = " ".join(whole_number(text).casefold().split())
    return (key.lstrip("0") or "0") if key.isdecimal() else key


def means_no_label(text: str) -> bool:
    """True for empty text, `?`, `unknown`, `no_label` and the like."""
    return bool(NO_LABEL.fullmatch(spelling_key(text)))


def means_no_finding(text: str) -> bool:
    return bool(_NO_FINDING.fullmatch(name_key(text)))


def card_spellings(card: Card | None) -> dict[str, str]:
    """The code for the `spelling_key` of each class's name, aliases and code."""
    if card is None:
        return {}
    codes = {spelling_key(disease.name): disease.code for disease in card.classes}
    codes |= {spelling_key(alias): disease.code for disease in card.classes for alias in disease.aliases}
    return codes | {spelling_key(code): code for code in card.codes}


def natural_order(text: str) -> list[tuple[int, str]]:
    """A sort key that puts `2` before `10`."""
    return [(len(part), part) if part.isdigit() else (0, part) for part in re.split(r"(\d+)", text.casefold())]


def one_spelling(texts: pd.Series, key: Callable[[str], str] = spelling_key) -> pd.Series:
    """Each text in the commonest of its spellings."""
    counts = Counter(texts)
    chosen: dict[str, str] = {}
    spelled = {
        text: chosen.setdefault(key(text), " ".join(whole_number(text).split()))
        for text in sorted(counts, key=lambda text: (-counts[text], text))
    }
    return texts.map(spelled)


def leave_out_unlabelled(draft: Draft, card: Card | None, settings: DataSettings) -> None:
    """A word for a missing label is a class only if the card lists it. In multi-label rows, None is no label."""
    labels, advice = draft.rows["label"], ""
    if draft.task == "multi-label":
        missing = labels.isna()
        if settings.unmentioned != "negative":
            advice = "If an empty cell means that there is no finding, add --set data.unmentioned=negative"
    else:
        texts = set(labels)
        kept = {*card_spellings(card), *map(spelling_key, settings.skip_labels)}
        kept |= {"-"} if "+" in texts else set()
        kept |= set() if draft.reading.tables else {"na"}  # programs write NA into tables, but not as a folder's name
        words = sorted(text for text in texts if means_no_label(text) and spelling_key(text) not in kept)
        missing = labels.isin(words)
        if words := list(filter(None, words)):
            advice = f"{listing(map(repr, words))} counts as no label. If it is a class, list it in a data card."
    if missing.all():
        raise MedltError(f"{draft.origin}: expected labels, found none on any image. {advice}")
    draft.leave_out(missing, "missing_labels", "images have no label", advice)


def skip_labels(draft: Draft, card: Card | None, names: tuple[str, ...]) -> None:
    """Leave out the images with these labels, or only these findings, in any spelling that a card gives them."""
    labels, codes = _single(draft.rows["label"], draft.task), card_spellings(card)

    def meaning(text: str) -> str:
        return codes.get(key := spelling_key(text), key)

    meanings, unwanted = {text: meaning(text) for text in set(labels)}, set(map(meaning, names))
    for name in names:
        if meaning(name) not in meanings.values() and not card:
            raise MedltError(f"data.skip_labels names '{name}', which no image has. {nearest(name, meanings)}")
    kept = {text: text for text, code in meanings.items() if code not in unwanted}
    if not kept:
        raise MedltError(f"{draft.origin}: data.skip_labels leaves no image with a label.")
    if draft.task == "single-label":
        draft.leave_out(
            ~labels.isin(kept), "skipped_labels", f"images have a label to skip ({listing(names)})", is_asked=True
        )
    elif len(kept) < len(meanings):
        draft.rows["label"] = _recoded(draft.rows["label"], kept, list(kept))
        draft.note("skipped_labels", f"Not learned as findings, though their images are used: {listing(names)}.")


def card_from_labels(draft: Draft) -> Card:
    labels = _single(draft.rows["label"], draft.task)
    spelled = dict(zip(labels, one_spelling(labels), strict=True))
    codes = sorted(set(spelled.values()), key=lambda code: (natural_order(code), code))
    if len(codes) > MAX_CLASSES:
        raise MedltError(
            f"{draft.origin}: expected at most {MAX_CLASSES:,} classes, found {len(codes):,}, such as "
            f"{listing(codes, 3)}. Check which column or folders hold the labels."
        )
    if changed := sorted(f"'{text}' as '{code}'" for text, code in spelled.items() if text != code):
        message = f"Case, spacing and how a number is written make no difference to a label: {listing(changed)}."
        draft.note("label_spellings", message, "To keep such labels apart, list each as a class in a data card.")
    classes = tuple(Disease(code=code, name=code) for code in codes)
    return Card(name=draft.origin.stem or "dataset", task=draft.task, classes=classes)


def match_labels(cells: pd.Series, card: Card, where: Path) -> pd.Series:
    """The card's code for each label, which may be a code, an alias or a full name. Any other label is refused."""
    labels, codes = _single(cells, card.task), card_spellings(card)
    matches = {text: text if text in card.codes else codes.get(spelling_key(text), "") for text in set(labels)}
    unknown = labels[labels.map(matches) == ""]
    if len(unknown):
        first, others = unknown.iloc[0], sorted(set(unknown) - {unknown.iloc[0]})
        place = f", line {unknown.index[0]}" if where.is_file() else ""
        raise MedltError(
            f"{where}{place}: unknown label '{first}' on {(unknown == first).sum():,} of the images. "
            f"The classes of {card.name} are {listing(card.codes, 20)}. "
            + (hint + " " if (hint := nearest(first, card.codes)).startswith("Did") else "")
            + (f"Also unknown: {listing(map(repr, others))}." if others else "")
        )
    return cells.map(matches) if card.task == "single-label" else _recoded(cells, matches, card.codes)


def _single(cells: pd.Series, task: str) -> pd.Series:
    """The labels, with multi-label cells split into one row for each finding."""
    if task == "single-label":
        return cells
    return cells[cells != ""].astype(object).str.split(SEPARATOR).explode().astype(object).str.removesuffix(UNKNOWN)


def _recoded(cells: pd.Series, codes: Mapping[str, str], order: list[str]) -> pd.Series:
    """Multi-label cells with these findings only, in this order. One that is named twice is present if either is."""
    place = {code: number for number, code in enumerate(order)}

    def recoded(cell: str) -> str:
        found = {}
        for text in sorted(cell.split(SEPARATOR), key=lambda text: not text.endswith(UNKNOWN)):
            if code := codes.get(name := text.removesuffix(UNKNOWN)):
                found[place[code]] = code + text.removeprefix(name)
        return SEPARATOR.join(found[number] for number in sorted(found))

    return cells.map({cell: recoded(cell) for cell in set(cells)}).astype(object)
