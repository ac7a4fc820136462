"""`--split-from RUN`: another run's split, for the same images under today's labels."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from medlt.data.manifest import Manifest
from medlt.data.splits.hold_out import held_out_rows
from medlt.data.splits.leaks import kept_leaks, without_leaks
from medlt.errors import MedltError, listing
from medlt.recipe.split_settings import SplitSettings
from medlt.recipe.values import flatten_values
from medlt.run.folder import Run
from medlt.run.notices import FlowStep, Notice


def inherited_split_settings(source: str | Path, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that drew the split are those of the run that it comes from."""
    split = _run(source).read_recipe().split
    stored = split.model_dump(mode="json", exclude={"from_run"} if split.keep_leaks else {"from_run", "keep_leaks"})
    inherited = dict(flatten_values(stored, "split."))
    for name, value in flatten_values(overrides):
        if name in inherited and value != inherited[name]:
            raise MedltError(
                f"--split-from {source} sets {name} to {inherited[name]!r}, found {value!r}. Leave it out."
            )
    return {**overrides, **inherited, "split.from_run": str(Path(source).expanduser().resolve())}


def stored_split(manifest: Manifest, settings: SplitSettings, score_test: bool) -> tuple[pd.DataFrame, Manifest]:
    """A new image trains or follows its group, but never joins the test images. One that the run left out stays out."""
    run, rows = _run(str(settings.from_run)), manifest.rows
    stored, info = run.read_split(), run.read_info()
    stored = stored if "fold" in stored else stored.assign(fold=1)
    if stored["fold"].nunique() != settings.folds:
        raise MedltError(f"{run.path} has {stored['fold'].nunique()} folds, found {settings.folds}. Use --split-from.")
    if settings.folds > 1 and (settings.keep_test or not score_test) and not run.read_recipe().split.keep_test:
        raise MedltError(
            f"The folds of {run.path} test every image, so none is free to tune on. Leave out --split-from."
        )
    names = _present_names(run.read_image_digests(), rows)
    tested = stored["id"][stored["split"] == "test"]
    if not tested.isin(names.index).any():
        raise MedltError(
            f"--split-from {run.path}: none of its test images, such as {listing(tested, 3)}, is in this dataset."
        )
    kept = stored.assign(id=stored["id"].map(names)).dropna(subset="id")[["id", "fold", "split"]]
    new = _new_images(rows, names, kept["id"], settings.keep_test)
    split = pd.concat([kept, new[["id"]].merge(stored[["fold"]].drop_duplicates(), how="cross").assign(split="train")])
    split = split.merge(rows, on="id").sort_values(["fold", "id"], ignore_index=True)
    split = without_leaks(split, exempt=split["id"].isin(kept["id"]) & settings.keep_leaks)
    if settings.hold_out:
        split = _without_held_out(split, manifest, settings.hold_out, settings.keep_test)

    used, flow = split["id"].nunique(), manifest.flow
    added = split["id"][split["id"].isin(new["id"])].nunique()
    message = f"The split is that of the run {run.path.name}."
    message += f" {added:,} images that it lacks are used for training or validation." if added else ""
    if used < len(rows):
        message += f" {len(rows) - used:,} are left out, as they were in that run or may belong with its test images."
        flow = [*flow, FlowStep(step="In the kept split", images=used, left_out="left out of the kept split")]
    notices = [Notice(kind="split_from", level="note", message=message)]
    notices += kept_leaks(manifest, split.query("fold == 1"), "split")
    if len(gone := tested[~tested.isin(names.index)]):
        message = f"{len(gone):,} test images of that run are no longer in the data, so the two cannot be paired."
        notices.append(Notice(kind="split_from_gaps", level="warning", message=message, examples=tuple(gone)))
    provenance = info.provenance.model_copy(update={"split_from": run.path.name, "corrected": None})
    manifest = replace(manifest, notices=[*manifest.notices, *notices], flow=flow, provenance=provenance)
    columns = ["id", "label", "group", "split", *(["fold"] if settings.folds > 1 else []), *manifest.split_columns]
    return split[columns].reset_index(drop=True), manifest


def _new_images(rows: pd.DataFrame, read: pd.Series, used: pd.Series, keep_test: bool) -> pd.DataFrame:
    """The rows that the run never read and that are safe to learn from."""
    if keep_test:  # the next test split that is drawn may take any of them
        return rows[:0]
    is_read = rows["id"].isin(read)
    left_out_groups = set(rows["group"][is_read]) - set(rows["group"][rows["id"].isin(used)])
    return rows[~is_read & ~rows["group"].isin(left_out_groups) & (rows["given_split"] != "test")]


def _without_held_out(split: pd.DataFrame, manifest: Manifest, condition: str, keep_test: bool) -> pd.DataFrame:
    """Today's table decides which images belong to the held-out site, as its cells may have been corrected."""
    is_held, is_unclear, _ = held_out_rows(manifest, condition)
    is_barred = is_unclear | manifest.rows["group"].isin(manifest.rows["group"][is_held])
    is_tested = (split["split"] == "test") & (not keep_test)  # with keep_test, the folds test only other sites
    if len(strays := split["id"][is_tested & split["id"].isin(manifest.rows["id"][~is_held & ~is_unclear])]):
        raise MedltError(
            f"--split-from: {len(strays):,} of that run's test images, such as {listing(strays, 3)}, no longer match "
            "its --hold-out, so its test would not be external. Give --hold-out in place of --split-from."
        )
    return split[is_tested | ~split["id"].isin(manifest.rows["id"][is_barred])]


def _run(source: str | Path) -> Run:
    run = Run(Path(source).expanduser())
    if run.read_info().kind != "training" or run.read_recipe().split.protocol:
        raise MedltError(f"--split-from {source}: expected a run that 'medlt train' made without a --protocol.")
    return run


def _present_names(before: pd.DataFrame, rows: pd.DataFrame) -> pd.Series:
    """Today's id for each of the run's. An image that was moved to another class's folder is known by its pixels."""
    same = before.merge(rows[["id", "digest"]])["id"]
    before, now = (table.loc[~table["id"].isin(same), ["id", "digest"]] for table in (before, rows))
    before, now = (table.assign(copy=table.groupby("digest").cumcount()) for table in (before, now))
    moved = before.merge(now, on=["digest", "copy"], suffixes=("", "_now"))
    saved_anew = sorted((set(before["id"]) - set(moved["id"])) & (set(now["id"]) - set(moved["id_now"])))
    return pd.Series([*same, *saved_anew, *moved["id_now"]], [*same, *saved_anew, *moved["id"]], object)
