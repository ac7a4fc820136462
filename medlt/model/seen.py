"""The one check of cases against all that a model's line has seen. `Contents.read_seen` gives the record."""

from collections.abc import Iterator

import pandas as pd

from medlt.data.checks.duplicates import near_duplicates_of
from medlt.data.preparation import Prepared
from medlt.data.sources.groups import group_key
from medlt.data.sources.walking import without_suffix
from medlt.run.contents import DIGEST_LENGTH
from medlt.run.notices import Notice

LEFT_OUT = "seen by the model before"
_BY_PIXELS, _BY_NAME, _BY_GROUP = "the same picture", "the same file name", "the same patient or lesion"
_SEPARATE_IDS = "If the two datasets merely use the same ids, add --set data.separate_ids=true."


def identities(prepared: Prepared) -> pd.DataFrame:
    """`id, group, digest, signature` of each image. `group` is empty where the data has none."""
    columns = {"id": prepared.manifest.rows["id"], "group": prepared.own_groups if prepared.manifest.has_groups else ""}
    return pd.DataFrame(columns | {"digest": prepared.digests, "signature": prepared.perceptual_hashes}, dtype=object)


def why_seen(images: pd.DataFrame, seen: pd.DataFrame, separate_ids: bool) -> pd.Series:
    """For each of `identities`, how it matches the record, or an empty text. A match takes its whole group along."""
    reasons = pd.Series("", images.index, object)
    if not separate_ids:
        groups, names = (set(seen[column]) - {""} for column in ("group", "id"))
        reasons[images["group"].map(group_key).isin(set(map(group_key, groups)))] = _BY_GROUP
        reasons[_have_same_name(images["id"], names)] = _BY_NAME
    digests, known = (_each(table["digest"]).str[:DIGEST_LENGTH] for table in (images, seen))
    reasons[digests.index[digests.isin(known)]] = _BY_PIXELS
    signatures, known = (_each(table["signature"]) for table in (images, seen))
    reasons[signatures.index[near_duplicates_of(signatures.tolist(), known.tolist())]] = _BY_PIXELS
    companions = images["group"].isin(set(images["group"][reasons != ""]) - {""})
    return reasons.mask(companions & (reasons == ""), _BY_GROUP)


def describe_seen(reasons: pd.Series, noun: str = "images") -> str:
    """A sentence that counts them, and says what to do where only ids matched."""
    counts = reasons[reasons != ""].value_counts()
    causes = ", ".join(f"{count:,} with {reason}" for reason, count in counts.items())
    advice = "" if set(counts.index) == {_BY_PIXELS} else f" {_SEPARATE_IDS}"
    return (
        f"{counts.sum():,} of the {len(reasons):,} {noun} are left out, as the model was trained, validated or "
        f"calibrated on them ({causes}).{advice}"
    )


def seen_notices(ids: pd.Series, reasons: pd.Series, seen: pd.DataFrame, noun: str = "images") -> Iterator[Notice]:
    if (reasons != "").any():
        yield Notice(
            kind="seen",
            level="note" if set(reasons) <= {"", _BY_PIXELS} else "warning",  # ids can match by chance
            message=describe_seen(reasons, noun),
            examples=tuple(ids[reasons != ""]),
        )
    if (seen["id"] == "").any():
        yield Notice(
            kind="seen_unchecked",
            level="warning",
            message="The model descends from one whose patients are not listed, such as a shared model. Other images "
            "of those patients cannot be recognised here.",
        )


def _each(cells: pd.Series) -> pd.Series:
    """A case lists the digests or signatures of all its images."""
    return cells.map(str.split).explode().dropna().astype(object)


def _have_same_name(ids: pd.Series, seen_ids: set[str]) -> pd.Series:
    """A file name that several folders use, as CheXpert's `view1_frontal`, counts only together with its folder."""
    own, seen = (texts.map(without_suffix).str.casefold() for texts in (ids, pd.Series([*seen_ids], dtype=object)))
    names, seen_names = (paths.str.replace(".*/", "", regex=True) for paths in (own, seen.drop_duplicates()))
    return own.isin(seen) | names.isin(seen_names.drop_duplicates(keep=False))
