"""From the patient ids that people write to groups, and advice on finding them where there are none."""

import re

import pandas as pd

from medlt.data.sources.draft import Draft
from medlt.data.sources.labels import UNKNOWN_WORDS, one_spelling, spelling_key
from medlt.data.sources.tables import name_key, whole_number
from medlt.errors import MedltError, listing
from medlt.recipe.data_settings import as_flag

_NUMBERED = re.compile(r"(\D*)(\d{1,3}(?:[,' ]\d{3})+|\d+)")
_LIKELY_PATTERNS = (
    r"(?i)((?:patient|subject|person|case)[-_ ]?\d+)",
    r"(\d+)[^/]*$",  # the first number in the file's name
    r"([^/]+)[-_ ][^/]*$",  # the file's name without its last piece
)


def group_key(text: str) -> str:
    """Equal for the ways in which exports write one id: `0007` and `7`, or `P-07` and `p7`."""
    key = spelling_key(text)
    found = _NUMBERED.fullmatch(key)
    return f"{name_key(found[1])} {name_key(found[2]).lstrip('0')}" if found else key


def spell_groups(draft: Draft, pattern: str | None) -> None:
    """Give each group one spelling, and an unknown one none."""
    rows = draft.rows
    if pattern:
        rows["group"], draft.reading.group = _by_pattern(rows["id"], pattern), f"the pattern {pattern} in the names"
    written = rows["group"].map(lambda group: "" if group.lower() in UNKNOWN_WORDS else whole_number(group))
    rows["group"] = one_spelling(written, group_key)
    if merged := sorted({f"{old} = {new}" for old, new in zip(written, rows["group"], strict=True) if old != new}):
        message = f"Ids that differ only in leading zeros, case or punctuation count as one {draft.group_noun}"
        advice = "If they are different people, give them different ids."
        draft.note("group_spellings", f"{message}: {len(merged):,} found.", advice, tuple(merged))


def _by_pattern(ids: pd.Series, pattern: str) -> pd.Series:
    groups = groups_by_pattern(ids, pattern)
    if not groups.any():
        raise MedltError(f"data.group_pattern '{pattern}' matches no image id. The ids look like {listing(ids, 3)}.")
    return groups


def groups_by_pattern(ids: pd.Series, pattern: str) -> pd.Series:
    search = re.compile(pattern).search
    return ids.map(lambda name: (found[1 if found.re.groups else 0] or "") if (found := search(name)) else "")


def fill_groups(draft: Draft) -> None:
    """An image with no group is a group of its own, under a name that no real group has."""
    rows, noun = draft.rows, draft.group_noun
    alone = rows["group"] == ""
    if alone.any() and not alone.all() and alone.equals(rows["given_split"] == "test"):
        draft.warn(
            "test_groups_missing",
            f"The given test set names no {noun}s, so each of its images counts as one. The intervals may be too "
            f"narrow, and only identical images can show that it shares a {noun} with training.",
        )
    elif alone.any() and not alone.all():
        draft.warn(
            "some_groups_missing",
            f"{alone.sum():,} of {len(rows):,} images name no {noun}, so each counts as a {noun} of its own. "
            f"If some share a {noun}, the split may leak and the intervals may be too narrow.",
            f"Give every image its {noun}, where that is known.",
            tuple(rows["id"][alone]),
        )
    taken = {spelling_key(group) for group in rows["group"][~alone]}
    own = rows["id"].map(lambda name: f"image {name}" if taken and spelling_key(name) in taken else name)
    rows["group"] = rows["group"].where(~alone, own)


def suggest_groups(draft: Draft, left_out: dict[str, pd.Series]) -> None:
    """Record the ways in which these very data could name their patients."""
    reading, ids = draft.reading, draft.rows["id"]
    repeating = [name for name, values in left_out.items() if values[values != ""].duplicated().any()]
    if repeating and reading.columns:
        reading.group_advice.append(
            f"If the column '{repeating[0]}' names the patient, add {as_flag('group_column', repeating[0])} "
            "(the run's split.csv then holds its values)."
        )
    folders = ids.map(lambda name: name.rpartition("/")[0])
    for pattern in _LIKELY_PATTERNS:
        groups = groups_by_pattern(ids, pattern)
        # Folders often number their files afresh, so a number that recurs only across folders shows nothing.
        recurs = groups if pattern == _LIKELY_PATTERNS[0] else folders + "/" + groups
        if groups.all() and recurs.duplicated().any() and groups.nunique() > draft.rows["label"].nunique():
            reading.group_examples = [f"{name} would belong to {groups[row]}" for row, name in ids[:3].items()]
            reading.group_advice.append(
                f"If the images' names hold the patient, add {as_flag('group_pattern', pattern)} or a pattern like it."
            )
            return
    if not reading.group_advice:
        reading.group_examples = [f"an image's name: {ids.iloc[0]}"]
        reading.group_advice.append(
            "If a patient can have several images, give a table with the columns 'image' and 'patient' as "
            "data.second_table, or find the patient in the images' names with data.group_pattern."
        )
