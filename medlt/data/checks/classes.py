"""The long tail: classes too rare to test, pooling or dropping them, and rare labels that look like slips."""

import re
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from medlt.data.manifest import Manifest, recoded
from medlt.errors import MedltError, listing
from medlt.recipe.card import Card, Disease
from medlt.recipe.data_settings import DataSettings, as_flag
from medlt.run.notices import FlowStep, Notice
from medlt.run.provenance import NO_ANSWER, READER
from medlt.tasks.registry import task_for

POOLED = "POOLED"
_TIMES_RARER = 5  # than the label that it nearly spells, unless it has only an image or two
_SHORTEST_WORD = 4  # in a shorter one, such as `II` or `BCC`, one letter makes another class


def settle_rare_classes(manifest: Manifest, data: DataSettings) -> Manifest:
    """Apply `data.rare_classes`. Given validation and test images do not count. The rows that stay keep their index."""
    if data.rare_classes == "train":
        return manifest
    rows, card = manifest.rows, manifest.card
    groups = manifest.class_counts(rows[~rows["given_split"].isin(["val", "test"])])["groups"]
    rare = groups.index[groups < data.rare_below].tolist()
    if not rare:
        return manifest
    limit = f"under {data.rare_below} {unit_of(manifest)}s"
    if len(rare) == len(groups):
        raise MedltError(f"Every class has {limit}, so data.rare_classes={data.rare_classes} leaves none.")
    images = manifest.task.class_rows(rows).query("label in @rare")["id"].nunique()
    codes = {code: code for code in card.codes if code not in rare}
    if data.rare_classes == "pool":
        card, codes = _pooled(card, rare), codes | dict.fromkeys(rare, POOLED)
        outcome = f"are pooled as the class {POOLED}"
    else:
        card, outcome = card.keeping(codes), "no longer count as cases of them"
    labelled = [column for column in ("label", READER) if column in rows]
    rows = rows.assign(**{name: recoded(rows[name], manifest.task, task_for(card), codes) for name in labelled})
    flow, corrections = manifest.flow, manifest.corrections
    if corrections:
        labels = recoded(pd.Series(corrections.labels, dtype=object), manifest.task, task_for(card), codes)
        corrections = replace(corrections, labels=labels.to_dict())
    if (lost := rows["label"] == NO_ANSWER).any() and NO_ANSWER not in card.codes:
        rows, outcome = rows[~lost], "are left out, so the model will call such cases something else"
        flow = [*flow, FlowStep(step="Without the rare classes", images=len(rows), left_out="too rare a class")]
    message = f"{len(rare):,} of the {len(groups):,} classes have {limit}. Their {images:,} images {outcome}"
    notice = Notice(kind="rare_classes", level="warning", message=f"{message}: {listing(rare, 5)}.", examples=(*rare,))
    notices = [*manifest.notices, notice]
    return replace(manifest, rows=rows, card=card, notices=notices, flow=flow, corrections=corrections)


def _pooled(card: Card, rare: list[str]) -> Card:
    """The rare codes become aliases, so that other data with those labels can be scored."""
    if card.ordinal:
        raise MedltError("Grades cannot be pooled, as the pool has no place on the scale. Leave out data.rare_classes.")
    common = [disease for disease in card.classes if disease.code not in (*rare, POOLED)]
    members = [disease for disease in card.classes if disease not in common]
    aliases = dict.fromkeys(text for disease in members for text in (disease.code, *disease.aliases))
    pool = Disease(code=POOLED, name=f"{len(rare):,} rare classes, pooled", aliases=tuple(aliases))

    def renamed(code: str) -> str:
        return POOLED if code in rare else code

    questions = [  # a question that the pool answers both ways can no longer be asked
        question.model_copy(update={"positive": tuple(dict.fromkeys(map(renamed, question.positive)))})
        for question in card.questions
        if len({code in question.positive for code in rare}) == 1
    ]
    return card.model_copy(update={"classes": (*common, pool), "questions": tuple(questions)})


def split_gaps(manifest: Manifest, split: pd.DataFrame) -> Iterator[Notice]:
    """The classes that a split leaves without validation or test images."""
    val, test = (manifest.class_counts(split[split["split"] == part])["images"] == 0 for part in ("val", "test"))
    if only_trained := val.index[val & test].tolist():
        pool = "" if manifest.card.ordinal else " or pool them with --set data.rare_classes=pool"
        yield Notice(
            kind="training_only_classes",
            level="warning",
            message=f"{len(only_trained):,} of the {len(val):,} classes cannot be validated or tested, as they have "
            f"too few {unit_of(manifest)}s: {listing(only_trained, 5)}. All their images go to training, and nothing "
            "is known about how well they are found.",
            advice=f"Add cases, or leave the rarest out with --set data.rare_classes=drop{pool}",
            examples=tuple(only_trained),
        )
    if untested := val.index[test & ~val].tolist():
        message = f"The test images include no {listing(untested)}, so nothing is known about how well that is found."
        yield Notice(kind="no_test_cases", level="warning", message=message)
    if uncalibrated := val.index[val & ~test].tolist():
        yield Notice(
            kind="no_validation_cases",
            level="warning",
            message=f"The validation images include no {listing(uncalibrated)}, so its probability is not calibrated.",
            advice="Move some cases from training to validation.",
        )


def unit_of(manifest: Manifest) -> str:
    return manifest.card.group_noun if manifest.has_groups else "image"


def likely_slips(counts: pd.Series) -> dict[str, str]:
    """For each rare text that nearly spells a commoner one, that commoner one. `counts` is by text."""
    images = counts.sort_values(ascending=False, kind="stable").to_dict()
    commonest: dict[tuple[str, ...], str] = {}
    slips = {}
    for text, own in images.items():
        meant = max((commonest.setdefault(form, text) for form in _forms(text)), key=images.__getitem__)
        if images[meant] > own and (own <= 2 or images[meant] >= _TIMES_RARER * own):
            slips[text] = meant
    return slips


def near_spellings(manifest: Manifest) -> Iterator[Notice]:
    counts = manifest.task.class_rows(manifest.rows)["label"].value_counts().sort_index()
    if slips := likely_slips(counts):
        pairs = [f"'{slip}' ({counts[slip]:,}) and '{meant}' ({counts[meant]:,})" for slip, meant in slips.items()]
        yield Notice(
            kind="near_spellings",
            level="warning",
            message=f"A rare label nearly spells a commoner one, yet is its own class: {listing(pairs, 5)}.",
            advice="If it is a slip, correct it, or make it an alias in a data card. "
            f"To leave its images out, add {as_flag('skip_labels', [*slips][:5])}",
            examples=tuple(pairs),
        )


def _forms(label: str) -> list[tuple[str, ...]]:
    """Labels share a form if they differ in punctuation, or by one letter of a long word. Numbers and signs count."""
    pieces = re.findall(r"[^\W\d_]+|\d+|[+<>≤≥]|-(?!\w)|(?<!\w)-", label.casefold())
    long = "".join(piece for piece in pieces if piece.isalpha() and len(piece) >= _SHORTEST_WORD)
    rest = [piece for piece in pieces if not piece.isalpha() or len(piece) < _SHORTEST_WORD]
    shortened = [(long[:place] + long[place + 1 :], *rest) for place in range(min(len(long), 100))]
    return [("".join(piece if piece.isalpha() else f" {piece} " for piece in pieces),), (long, *rest), *shortened]
