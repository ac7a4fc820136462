"""Images that are not independent form one group, and identical images with different labels follow a policy."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from medlt.data.manifest import DatasetReading, Manifest
from medlt.metrics.linking import linked_sets
from medlt.recipe.data_settings import DataSettings
from medlt.run.notices import FlowStep, Notice

PLACEHOLDER = re.compile(r"anon(ymous|ymi[sz]ed)?|de-?identified|unknown|none|n/?a|removed|", re.IGNORECASE)
_CONFLICT_OUTCOMES = {
    "keep": "They keep their labels, and medlt never splits copies apart.",
    "drop": "They are left out, which can flatter the score.",
    "majority": "Each set takes its most common label, and a set with a tie is left out.",
    "refuse": "The setting data.conflicts is 'refuse'.",
}
_UNIFORM_GROUPS = 0.95
_BEFORE_CORRECTIONS = " This comes before the corrections, which then apply to the images that are kept."


def merge_groups(manifest: Manifest, patients: pd.Series) -> Manifest:
    """Join groups that share a DICOM PatientID or an identical image. `patients` is aligned with the rows."""
    rows, card, reading, notices = manifest.rows, manifest.card, manifest.reading, []
    named = patients.mask(patients.str.fullmatch(PLACEHOLDER), "")
    if named.nunique() == 1 and rows["label"].nunique() > 1:  # one id for everybody is an anonymiser's
        named[:] = ""
    if ignored := int((named != patients).sum()):
        message = f"The DICOM PatientID of {ignored:,} images is a placeholder, so it does not group them."
        examples = tuple(patients[named != patients].unique())
        notices.append(Notice(kind="placeholder_patients", level="note", message=message, examples=examples))

    known = named != ""
    component = linked_sets([rows["group"].mask(rows["group"] == ""), named.where(known), rows["digest"]])
    names = rows["group"].mask(rows["group"] == "", rows["id"])
    # A patient's own id names the group where the table gave none, so that it can be recognised in other data.
    preferred = known & (names == rows["id"])
    names = names.mask(preferred, named)
    groups = joined_names(names, rows["id"], component)

    if known.any() and not manifest.has_groups:
        card = card.model_copy(update={"group_noun": "patient"}) if card.group_noun == "group" else card
        reading = replace(reading, group="the DICOM PatientID")
        message = f"The DICOM PatientID groups {known.sum():,} images into {named[known].nunique():,} patients."
        notices.append(Notice(kind="dicom_patients", level="note", message=message))
    shared = known & (rows["group"].groupby(named).transform("nunique") > 1)
    if manifest.has_groups and shared.any():
        message = f"The DICOM PatientID joins {rows['group'][shared].nunique():,} of the given {card.group_noun}s."
        advice = "If they are different patients, correct the PatientID in their files."
        examples = tuple(named[shared].unique())
        notices.append(Notice(kind="dicom_patients", level="note", message=message, advice=advice, examples=examples))
    if not (manifest.has_groups or known.all()):
        notices.append(_no_groups(card.group_noun, int((~known).sum()), len(rows), reading))
    return replace(
        manifest,
        card=card,
        reading=reading,
        rows=rows.assign(group=groups),
        has_groups=manifest.has_groups or bool(known.any()),
        notices=[*manifest.notices, *notices],
    )


def joined_names(names: pd.Series, ids: pd.Series, sets: np.ndarray) -> pd.Series:
    """One name for each set of rows: the first of its names, preferring a patient's to an image's own id."""
    ordered = pd.DataFrame({"is_id": names == ids, "name": names, "set": sets}).sort_values(["is_id", "name"])
    return ordered.groupby("set")["name"].transform("first").reindex(names.index)


def joined_by_pairs(groups: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Number the sets of rows that are linked through their groups, and through the (P, 2) pairs of positions."""
    members = pd.Series(np.concatenate([groups, groups[pairs.ravel()]]))
    links = pd.Series(np.concatenate([np.full(len(groups), np.nan), np.arange(pairs.size) // 2]))
    return linked_sets([members, links])[: len(groups)]


def is_labelled_by_group(cells: pd.Series, groups: np.ndarray) -> bool:
    """Whether nearly every group with several images has one label, as lesions do."""
    labels = cells.groupby(groups).agg(["size", "nunique"]).query("size > 1")["nunique"]
    return bool((labels == 1).mean() >= _UNIFORM_GROUPS)


def settle_duplicates(manifest: Manifest, data: DataSettings) -> Manifest:
    """Report identical images and apply `data.conflicts`. The rows that stay keep their index."""
    rows, notices, flow = manifest.rows, [], []
    copies = rows[rows["digest"].duplicated(keep=False)]
    conflicts = copies[copies.groupby("digest")["label"].transform("nunique") > 1]
    if len(copies):
        message = f"{_count(copies)} have identical pixels. Each set is treated as one group."
        advice = "Remove the copies if they were not meant to count twice."
        examples = tuple(copies.groupby("digest", sort=False)["id"].agg(" = ".join))
        notices.append(Notice(kind="duplicates", level="note", message=message, advice=advice, examples=examples))
    if len(conflicts):
        names = conflicts["id"] + " (" + conflicts["label"] + ")"
        notices.append(
            Notice(
                kind="conflicting_labels",
                level="error" if data.conflicts == "refuse" else "warning",
                message=f"{_count(conflicts)} are identical but carry different labels. "
                + _CONFLICT_OUTCOMES[data.conflicts]
                + (_BEFORE_CORRECTIONS if manifest.corrections else ""),
                advice="Correct the labels, or choose keep, drop, majority or refuse, as in --set data.conflicts=drop",
                examples=tuple(names.groupby(conflicts["digest"], sort=False).agg(" = ".join)),
            )
        )
    if len(conflicts) and data.conflicts in ("drop", "majority"):
        sets = conflicts.groupby("digest")["label"] if data.conflicts == "majority" else ()
        settled = rows["digest"].map({digest: manifest.task.majority(labels) for digest, labels in sets}).astype(object)
        rows = rows.assign(label=rows["label"].mask(rows.index.isin(conflicts.index), settled)).dropna(subset="label")
        step = f"After settling conflicting labels ({data.conflicts})"
        flow.append(FlowStep(step=step, images=len(rows), left_out="conflicting labels"))
    return replace(manifest, rows=rows, notices=[*manifest.notices, *notices], flow=[*manifest.flow, *flow])


def _count(copies: pd.DataFrame) -> str:
    sets = copies["digest"].nunique()
    return f"{len(copies):,} images in {sets:,} {'set' if sets == 1 else 'sets'}"


def _no_groups(noun: str, ungrouped: int, images: int, reading: DatasetReading) -> Notice:
    noun = "patient" if noun == "group" else noun
    which = "the images" if ungrouped == images else f"{ungrouped:,} of the {images:,} images"
    return Notice(
        kind="no_groups",
        level="warning",
        message=f"No {noun} ids were found for {which}, so the split may leak: images of one {noun} can fall on "
        "both sides of it, which makes results look better than they are.",
        advice=" ".join(reading.group_advice) or f"If a {noun} can have several images, give each image its {noun}.",
        examples=tuple(reading.group_examples),
    )
