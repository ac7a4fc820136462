"""`--hold-out COLUMN=VALUE`: the test images are those of a site, or those from a day on."""

import re
import unicodedata
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from medlt.data.checks.classes import likely_slips
from medlt.data.manifest import Manifest
from medlt.data.sources.labels import NUMBER, UNKNOWN_WORDS, means_no_label, spelling_key
from medlt.data.sources.metadata import metadata_name
from medlt.data.sources.tables import name_key
from medlt.data.splits.dates import as_date, texts_from_day
from medlt.data.splits.leaks import leaving_out
from medlt.data.splits.stratified import refuse_given_split
from medlt.errors import MedltError, nearest
from medlt.run.notices import Notice
from medlt.run.provenance import HeldOut

_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"})
_SPELLED_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})


class HeldRows(NamedTuple):
    is_held: pd.Series
    is_unclear: pd.Series  # the cell is empty, or looks like a slip for a held-out site
    held_out: HeldOut


def with_held_out(manifest: Manifest, condition: str) -> Manifest:
    """The manifest with those images as its given test split, and without any that might belong with them."""
    refuse_given_split(manifest, "--hold-out")
    is_held, is_unclear, held_out = held_out_rows(manifest, condition)
    card, rows = manifest.card, manifest.rows.assign(given_split=is_held.map({True: "test", False: "train"}))
    name, noun = card.plain_name(held_out.column), card.group_noun
    if (is_held | is_unclear).all():
        unclear = f" with a known {name}" if is_unclear.any() else ""
        raise MedltError(f"--hold-out {condition} takes every image{unclear}, and leaves none to train on.")
    values = " or ".join(card.plain_value(held_out.column, value) for value in held_out.values)
    which = f"is {held_out.since} or later" if held_out.since else f"is {values}"
    message = f"The test images are the {is_held.sum():,} whose {name} {which}."
    if held_out.values and held_out.column not in manifest.metadata:  # its values may name people
        message = f"The test images are {is_held.sum():,} that were chosen by their {name}."
    notices = [*manifest.notices, Notice(kind="held_out", level="note", message=message)]
    provenance = manifest.provenance.model_copy(update={"held_out": held_out})
    manifest = replace(manifest, rows=rows, notices=notices, provenance=provenance)

    shares = rows["group"].isin(rows["group"][is_held]) & ~is_held
    message = f"{shares.sum():,} other images share a {noun} with a held-out image, and are left out."
    notice = Notice(kind="held_out_groups", level="warning", message=message)
    manifest = leaving_out(manifest, shares, "After holding out", f"share a held-out {noun}", notice)
    is_unclear = is_unclear[~shares]
    message = f"{is_unclear.sum():,} images are left out: their {name} is missing, or nearly spells a held-out one."
    notice = Notice(kind="held_out_unknown", level="warning", message=message, advice="To use them, fill it in.")
    return leaving_out(manifest, is_unclear, f"With a known {name}", "may belong with the test images", notice)


def held_out_rows(manifest: Manifest, condition: str) -> HeldRows:
    if not (found := re.fullmatch(r"\s*(.+?)\s*(>=|≥|==?)\s*(\S.*?)\s*", condition)):
        raise MedltError(
            f"--hold-out: expected COLUMN=VALUE, such as clinic=North or date=2024-01-01, found '{condition}'."
        )
    column, cells = _column(manifest, found[1])
    value, is_from = found[3].removeprefix(">="), "=" not in found[2][0] or found[3].startswith(">=")
    texts = {text for text in set(cells) if not _is_missing(text)}
    are_dates = {text for text in texts if as_date(text, True) or as_date(text, False)}
    is_code = all(re.fullmatch(r"\d{5}", text) for text in (*texts, *map(str.strip, value.split(","))))  # of sites
    if 2 * len(are_dates) > len(texts) and not is_code:
        values, since = texts_from_day(texts, value, column, unreadable=texts - are_dates)
        return HeldRows(cells.isin(values), ~cells.isin(texts), HeldOut(column=column, since=since))
    if not is_from:
        values = _values(manifest, column, texts, value)
    elif all(map(NUMBER.fullmatch, (*texts, value))):
        values = {text for text in texts if float(text.replace(",", ".")) >= float(value.replace(",", "."))}
    else:
        raise MedltError(f"--hold-out {condition}: expected dates or numbers under '{column}'. For a site, write '='.")
    if not values:
        raise MedltError(f"--hold-out {condition}: no image has that much under '{column}'.")
    is_held, plain = cells.isin(values), cells.map({text: _unaccented(text) for text in set(cells)})
    held = set(plain[is_held])
    # A slip keeps its first letter, so that West is not taken for East.
    slips = [
        slip for slip, meant in likely_slips(plain.value_counts()).items() if meant in held and slip[:1] == meant[:1]
    ]
    is_unclear = ~is_held & (~cells.isin(texts) | plain.isin(slips))
    return HeldRows(is_held, is_unclear, HeldOut(column=column, values=tuple(sorted(values))))


def _column(manifest: Manifest, name: str) -> tuple[str, pd.Series]:
    """The column's name and cells. It need not be stored as metadata: a column of dates never is."""
    rows, others, key = manifest.rows, manifest.other_columns, name_key(name)
    for stored, heading in manifest.reading.kept.items():
        if key in map(name_key, (stored, heading, manifest.card.plain_name(stored))):
            return stored, rows[stored]
    for heading in others:
        if key == name_key(heading):
            return metadata_name(heading), rows["id"].map(others[heading]).astype(object).fillna("")
    if not (names := list(dict.fromkeys([*manifest.metadata, *map(metadata_name, others)]))):
        raise MedltError(
            f"--hold-out names the column '{name}', but the data has no columns beside its images and labels. "
            "Give a table of the images and their sites as data.second_table."
        )
    raise MedltError(f"--hold-out names the column '{name}', which the data lacks. {nearest(name, names)}")


def _is_missing(text: str) -> bool:
    return spelling_key(text) in (*UNKNOWN_WORDS, "nat") or means_no_label(text)


def _values(manifest: Manifest, column: str, texts: set[str], value: str) -> set[str]:
    """Every spelling of the sites named. `St. Mary` and `st mary` on two sides would be no test at all."""
    keys = {text: _site_keys(text) | _site_keys(manifest.card.plain_value(column, text)) for text in texts}

    def spellings(name: str) -> set[str]:
        wanted = _site_keys(name)
        wanted = wanted.union(*(own for own in keys.values() if own & wanted))  # Zurich reaches Zuerich through Zürich
        return {text for text, own in keys.items() if own & wanted}

    found: set[str] = set()
    for name in [value] if "," in "".join(spellings(value)) else map(str.strip, value.split(",")):
        if not spellings(name):
            hint = nearest(name, sorted(texts)) if column in manifest.metadata else ""  # others may name people
            raise MedltError(f"--hold-out: no image has '{name}' under '{column}'. {hint}")
        found |= spellings(name)
    return found


def _site_keys(text: str) -> set[str]:
    """A name without punctuation, and with its accents dropped or spelled out. A number keeps its point and sign."""
    if NUMBER.fullmatch(text):
        return {spelling_key(text)}
    forms = _unaccented(text), _unaccented(spelling_key(text).translate(_SPELLED_OUT))
    return {re.sub(r"[ .,'_/()]|-(?=.)", "", form) for form in forms}


def _unaccented(text: str) -> str:
    letters = unicodedata.normalize("NFKD", spelling_key(text).translate(_PLAIN_LETTERS))
    return re.sub("[\u0300-\u036f]", "", letters)
