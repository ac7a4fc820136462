"""The columns that are stored beside the labels. They reach reports, so identifying ones are left out."""

import re

import pandas as pd

from medlt.data.sources.columns import (
    READER_WORDS,
    describes_the_case,
    named_column,
    names_a_label,
    usual_names,
)
from medlt.data.sources.draft import CORE_COLUMNS, Draft
from medlt.data.sources.labels import NUMBER, UNKNOWN_WORDS, means_no_label, one_spelling, spelling_key
from medlt.data.sources.tables import name_key, whole_number
from medlt.metrics.banding import words_in
from medlt.metrics.identifying import may_name_people, named_like_an_id, singles_out
from medlt.recipe.card import Card, PlainName
from medlt.recipe.data_settings import DataSettings
from medlt.run.provenance import SPLIT_COLUMNS
from medlt.tasks.base import PROBABILITY_PREFIX

_RESERVED = {*CORE_COLUMNS, *SPLIT_COLUMNS, "attribute", "attribute_band", "predicted", "method_predicted", "digest"}
# Short numbers can pass for measurements, and a few people for a few sites, so these names count as well as the values.
_IDENTIFIERS = usual_names("image") | usual_names("group") | {"name", "patientname", "dob", "dateofbirth"}
_PERSONAL = {"surname", "forename", "ssn", "mrn", "email", "phone", "initials"}
_PEOPLE = {"pt", "pat", "patient", "subject", "person", "first", "last", "full", "given", "family"}
_STAFF = READER_WORDS | {"operator", "surgeon", "technician", "nurse", "referrer", "contact", "by"}
_WORD = re.compile(r"[^\W\d_]{3}|[^\x00-\u052f\W]{2}")  # in scripts past Cyrillic, two characters make a name
_DICOM_AGE = re.compile(r"(\d{3})([DWMY])")
_PER_YEAR = {"D": 365.25, "W": 52.18, "M": 12, "Y": 1}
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


def add_metadata(draft: Draft, table: pd.DataFrame, named: tuple[str, ...] | None) -> None:
    """Copy the named columns of `table`, which is aligned with the rows, or else all that have no other role."""
    draft.named_metadata = named is not None
    by_image = table.set_axis(ids := pd.Index(draft.rows["id"]))
    draft.other_columns = by_image[~ids.duplicated()]
    if named is None:
        used = [*draft.reading.columns.values(), *filter(_UNNAMED.fullmatch, table)]
        if draft.repeats_images:  # a box's corner or a reader's name is not about the image
            used += [name for name, varies in (by_image.groupby(level=0).nunique() > 1).any().items() if varies]
        columns = [column for column in table if column not in used]
    else:
        columns = [named_column(name, list(table), "the list of metadata", draft.origin) for name in named]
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
        heading = headings.get(name, name)
        rows[name] = values = _tidy_values(rows[name], heading)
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
    if _could_be_names(heading, values):
        return True
    if named_like_an_id(heading):  # so its numbers are no measurements
        values = values.mask(values != "", "#" + values)
    are_letters = all(len(text) <= 1 and text.isascii() for text in values.unique())  # such as F and M
    return not are_letters and singles_out(values, rows["group"] if has_groups else None, rows["label"])


def _could_be_names(heading: str, values: pd.Series) -> bool:
    """No rule tells `Dupont` from `Dijon`, so such words are kept only under the heading of a usual category."""
    texts = pd.Series([text for text in set(values) if _WORD.search(text) and not means_no_label(text)], dtype=object)
    if texts.empty or describes_the_case(heading):
        return False
    if _STAFF & set(words_in(heading)):
        return True
    return not names_a_label(heading) and may_name_people(heading, texts.str.title(), has_patient_ids=False)


def in_years(text: str) -> str:
    """`60` for DICOM's `060Y`, and `1.5` for `018M`. Other text is unchanged."""
    found = _DICOM_AGE.fullmatch(text)
    return f"{round(int(found[1]) / _PER_YEAR[found[2]], 2):g}" if found else text


def _tidy_values(values: pd.Series, heading: str) -> pd.Series:
    """One spelling for each value. Among numbers, `NA` is unknown and a decimal comma is a point."""
    values = values.map(in_years) if "age" in words_in(heading) else values
    known = [text for text in set(values) if text.lower() not in UNKNOWN_WORDS]
    if known and all(_SCIENTIFIC.fullmatch(text) for text in known):
        return values.map({text: f"{float(text.replace(',', '.')):.15g}" for text in known}).fillna("").astype(object)
    if not known or not all(NUMBER.fullmatch(text) for text in known):
        return one_spelling(values)
    thousands = all(re.search(r",\d{3}$", text) for text in known if "," in text)  # or decimals: leave as written
    numbers = {text: whole_number(text if thousands else text.replace(",", ".")) for text in known}
    return values.map(lambda text: numbers.get(text, ""))
