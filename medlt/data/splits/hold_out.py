"""`--hold-out COLUMN=VALUE`: the test images are those of a site, or those from a day on."""

import re
from dataclasses import replace
from datetime import date

import pandas as pd

from medlt.data.manifest import Manifest
from medlt.data.sources.labels import NUMBER, UNKNOWN_WORDS, spelling_key
from medlt.data.sources.metadata import metadata_name
from medlt.data.sources.tables import name_key
from medlt.data.splits.dates import as_date, readings
from medlt.data.splits.leaks import without_leaks
from medlt.data.splits.stratified import refuse_given_split
from medlt.errors import MedltError, listing, nearest
from medlt.run.notices import FlowStep, Notice
from medlt.run.provenance import HeldOut


def with_held_out(manifest: Manifest, wish: str) -> Manifest:
    """The manifest with those images as its given test split, and without the other images of their groups."""
    refuse_given_split(manifest, "--hold-out")
    held, cells, held_out = held_out_rows(manifest, wish)
    if held.all():
        raise MedltError(f"--hold-out {wish} takes every image, and leaves none to train on.")
    parts = without_leaks(manifest.rows.assign(split=held.map({True: "test", False: "train"})))
    rows = manifest.rows.loc[parts.index].assign(given_split=parts["split"])
    card, flow = manifest.card, manifest.flow
    name, noun = card.plain_name(held_out.column), card.group_noun
    values = " or ".join(card.plain_value(held_out.column, value) for value in held_out.values)
    which = f"is {held_out.since} or later" if held_out.since else f"is {values}"
    message = f"The test images are the {held.sum():,} whose {name} {which}."
    if held_out.values and held_out.column not in manifest.metadata:  # its values may name people
        message = f"The test images are {held.sum():,} that were chosen by their {name}."
    notices = [Notice(kind="held_out", level="note", message=message)]
    if lost := len(manifest.rows) - len(rows):
        message = f"{lost:,} other images share a {noun} with a held-out image. They are left out, so that none leaks."
        notices.append(Notice(kind="held_out_groups", level="warning", message=message))
        flow = [*flow, FlowStep(step="After holding out", images=len(rows), left_out=f"share a held-out {noun}")]
    if unknown := int((cells[rows.index] == "").sum()):
        message = f"{unknown:,} images have no {name}. They are used for training, though they may belong to the test."
        notices.append(Notice(kind="held_out_unknown", level="warning", message=message, advice="Fill it in."))
    provenance = manifest.provenance.model_copy(update={"held_out": held_out})
    return replace(manifest, rows=rows, notices=[*manifest.notices, *notices], flow=flow, provenance=provenance)


def held_out_rows(manifest: Manifest, wish: str) -> tuple[pd.Series, pd.Series, HeldOut]:
    """Which rows are meant, the column's cells, and the wish as it was understood."""
    if not (found := re.fullmatch(r"\s*(.+?)\s*(>=|≥|==?)\s*(\S.*?)\s*", wish)):
        raise MedltError(f"--hold-out: expected COLUMN=VALUE, such as clinic=North or date=2024-01-01, found '{wish}'.")
    column, cells = _column(manifest, found[1])
    value, is_from = found[3].removeprefix(">="), "=" not in found[2][0] or found[3].startswith(">=")
    texts = set(cells) - {""}
    are_dates = [text for text in texts if as_date(text, True) or as_date(text, False)]
    is_code = all(re.fullmatch(r"\d{5}", text) for text in (*texts, value))  # as a site's may be
    if 2 * len(are_dates) > len(texts) and not is_code:
        held, since = _from_day(cells, value, column, texts - set(are_dates))
        return held, cells, HeldOut(column=column, since=since)
    if not is_from:
        values = _values(manifest, column, texts, value)
    elif all(map(NUMBER.fullmatch, (*texts, value))):
        values = {text for text in texts if float(text.replace(",", ".")) >= float(value.replace(",", "."))}
    else:
        raise MedltError(f"--hold-out {wish}: expected dates or numbers under '{column}'. For a site, write '='.")
    if not values:
        raise MedltError(f"--hold-out {wish}: no image has that much under '{column}'.")
    return cells.isin(values), cells, HeldOut(column=column, values=tuple(sorted(values)))


def _column(manifest: Manifest, name: str) -> tuple[str, pd.Series]:
    """Any column of the tables serves, also one that is not stored, as dates are not."""
    rows, others, key = manifest.rows, manifest.other_columns, name_key(name)
    for stored, heading in manifest.reading.kept.items():
        if key in map(name_key, (stored, heading, manifest.card.plain_name(stored))):
            return stored, _known(rows[stored])
    for heading in others:
        if key == name_key(heading):
            return metadata_name(heading), _known(rows["id"].map(others[heading]).astype(object).fillna(""))
    if not (names := list(dict.fromkeys([*manifest.metadata, *map(metadata_name, others)]))):
        raise MedltError(
            f"--hold-out names the column '{name}', but the data has no columns beside its images and labels. "
            "Give a table of the images and their sites as data.second_table."
        )
    raise MedltError(f"--hold-out names the column '{name}', which the data lacks. {nearest(name, names)}")


def _known(cells: pd.Series) -> pd.Series:
    return cells.mask(cells.str.lower().isin(UNKNOWN_WORDS | {"nat"}), "")


def _values(manifest: Manifest, column: str, texts: set[str], value: str) -> set[str]:
    """Every spelling of the sites named. `St. Mary` and `st mary` on two sides would be no test at all."""

    def key(text: str) -> str:
        return spelling_key(text) if NUMBER.fullmatch(text) else re.sub(r"[ .'_]|-(?=\w)", "", spelling_key(text))

    def spellings(name: str) -> set[str]:
        return {text for text in texts if key(name) in (key(text), key(manifest.card.plain_value(column, text)))}

    found: set[str] = set()
    for name in [value] if spellings(value) else [name.strip() for name in value.split(",")]:
        if not spellings(name):
            hint = nearest(name, sorted(texts)) if column in manifest.metadata else ""  # others may name people
            raise MedltError(f"--hold-out: no image has '{name}' under '{column}'. {hint}")
        found |= spellings(name)
    return found


def _from_day(cells: pd.Series, value: str, column: str, unreadable: set[str]) -> tuple[pd.Series, date]:
    texts = set(cells) - {""}
    if not (days := readings(texts)):
        found = listing(map(repr, sorted(unreadable)), 3) or "the day first in some cells and the month first in others"
        raise MedltError(f"--hold-out: expected dates under '{column}', found {found}. Write them as 2024-01-31.")
    start = f"{value}-01-01"[:10] if re.fullmatch(r"\d{4}(-\d\d)?", value) else value
    # A day that could be read either way follows the table, if the table itself is clear.
    starts = readings([start])
    pairs = [(each, each[start]) for each in readings([*texts, start])] or [
        (each, since[start]) for each in days for since in starts
    ]
    if not pairs:
        raise MedltError(f"--hold-out: '{column}' holds dates, so expected a day such as 2024-01-31, found '{value}'.")
    outcomes = {(frozenset(text for text in texts if each[text] >= since), since) for each, since in pairs}
    if len(outcomes) > 1:
        where = f"'{value}'" if len({since for _, since in outcomes}) > 1 else f"the dates under '{column}'"
        raise MedltError(f"--hold-out: in {where}, either the day or the month could come first. Write 2024-01-31.")
    later, since = outcomes.pop()
    if not later:
        raise MedltError(f"--hold-out: no image is dated {since} or later under '{column}'.")
    return cells.isin(later), since
