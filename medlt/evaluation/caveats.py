"""Why a model's figures on other data may mislead."""

from collections.abc import Iterator

import pandas as pd

from medlt.run.notices import Notice
from medlt.run.schema import RunInfo

# Of the source run: they touch its validation rows, or its test rows, which become the internal results.
_STILL_TRUE = ("split_leak", "conflicting_labels", "test_labels_corrected", "init_saw_test", "shortcut_removed")
_EXCESS_NOVELTY_TO_WARN = 0.1  # share of the images


def unlike_training(ids: pd.Series, images: int, expected: float, unit: str) -> Iterator[Notice]:
    if len(ids):
        yield Notice(
            kind="unlike_training",
            level="warning" if len(ids) > max(1, (expected + _EXCESS_NOVELTY_TO_WARN) * images) else "note",
            message=f"{len(ids):,} of the {images:,} {unit}s look unlike the training {unit}s, where about "
            f"{expected:.0%} is expected. They are scored with the rest.",
            advice="Check that the kind of image and its preparation match the training data.",
            examples=tuple(ids),
        )


def inherited(trained: RunInfo) -> Iterator[Notice]:
    if trained.card.synthetic:
        message = "The model was trained on synthetic images. The results say nothing about real patients."
        yield Notice(kind="synthetic", level="warning", message=message)
    if trained.refitted:
        message = "This is the model that was refitted on all the development data. Any internal figures, and the "
        yield Notice(kind="refitted_source", level="note", message=f"{message}validation cases, are the first model's.")
    for notice in trained.notices:
        if notice.kind in _STILL_TRUE:
            yield Notice(kind=f"training_{notice.kind}", level="note", message=f"In training: {notice.message}")
        elif notice.kind == "training_shortcut_removed":  # of a recalibrated model, whose Methods must still tell it
            yield notice
