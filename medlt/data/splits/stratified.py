"""Stratified, group-disjoint splits that depend on the data and the split seed alone."""

import hashlib

import numpy as np
import pandas as pd

from medlt.data.checks.classes import unit_of
from medlt.data.manifest import Manifest
from medlt.data.splits.iterative import deal
from medlt.errors import MedltError, listing
from medlt.recipe.data_settings import as_flag
from medlt.recipe.split_settings import SplitSettings

_LEAVING_OUT = ("split_leak_removed", "held_out_groups", "held_out_unknown", "added_left_out")  # kinds of notice


def make_split(manifest: Manifest, settings: SplitSettings) -> pd.DataFrame:
    """`id, label, group, split`, `fold` when cross-validating (then a row per image and fold), and metadata.

    The groups of a class that is too rare to reach every part stay in training, with all their images.
    """
    rows, folds = manifest.rows, settings.folds
    require_two_classes(manifest)
    if folds > 1:
        refuse_given_split(manifest, f"{folds} folds")
    given = _given_parts(rows)
    pool = rows[given == "train"]
    shares = {part: getattr(settings, part) for part in ("test", "val") if not (given == part).any()}
    needed = 4 if folds == 2 else len(shares) + 1
    require_training_images(manifest, pool)

    classes = manifest.task.class_rows(pool)
    rare = manifest.class_counts(pool).query("groups < @needed").index
    held = set(classes["group"][classes["label"].isin(rare)])  # in training, in every fold
    while True:
        free = pool[~pool["group"].isin(held)]
        if not manifest.task.exclusive:
            drawn = _dealt(free, manifest.task.truths(free["label"]) == 1, shares, settings)
        else:
            drawn = _folds(free, settings) if folds > 1 else [carve(free, shares, settings.seed)]
        parts = [
            rows.assign(split=pool["group"].map(part).reindex(rows.index).astype(object).fillna(given))
            for part in drawn
        ]
        if not (lost := {code for part in parts for code in _untrained(manifest, part)}):
            break
        # A group is placed by its rarest class, which can leave a commoner class with no training image.
        held |= set(classes[classes["label"].isin(lost)].sort_values("id").drop_duplicates("label")["group"])
    if not all({"val", "test"} <= set(part["split"]) for part in parts):
        purpose = f"to split into {folds} folds" if folds > 1 else "to split off validation and test images"
        require_groups(manifest, pool, needed, purpose)
        raise MedltError(f"Too few cases {purpose}: found {pool['group'].nunique()} independent {unit_of(manifest)}s.")
    columns = ["id", "label", "group", "split", *(["fold"] if folds > 1 else []), *manifest.split_columns]
    return pd.concat([part.assign(fold=fold) for fold, part in enumerate(parts, 1)], ignore_index=True)[columns]


def require_two_classes(manifest: Manifest) -> None:
    if len(manifest.card.codes) < 2:
        raise MedltError(f"{manifest.card.name}: expected two classes or more, found only {manifest.card.codes[0]}.")


def refuse_given_split(manifest: Manifest, option: str) -> None:
    if manifest.rows["given_split"].isin(["val", "test"]).any():
        raise MedltError(
            f"{manifest.card.name} comes with its own split, which {option} would replace. "
            "To pool all the images and split them afresh, add --set data.use_given_split=false"
        )


def require_groups(manifest: Manifest, rows: pd.DataFrame, needed: int, purpose: str) -> None:
    if len(small := manifest.class_counts(rows).query("groups < @needed")):
        found = listing(f"{code} has {groups}" for code, groups in small["groups"].items())
        raise MedltError(
            f"Too few cases {purpose}: each class needs at least {needed} independent {unit_of(manifest)}s, but "
            f"{found}. Add cases, or merge such a class with a related one."
        )


def _given_parts(rows: pd.DataFrame) -> pd.Series:
    """Given validation and test images stay as they are. An image with no part follows its group, or else trains."""
    given = rows["given_split"]
    held_out = rows[given.isin(["val", "test"])].sort_values("given_split").drop_duplicates("group")
    follows_group = rows["group"].map(held_out.set_index("group")["given_split"]).astype(object).fillna("train")
    return given.where(given != "", follows_group).astype(object)


def _untrained(manifest: Manifest, split: pd.DataFrame) -> list[str]:
    return manifest.class_counts(split[split["split"] == "train"]).query("images == 0").index.tolist()


