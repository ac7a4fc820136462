"""Reviewers' verdicts, applied to a split that was drawn without them. The test images stay the same."""

from dataclasses import replace

import numpy as np
import pandas as pd

from medlt.data.checks.grouping import joined_by_pairs
from medlt.data.manifest import Corrections, Manifest
from medlt.data.splits.leaks import without_leaks
from medlt.run.notices import FlowStep, Notice
from medlt.run.provenance import NO_ANSWER, SOURCE_LABEL, Corrected


def apply_corrections(
    split: pd.DataFrame, manifest: Manifest, corrections: Corrections, added: pd.DataFrame, change_test: bool
) -> tuple[pd.DataFrame, Manifest]:
    """`added` are the rows of the newly labelled images. With folds, an image is corrected wherever it trains."""
    folds = split[["fold"]].drop_duplicates() if "fold" in split else pd.DataFrame(index=[0])
    added = added.merge(folds, how="cross").assign(split="train").reindex(columns=split.columns, fill_value="")
    keys = ["group", *folds]
    leaked = (split.groupby(keys)["split"].transform("nunique") > 1).tolist()  # only with split.keep_leaks
    split = pd.concat([split, added], ignore_index=True)
    images, is_test = split["id"].nunique(), split["split"] == "test"

    labels = split["id"].map(corrections.labels).astype(object).fillna(split["label"])
    is_unwanted = split["id"].isin(corrections.excluded) | (labels == NO_ANSWER) & (labels != split["label"])
    is_changed = (labels != split["label"]) & ~is_unwanted
    is_applied = is_changed & (~is_test | change_test)
    if (is_applied & is_test).any():
        split[SOURCE_LABEL] = split["label"]
    split["label"] = labels.where(is_applied, split["label"])
    split["group"], twins = _joined(split, manifest.rows, corrections.twins)

    def count(which: pd.Series | pd.Index) -> int:
        return split["id"][which].nunique()

    wanted = split[is_test | ~is_unwanted]
    kept = without_leaks(wanted, pd.Series(leaked + [False] * len(added))[wanted.index])
    corrected = Corrected(
        relabelled=count(is_applied & ~is_test),
        excluded=count(is_unwanted & ~is_test),
        added=kept["id"][kept["id"].isin(added["id"])].nunique(),
        twins_joined=twins,
        test_relabelled=count(is_applied & is_test),
        test_left_alone=count(is_test & (is_unwanted | is_changed & ~is_applied)),
    )
    flow = list(manifest.flow)
    for step, rows, reason in (
        ("After the review", wanted, "excluded by a reviewer"),
        ("Apart from the test images", kept, "twins or patients of test images"),
    ):
        if images > (images := rows["id"].nunique()):
            flow.append(FlowStep(step=step, images=images, left_out=reason))
    notices = _notices(corrected, count(wanted.index.difference(kept.index)), change_test, manifest)
    provenance = manifest.provenance.model_copy(update={"corrected": corrected})
    manifest = replace(manifest, notices=[*manifest.notices, *notices], flow=flow, provenance=provenance)
    return kept.sort_values([*folds, "id"], ignore_index=True), manifest


def twin_positions(rows: pd.DataFrame, twins: list[tuple[str, str]]) -> np.ndarray:
    """The (P, 2) positions of the twins that are both among the rows."""
    pairs = pd.Index(rows["id"]).get_indexer(np.ravel(twins)).reshape(-1, 2)
    return pairs[(pairs >= 0).all(axis=1)]


def _joined(split: pd.DataFrame, rows: pd.DataFrame, twins: list[tuple[str, str]]) -> tuple[pd.Series, int]:
    """The groups once twins share theirs, named after a test image's, and how many pairs that joins.

    All the dataset's `rows` count, since an image that the split left out may be of a tested patient.
    """
    groups, pairs = rows["group"].to_numpy(), twin_positions(rows, twins)
    pairs = pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]
    names = rows.assign(untested=~rows["group"].isin(split["group"][split["split"] == "test"]))
    names = names.assign(set=joined_by_pairs(groups, pairs)).sort_values(["untested", "group"]).set_index("id")
    return split["id"].map(names.groupby("set")["group"].transform("first")), len(pairs)


def _notices(corrected: Corrected, leaking: int, change_test: bool, manifest: Manifest) -> list[Notice]:
    noun = manifest.card.group_noun
    message = (
        f"Corrections: {corrected.relabelled:,} images relabelled, {corrected.excluded:,} excluded and "
        f"{corrected.added:,} added for training and validation; {corrected.twins_joined:,} pairs of twins joined."
    )
    if leaking:
        message += f" {leaking:,} images are kept out of training, as twins of test images or of their {noun}s."
    advice = ""
    if corrected.test_left_alone:
        message += f" The verdicts on {corrected.test_left_alone:,} test images are not applied to the test."
        advice = "" if change_test else "For figures with both labels, add --set data.correct_test_labels=true"
    notices = [Notice(kind="corrections", level="note", message=message, advice=advice)]
    if corrected.test_relabelled:
        message = (
            f"A review changed {corrected.test_relabelled:,} test labels. If it looked mainly at the model's mistakes, "
            "the figures flatter the model: compare them with those under the source's labels."
        )
        notices.append(Notice(kind="test_labels_corrected", level="warning", message=message))
    if corrected.added and manifest.has_groups:
        message = (
            f"A newly labelled image's {noun} is known only from DICOM ids, data.group_pattern or identical pixels. "
            f"Make sure that none shows a {noun} of the test images."
        )
        notices.append(Notice(kind="added_groups", level="note", message=message))
    return notices
