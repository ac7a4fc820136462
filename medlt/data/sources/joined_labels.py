"""Cells that join several labels, such as `Effusion|Mass`. As classes of their own they would falsify every figure."""

import re
from collections import Counter
from collections.abc import Iterable

from medlt.data.sources.draft import Draft
from medlt.data.sources.labels import spelling_key
from medlt.errors import MedltError, listing
from medlt.recipe.card import Card

_LIST_MARKS = re.compile(r"[|;\n]|['\"]\s*,\s*['\"]")  # these hardly occur within one disease's name
_OTHER_MARKS = re.compile(r"[,/&]|\+(?=\s*\w)|\band\b")  # these do: `carcinoma, invasive`, or Gleason's `3+4`


def settle_joined_labels(draft: Draft, card: Card | None, policy: str) -> None:
    """A card lists its classes, so it says for itself whether a joined label is one."""
    labels = draft.rows["label"]
    joined = labels.isin(joined_among(set(labels)) - set(card.codes if card else ()))
    if not joined.any() or (card and policy != "skip"):
        return
    if policy == "refuse" or (policy == "skip" and joined.all()):
        skip = "" if joined.all() else "To train on the images that have one label, add --set data.joined_labels=skip "
        raise MedltError(
            f"{draft.origin}, line {labels.index[joined][0]}: expected one label for each image, found several in "
            f"{joined.sum():,} of the {len(labels):,} rows, as in {listing(map(repr, labels[joined].unique()), 3)}. "
            f"medlt gives each image one class.\n{skip}\n"
            "To make each combination a class of its own, add --set data.joined_labels=classes"
        )
    if policy == "skip":
        draft.leave_out(joined, "joined_labels", "images have several labels")
    else:
        draft.warn(
            "joined_labels",
            f"{joined.sum():,} images have several labels, and each combination is a class of its own. "
            "A disease's figures count the images that have it beside another disease as negative.",
        )


def joined_among(labels: Iterable[str]) -> set[str]:
    """The labels whose pieces are labels too or, after a mark that only lists use, recur in other labels."""
    alone = {_bare(label) for label in labels}
    listed = {label: _pieces(_LIST_MARKS, label) for label in labels}
    uses = Counter(piece for pieces in {frozenset(pieces) for pieces in listed.values()} for piece in pieces)
    return {
        label
        for label, pieces in listed.items()
        if (len(pieces) > 1 and any(uses[piece] > 1 for piece in pieces))
        or len(_pieces(_OTHER_MARKS, label) & alone - {_bare(label)}) > 1
        or (len(words := set(_bare(label).split())) > 1 and words <= alone)
    }


def _pieces(marks: re.Pattern[str], label: str) -> set[str]:
    return set(filter(None, map(_bare, marks.split(label))))


def _bare(text: str) -> str:
    return spelling_key(text.strip(" []{}'\""))
