"""The columns that are stored beside the labels. They reach reports, so what singles people out stays behind."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from medlt.data.sources.columns import named_column, usual_names
from medlt.data.sources.draft import CORE_COLUMNS, Draft
from medlt.data.sources.labels import NUMBER, UNKNOWN_WORDS, one_spelling, spelling_key
from medlt.data.sources.tables import name_key, whole_number
from medlt.metrics.banding import words_in
from medlt.metrics.identifying import named_like_an_id, singles_out
from medlt.recipe.card import Card, PlainName
from medlt.recipe.data_settings import DataSettings
from medlt.run.provenance import SPLIT_COLUMNS
from medlt.tasks.base import PROBABILITY_PREFIX

_RESERVED = {*CORE_COLUMNS, *SPLIT_COLUMNS, "attribute", "attribute_band", "predicted", "method_predicted", "digest"}
# Short numbers can pass for measurements, and a few people for a few sites, so these names count as well as the values.
_IDENTIFIERS = usual_names("image") | usual_names("group") | {"name", "patientname", "dob", "dateofbirth"}
_PERSONAL = {"surname", "forename", "ssn", "mrn", "email", "phone"}
_PEOPLE = {"pt", "pat", "patient", "subject", "person", "first", "last", "full", "given", "family"}
_SCIENTIFIC = re.compile(r"-?\d(?:[.,]\d+)?[eE][+-]\d\d")
_VIEW = re.compile(r"view|projection|position|appa|paap")
_NIH_HEADINGS = {"imageindex", "findinglabels"}  # ChestX-ray14's table, given without its card
_UNNAMED = re.compile(r"column \d+|Unnamed: \d+")


def metadata_name(column: str) -> str:
    """A column's name in the manifest: lower case with underscores, and clear of the names that runs use."""
    name = re.sub(r"\W+", "_", column.lower()).strip("_") or "unnamed"
    return f"meta_{name}" if name in _RESERVED or name.startswith(PROBABILITY_PREFIX) else name


def named_metadata(card: Card | None, settings: DataSettings) -> tuple[str, ...] | None:
    if settings.metadata_columns is None and card and "metadata" in card.model_fields_set:
        return card.metadata
    return settings.metadata_columns


def add_metadata(
    draft: Draft, table: pd.DataFrame, used: Iterable[str], named: tuple[str, ...] | None, path: Path
) -> None:
    """Copy the named columns of `table`, which is aligned with the rows, or else all that play no other part."""
    draft.named_metadata = named is not None
    draft.other_columns = table.set_axis(ids := pd.Index(draft.rows["id"]))[~ids.duplicated()]
    if named is None:
        columns = [column for column in table.drop(columns=list(used)) if not _UNNAMED.fullmatch(column)]
    else:
        columns = [named_column(name, list(table), "the list of metadata", path) for name in named]
    for column in dict.fromkeys(columns):
        name = metadata_name(column)
        while name in draft.rows:
            name += "_2"
        draft.rows[name] = table[column]
        draft.reading.kept[name] = column


def settle_metadata(draft: Draft, has_groups: bool) -> dict[str, pd.Series]:
    """Tidy each column and drop those that must not be stored. Those are returned, by their headings."""
    rows, headings, kept, left_out = draft.rows, draft.reading.kept, {}, {}
    for name in [column for column in rows if column not in CORE_COLUMNS]:
        rows[name] = values = _tidy_values(rows[name])
        heading = headings.get(name, name)
        if not values.any():
            continue
        if draft.named_metadata or not _identifies(heading, values, rows, has_groups):
            kept[name] = heading
        else:
            left_out[heading] = values
    draft.rows = rows[[*CORE_COLUMNS, *kept]]
    draft.reading.kept, draft.reading.left_out = kept, list(left_out)
    return left_out


def described(card: Card, draft: Draft, is_given: bool) -> Card:
    """The card with the stored metadata, under plain names. A card may name columns and values in any spelling."""
    rows, kept = draft.rows, draft.reading.kept
    written = {name_key(column): plain for column, plain in card.plain_names.items()}
    plain_names = {}
    for name, heading in kept.items():
        plain = written.get(name_key(name)) or written.get(name_key(heading))
        if plain:
            values = {spelling_key(text): words for text, words in plain.values.items()}
            values = {text: values[key] for text in rows[name].unique() if (key := spelling_key(text)) in values}
            plain_names[name] = PlainName(name=plain.name, values=values)
    found: dict[str, object] = {"group_noun": draft.group_noun, "metadata": tuple(kept), "plain_names": plain_names}
    views = [column for column in draft.other_columns if _VIEW.search(name_key(column))]
    if not is_given and draft.other_columns[views].isin(["AP", "PA"]).any(axis=None):
        found |= {"modality": "radiography", "recipe": {"augment": {"flip": "none"}}}
        found["mined_labels"] = set(map(name_key, draft.reading.columns.values())) >= _NIH_HEADINGS
    return card.model_copy(update=found)


def _identifies(heading: str, values: pd.Series, rows: pd.DataFrame, has_groups: bool) -> bool:
    words = set(words_in(heading))
    if name_key(heading) in _IDENTIFIERS or words & _PERSONAL or ("name" in words and words & _PEOPLE):
        return True
    if named_like_an_id(heading):  # so its numbers are no measurements
        values = values.mask(values != "", "#" + values)
    are_letters = all(len(text) <= 1 and text.isascii() for text in values.unique())  # such as F and M
    return not are_letters and singles_out(values, rows["group"] if has_groups else None, rows["label"])


def _tidy_values(values: pd.Series) -> pd.Series:
    """One spelling for each value. Among numbers, `NA` is unknown and a decimal comma is a point."""
    known = [text for text in set(values) if text.lower() not in UNKNOWN_WORDS]
    if known and all(_SCIENTIFIC.fullmatch(text) for text in known):
        return values.map({text: f"{float(text.replace(',', '.')):.15g}" for text in known}).fillna("").astype(object)
    if not known or not all(NUMBER.fullmatch(text) for text in known):
        return one_spelling(values)
    thousands = all(re.search(r",\d{3}$", text) for text in known if "," in text)  # or decimals: leave as written
    numbers = {text: whole_number(text if thousands else text.replace(",", ".")) for text in known}
    return values.map(lambda text: numbers.get(text, ""))
