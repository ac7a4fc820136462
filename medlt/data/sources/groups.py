"""From the patient ids that people write to groups, and advice on finding them where there are none."""

import re

import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from medlt.data.sources.columns import group_noun, id_columns, named_column
from medlt.data.sources.draft import Draft
from medlt.data.sources.labels import UNKNOWN_WORDS, one_spelling, spelling_key
from medlt.data.sources.locating import refuse_rounded_ids
from medlt.data.sources.tables import name_key, whole_number
from medlt.errors import MedltError, listing
from medlt.recipe.data_settings import as_flag

_NUMBERED = re.compile(r"(\D*)(\d{1,3}(?:[,' ]\d{3})+|\d+)")
_FOLDER = "the image's folder"
_NAMED_PATIENT = r"(?i)((?:patient|subject|person|case)[-_ ]?\d+)"
_FIRST_NUMBER = r"(\d+)[^/]*$"  # in the file's name
_ALL_BUT_THE_LAST_PIECE = r"([^/]+)[-_ ][^/]*$"
_MOST_PARTS = 3  # `train_01` and `test_01` name no patients
_LEAST_SHARE_RECURRING = 0.1  # random numbers recur too, but seldom


def group_key(text: str) -> str:
    """Equal for the ways in which exports write one id: `0007` and `7`, or `P-07` and `p7`."""
    key = spelling_key(text)
    found = _NUMBERED.fullmatch(key)
    return f"{name_key(found[1])} {name_key(found[2]).lstrip('0')}" if found else key


def add_groups(draft: Draft, table: pd.DataFrame, named: str | None) -> None:
    """Join the images that share a value in any id column of `table`, which is aligned with the rows.

    A column that the user names stands alone, unless it has gaps.
    """
    ids = {name: known for name in id_columns(table) if (known := _known(table[name])).any()}
    ids = {name: cells for name, cells in ids.items() if not _is_category(name, cells)} or ids
    if named and named.lower() == "none":
        named, ids = None, {}
    elif named:
        first = named_column(named, list(table), "data.group_column", draft.origin)
        ids = {first: _known(table[first])} | ({} if _known(table[first]).all() else ids)
    if "_folder" in draft.rows:  # the table's rows named folders of images
        ids[_FOLDER] = draft.rows.pop("_folder")
    if not ids:
        return
    first, *others = ids
    groups, used = ids[first], [first]
    refuse_rounded_ids(groups, draft.origin)
    for name in others:
        if not (joined := _joined(groups, ids[name], name)).equals(groups):
            groups, used = joined, [*used, name]
    draft.rows["group"], draft.group_noun = groups, group_noun(first) if len(used) == 1 else "group"
    draft.reading.group = " and ".join(name if name == _FOLDER else f"the column '{name}'" for name in used)
    if named or (len(used) == 1 and first != _FOLDER):  # a card can name only one column
        draft.reading.columns["group"] = first


def _known(ids: pd.Series) -> pd.Series:
    return ids.map({text: "" if text.lower() in UNKNOWN_WORDS else text for text in set(ids)}).astype(object)


def _is_category(heading: str, ids: pd.Series) -> bool:
    """A `group` or `study_id` that a large share of the images have in common names an arm or a trial."""
    is_common = ids[ids != ""].value_counts().max() > max(10, len(ids) / 4)
    return is_common and name_key(heading) in ("group", "groupid", "studyid")


def _joined(groups: pd.Series, ids: pd.Series, heading: str) -> pd.Series:
    """The groups, merged where they share an id. An image with no group goes by its id.

    Ids that recur in many groups, as a lesion's number within its patient does, change nothing.
    """
    key = {text: group_key(text) for text in {*groups, *ids}}
    holders: dict[str, set[str]] = {}
    for group, text in set(zip(groups, ids, strict=True)):
        if group and text:
            holders.setdefault(key[text], set()).add(key[group])
    if ids.map(lambda text: len(holders.get(key[text], ())) or None).astype(float).median() > 2:
        return groups
    names = {key[group]: group for group in sorted(set(groups))}
    sets = DisjointSet(names)
    for first, *others in holders.values():
        for other in others:
            sets.merge(first, other)

    def name(group: str, text: str) -> str:
        if not group and key[text] not in holders:
            return f"{heading} {text}" if text and key[text] in names else text
        root = min(sets.subset(key[group] if group else min(holders[key[text]])))
        return group if root == key[group] else names[root]

    return pd.Series(list(map(name, groups, ids)), groups.index, object)


def spell_groups(draft: Draft, pattern: str | None) -> None:
    """Apply `data.group_pattern`, spell each group one way, and empty the unknown ones."""
    rows = draft.rows
    if pattern:
        rows["group"] = groups_by_pattern(rows["id"], pattern)
        draft.reading.group = f"the pattern {pattern} in the names"
        if not rows["group"].any():
            examples = listing(rows["id"], 3)
            raise MedltError(f"data.group_pattern '{pattern}' matches no image id. The ids look like {examples}.")
    written = _known(rows["group"]).map(whole_number)
    rows["group"] = one_spelling(written, group_key)
    if merged := sorted({f"{old} = {new}" for old, new in zip(written, rows["group"], strict=True) if old != new}):
        message = f"Ids that differ only in leading zeros, case or punctuation count as one {draft.group_noun}"
        advice = "If they are different people, give them different ids."
        draft.note("group_spellings", f"{message}: {len(merged):,} found.", advice, tuple(merged))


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
    """For data without groups, record advice on a column or a pattern in the names that may give the patient."""
    reading, ids = draft.reading, draft.rows["id"]
    repeating = [name for name, values in left_out.items() if _MOST_PARTS < values.nunique() < (values != "").sum()]
    if repeating and reading.columns:
        reading.group_advice.append(
            f"If the column '{repeating[0]}' names the patient, add {as_flag('group_column', repeating[0])} "
            "(the run's split.csv then holds its values)."
        )
    shapes = {re.sub(r"\d+", "0", name.rpartition("/")[2]) for name in ids}
    are_random = 2 * len(shapes) > len(ids)  # as hashes are, whose digits mean nothing
    for pattern in (_NAMED_PATIENT, *([] if are_random else [_FIRST_NUMBER]), _ALL_BUT_THE_LAST_PIECE):
        groups = groups_by_pattern(ids, pattern)
        # Each class or part may number its files afresh, so a number must recur after the same start of a name.
        starts = groups if pattern == _NAMED_PATIENT else ids.str.replace(pattern, r"\1", regex=True)
        recurs = starts.duplicated().mean() >= _LEAST_SHARE_RECURRING
        if groups.all() and recurs and groups.nunique() > max(draft.rows["label"].nunique(), _MOST_PARTS):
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
