"""Why a model's figures on other data may mislead."""

from collections.abc import Iterator

import pandas as pd

from medlt.data.preparation import Prepared
from medlt.data.sources.groups import group_key
from medlt.data.sources.walking import without_suffix
from medlt.run.notices import Notice
from medlt.run.schema import RunInfo

# Of the source run: they touch its validation rows, or its test rows, which become the internal results.
_STILL_TRUE = ("split_leak", "conflicting_labels", "test_labels_corrected", "init_saw_test")
_EXCESS_NOVELTY_TO_WARN = 0.1  # share of the images


def seen_before(trained: RunInfo, used: pd.DataFrame, prepared: Prepared) -> Iterator[Notice]:
    rows = prepared.manifest.rows
    same_pixels = pd.Series(prepared.digests).isin(used["digest"])
    if same_pixels.any():
        yield Notice(
            kind="seen_images",
            level="warning",
            message=f"{same_pixels.sum():,} of the {len(rows):,} images were seen in training or validation: their "
            "pixels are identical. They are scored with the rest, so results may look better than they are.",
            advice="Remove them for a true external validation.",
            examples=tuple(rows["id"][same_pixels]),
        )
    same_name = rows["id"].map(_file_name).isin(used["id"].map(_file_name)) & ~same_pixels
    if same_name.any():
        yield Notice(
            kind="seen_names",
            level="warning",
            message=f"{same_name.sum():,} of the {len(rows):,} images have the name of an image seen in training or "
            "validation, with other pixels. If they are resized or saved again, results may look better than they are.",
            advice="Remove them, unless the two datasets merely name their files alike.",
            examples=tuple(rows["id"][same_name]),
        )
    shared = rows["group"][rows["group"].map(group_key).isin(used["group"].map(group_key))]
    if trained.has_groups and prepared.manifest.has_groups and len(shared):
        noun = prepared.manifest.card.group_noun
        yield Notice(
            kind="seen_groups",
            level="warning",
            message=f"{len(shared):,} of the {len(rows):,} images have a {noun} id that was seen in training or "
            f"validation. If these are the same {noun}s, results may look better than they are.",
            advice=f"Remove these {noun}s, unless the two datasets merely number theirs alike.",
            examples=tuple(shared.unique()),
        )


def _file_name(image_id: str) -> str:
    return without_suffix(image_id.rpartition("/")[2]).casefold()


def unlike_training(ids: pd.Series, images: int, expected: float) -> Iterator[Notice]:
    if len(ids):
        yield Notice(
            kind="unlike_training",
            level="warning" if len(ids) > max(1, (expected + _EXCESS_NOVELTY_TO_WARN) * images) else "note",
            message=f"{len(ids):,} of the {images:,} images look unlike the training images, where about "
            f"{expected:.0%} is expected. They are scored with the rest.",
            advice="Check that the kind of image and its preparation match the training data.",
            examples=tuple(ids),
        )


def inherited(trained: RunInfo) -> Iterator[Notice]:
    if trained.card.synthetic:
        message = "The model was trained on synthetic images. The results say nothing about real patients."
        yield Notice(kind="synthetic", level="warning", message=message)
    for notice in trained.notices:
        if notice.kind in _STILL_TRUE:
            yield Notice(kind=f"training_{notice.kind}", level="note", message=f"In training: {notice.message}")