def require_training_images(manifest: Manifest, trained: pd.DataFrame) -> None:
    """Every class needs images that have it, and images that do not."""
    if absent := _untrained(manifest, trained.assign(split="train")):
        advice = ""
        if len(manifest.card.codes) - len(absent) >= 2:
            advice = f" Or go on with {as_flag('skip_labels', absent)}"
        elif manifest.provenance.held_out is None and manifest.rows["given_split"].any():
            advice = " Or go on with --set data.use_given_split=false"
        causes = "".join(f"\n{own.message} {own.advice}" for own in manifest.notices if own.kind in _LEAVING_OUT)
        raise MedltError(f"No image is left to train on for {listing(absent)}. Add cases.{advice}{causes}")
    is_lacked = (manifest.task.truths(trained["label"].unique()) == 0).any(axis=0)
    if universal := [code for code, lacked in zip(manifest.card.codes, is_lacked, strict=True) if not lacked]:
        raise MedltError(
            f"No training image is known to be without {listing(universal)}, so there is nothing to tell it from. "
            "If -1 or an empty cell means no, add --set data.uncertain=negative --set data.unmentioned=negative"
        )


def shuffled_groups(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Each group's size and rarest class. The order comes from a hash, so no library's version can change it."""
    rarest_first = rows.assign(count=rows["label"].map(rows["label"].value_counts())).sort_values(["count", "label"])
    groups = rarest_first.groupby("group").agg(label=("label", "first"), images=("id", "nunique"))
    return groups.loc[_shuffled(rows, seed)]


def _shuffled(rows: pd.DataFrame, seed: int | str) -> pd.Index:
    names = rows.sort_values("id").drop_duplicates("group").set_index("group")["id"]
    return names.index[np.argsort([hashlib.sha256(f"{seed}:{name}".encode()).hexdigest() for name in names])]


def _dealt(rows: pd.DataFrame, cases: np.ndarray, shares: dict[str, float], settings: SplitSettings) -> list[pd.Series]:
    """Each fold's part for each group, where an image can be a case of any number of classes."""
    strata = np.column_stack([cases, ~cases.any(axis=1), np.ones(len(rows))])
    counts = pd.DataFrame(strata).groupby(rows["group"].to_numpy()).sum()

    def dealt(rows: pd.DataFrame, shares: dict[str, float], seed: int | str) -> pd.Series:
        order = _shuffled(rows, seed)
        parts = deal(counts.loc[order].to_numpy(), np.array(list(shares.values())))
        return pd.Series(np.array(list(shares), object)[parts], order, object)

    if settings.folds == 1:
        return [dealt(rows, {"train": 1 - sum(shares.values())} | shares, settings.seed)]
    even = {str(fold): 1 / settings.folds for fold in range(settings.folds)}
    tested_in, rest = dealt(rows, even, settings.seed), {"train": 1 - settings.val - even["0"], "val": settings.val}
    return [
        dealt(rows[rows["group"].map(tested_in) != fold], rest, f"{settings.seed}:{fold}").reindex(
            tested_in.index, fill_value="test"
        )
        for fold in even
    ]


def carve(rows: pd.DataFrame, shares: dict[str, float], seed: int) -> pd.Series:
    """Each group's part: the named ones take their share of every class, at least one group; `train` the rest."""
    groups = shuffled_groups(rows, seed)
    parts = np.full(len(groups), "train", dtype=object)
    for members in groups.groupby("label").indices.values():
        reached = groups["images"].to_numpy()[members].cumsum()
        start, share = 0, 0.0
        for position, (part, extra) in enumerate(shares.items()):
            share += extra
            closest = int(np.abs(reached - share * reached[-1]).argmin()) + 1
            stop = max(start, min(max(closest, start + 1), len(members) - (len(shares) - position)))
            parts[members[start:stop]] = part
            start = stop
    return pd.Series(parts, index=groups.index)


def _folds(rows: pd.DataFrame, settings: SplitSettings) -> list[pd.Series]:
    """Each fold's part for each group."""
    groups, folds = shuffled_groups(rows, settings.seed), settings.folds
    parts = np.full((folds, len(groups)), "train", dtype=object)
    dealt = 0  # carried from class to class, so that the remainders spread over the folds
    for members in groups.groupby("label").indices.values():
        sizes = groups["images"].to_numpy()[members]
        tested_in = np.empty(len(members), int)
        tested_in[np.argsort(-sizes, kind="stable")] = (dealt + np.arange(len(members))) % folds
        dealt += len(members)
        times_validated = np.zeros(len(members), int)
        for fold in range(folds):
            parts[fold, members[tested_in == fold]] = "test"
            # Validate on the groups used least so far, starting with those that the next fold tests.
            order = np.lexsort(((tested_in - fold) % folds, times_validated))
            order = order[tested_in[order] != fold][:-1]
            if len(order):
                closest = int(np.abs(sizes[order].cumsum() - settings.val * sizes.sum()).argmin()) + 1
                own_share = max(1, int((tested_in == (fold + 1) % folds).sum()))
                chosen = order[: min(closest, own_share) if settings.val <= 1 / folds else closest]
                parts[fold, members[chosen]] = "val"
                times_validated[chosen] += 1
    return [pd.Series(part, index=groups.index) for part in parts]
