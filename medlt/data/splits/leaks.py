"""Keeping a group on one side of a split whose test images are already decided."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from medlt.data.manifest import Manifest
from medlt.run.notices import FlowStep, Notice


def without_leaks(split: pd.DataFrame, exempt: pd.Series | None = None) -> pd.DataFrame:
    """No test image moves. The others of its group are left out, and a group that validates does so whole."""
    keys = [split["group"], *([split["fold"]] if "fold" in split else [])]
    tested, validated = ((split["split"] == part).groupby(keys).transform("any") for part in ("test", "val"))
    free = split["split"] != "test" if exempt is None else (split["split"] != "test") & ~exempt
    return split.assign(split=split["split"].mask(free & validated, "val"))[~(free & tested)]


def without_given_leaks(manifest: Manifest) -> Manifest:
    """A group that a given split tests loses its other images, and one that it validates its training images."""
    rows = manifest.rows
    rank = rows["given_split"].map({"train": 0, "val": 1, "test": 2}).astype(float)
    is_leaking = rank < rank.groupby(rows["group"]).transform("max")
    counts = rows["given_split"][is_leaking].replace({"train": "training", "val": "validation"}).value_counts()
    lost = " and ".join(f"{count:,} {part} image{'s' * (count > 1)}" for part, count in counts.items())
    notice = Notice(
        kind="split_leak_removed",
        level="warning",
        message=f"The given split leaks. Left out for sharing {_link(manifest)} with a test or validation image: "
        f"{lost}. The test images are unchanged.",
        advice="To reproduce a published split exactly, leaks and all, add --set split.keep_leaks=true",
    )
    return leaving_out(manifest, is_leaking, "Without the given split's leaks", "would leak", notice)


def kept_leaks(manifest: Manifest, rows: pd.DataFrame, column: str) -> Iterator[Notice]:
    """The warning for a split that is used though it leaks. `column` gives each row's part, or is empty."""
    given = rows[rows[column] != ""]
    leaking = given[given.groupby("group")[column].transform("nunique") > 1]
    if leaking.empty:
        return
    members = (leaking["id"] + " (" + leaking[column] + ")").groupby(leaking["group"]).agg(", ".join)
    counts = leaking[column].value_counts()
    yield Notice(
        kind="split_leak",
        level="warning",
        message=f"The given split leaks: {counts.get('test', 0):,} test and {counts.get('val', 0):,} validation images "
        f"share {_link(manifest)} with another part. It is used as given, so results may look better than they are.",
        advice="For figures without the leak, leave out split.keep_leaks.",
        examples=tuple(f"{group}: {images}" for group, images in members.items()),
    )


def _link(manifest: Manifest) -> str:
    return f"a {manifest.card.group_noun} or a picture" if manifest.has_groups else "a picture"


def leaving_out(manifest: Manifest, is_lost: pd.Series, step: str, reason: str, notice: Notice) -> Manifest:
    """Remove these rows, if there are any, and count them in the flow. The others keep their index."""
    if not is_lost.any():
        return manifest
    rows, notice = manifest.rows[~is_lost], notice.model_copy(update={"examples": (*manifest.rows["id"][is_lost],)})
    flow = [*manifest.flow, FlowStep(step=step, images=len(rows), left_out=reason)]
    return replace(manifest, rows=rows, flow=flow, notices=[*manifest.notices, notice])
