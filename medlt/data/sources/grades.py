"""Whether the classes are grades of one scale, and in which order."""

import re
from itertools import pairwise

from medlt.data.sources.labels import card_spellings, spelling_key
from medlt.errors import MedltError, listing
from medlt.metrics.banding import words_in
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings, as_flag
from medlt.run.notices import Notice

_GRADE_HEADING = re.compile(r".*(grades?|grading|stages?|staging|severity|rads)|level|score|klg?|gleason|isup")
_NO_GRADE = re.compile(r"-(1|9+)|9+|88|98")  # as tables code an image that could not be graded
_ROMAN = ["0", "i", "ii", "iii", "iv", "v", "vi"]
_SEVERITIES = (
    "no non not none normal healthy absent negative",
    "doubtful",
    "minimal",
    "mild low",
    "moderate intermediate medium",
    "severe high",
    "proliferative proliferate",
)


def with_grades(card: Card, heading: str, settings: DataSettings) -> tuple[Card, list[Notice]]:
    """Apply `data.ordinal` and `data.grades`. `heading` is the label column's, and empty if a card was given."""
    is_asked = settings.ordinal or bool(settings.grades)
    if settings.ordinal is False:
        return card.model_copy(update={"ordinal": False}), []
    if is_asked and card.task == "multi-label":
        raise MedltError(f"{card.name} has several findings in an image, so they are no grades. Leave out --ordinal.")
    is_guessed = not is_asked and settings.rare_classes != "pool" and _holds_grades(card, heading)
    if not (is_asked or is_guessed) or (card.ordinal and not settings.grades):
        return card, []
    if is_guessed and (odd := _codes_for_no_grade(card.codes)):
        message = f"The column '{heading}' looks like grades, but {listing(odd)} may mean that an image has no grade."
        advice = f"If so, add {as_flag('skip_labels', odd)}. If it is a grade, add --set data.ordinal=true"
        message += " The labels are taken as classes with no order."
        return card, [Notice(kind="grades", level="warning", message=message, advice=advice)]
    grades = _listed(card, settings.grades) if settings.grades else _from_names(card.codes)
    classes = [disease.model_copy(update={"grade": grades[disease.code]}) for disease in card.classes]
    card = card.model_copy(update={"ordinal": True, "classes": tuple(sorted(classes, key=lambda d: grades[d.code]))})
    message = f"The labels are taken as grades, from the mildest to the worst: {listing(card.codes, 20)}."
    advice = "If they have no order, add --set data.ordinal=false" if is_guessed else ""
    return card, [Notice(kind="grades", level="note", message=message, advice=advice)]


def _holds_grades(card: Card, heading: str) -> bool:
    are_whole = all(re.fullmatch(r"-?[0-9]{1,4}", code) for code in card.codes)
    is_named = any(map(_GRADE_HEADING.fullmatch, words_in(heading)))
    return card.task == "single-label" and len(card.codes) > 2 and are_whole and is_named


def _codes_for_no_grade(codes: list[str]) -> list[str]:
    """Such as -1 below a scale that starts at 0, or 9 after one that ends at 4."""
    usual = [int(code) for code in codes if not _NO_GRADE.fullmatch(code)] or [0]
    odd = [code for code in codes if _NO_GRADE.fullmatch(code)]
    return [code for code in odd if int(code) < 0 <= min(usual) or int(code) > max(usual) + 2]


def _listed(card: Card, names: tuple[str, ...]) -> dict[str, int]:
    """A listed grade that no image has leaves a gap in the scale."""
    spellings = card_spellings(card)
    codes = [spellings.get(spelling_key(name)) for name in names]
    if wrong := [code for code in card.codes if codes.count(code) != 1]:
        raise MedltError(f"Expected data.grades to name each class once, but it does not name {listing(wrong)} once.")
    return {code: codes.index(code) for code in card.codes}


def _from_names(codes: list[str]) -> dict[str, int]:
    """From the one number, Roman numeral or word of severity in each name. Gaps between whole numbers are kept."""
    for read in (_numbers, _numerals, _severities):
        found = {code: own[0] for code in codes if len(own := read(code)) == 1}
        values = sorted(set(found.values()))
        if len(values) == len(codes):
            counts_by_one = values[-1] < 10 or 1 in [b - a for a, b in pairwise(values)]  # unlike 10, 20 and 30
            keeps_gaps = counts_by_one and all(value % 1 == 0 for value in values) and read is not _severities
            return {code: int(value) if keeps_gaps else values.index(value) for code, value in found.items()}
    raise MedltError(
        f"The names of the grades do not give their order: {listing(codes, 20)}. "
        "List them from the mildest to the worst, in the form --set data.grades=FIRST,SECOND,THIRD"
    )


def _numbers(name: str) -> list[float]:
    return [float(text.replace(",", ".")) for text in re.findall(r"(?:^-)?[0-9]{1,9}(?:[.,][0-9]+)?", name)]


def _numerals(name: str) -> list[float]:
    return [_ROMAN.index(word) for word in re.split(r"[\W_]+", name.casefold()) if word in _ROMAN]


def _severities(name: str) -> list[float]:
    return [rank for rank, words in enumerate(_SEVERITIES) if set(words.split()) & set(words_in(name))]
