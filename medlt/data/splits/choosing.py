"""The split that a recipe asks for: drawn, given, held out, kept from a run, or by a protocol."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from medlt.data.checks.classes import split_gaps
from medlt.data.checks.grouping import joined_by_pairs
from medlt.data.manifest import Corrections, Manifest
from medlt.data.splits.correcting import apply_corrections, twin_positions
from medlt.data.splits.hold_out import with_held_out
from medlt.data.splits.leaks import kept_leaks, leaving_out, without_given_leaks
from medlt.data.splits.protocols.drawing import apply_protocol
from medlt.data.splits.stored import stored_split
from medlt.data.splits.stratified import make_split, require_training_images
from medlt.errors import MedltError
from medlt.recipe.schema import Recipe
from medlt.recipe.split_settings import SplitSettings
from medlt.run.notices import FlowStep, Notice
from medlt.run.provenance import Provenance

_RANDOM_FEATURES = Notice(
    kind="protocol_features",
    level="warning",
    message="The attributes are clusters of an untrained network's features, and say little about presentation.",
    advice="Use --set split.cluster_backbone=resnet50 for pictures, or metadata with split.attributes.",
)


def choose_split(
    manifest: Manifest, recipe: Recipe, features: Callable[[], np.ndarray]
) -> tuple[pd.DataFrame, Manifest]:
    """The split, and the manifest with its notices and flow. Only a long-tail protocol calls `features`."""
    corrections, settings = manifest.corrections, recipe.split
    is_added = manifest.rows["id"].isin(corrections.added if corrections else ()).to_numpy()
    source = replace(manifest, rows=manifest.rows[~is_added].reset_index(drop=True))
    if is_added.any():
        source = replace(source, card=source.card.keeping(set(source.task.class_rows(source.rows)["label"])))
    if settings.protocol:
        split, source = _by_protocol(source, recipe, lambda: features()[~is_added])
    elif settings.from_run:
        split, source = stored_split(source, settings, recipe.score_test)
    else:
        split, source = _drawn(source, settings)
    splitting = source.flow[len(manifest.flow) :]  # these steps did not count the added images
    flow = [*manifest.flow, *(own.model_copy(update={"images": own.images + int(is_added.sum())}) for own in splitting)]
    manifest = replace(source, card=manifest.card, rows=manifest.rows, flow=flow)
    if corrections:
        usable = _without_unsafe_additions(manifest, split, corrections, settings)
        manifest, added = replace(usable, rows=manifest.rows), usable.rows[usable.rows["id"].isin(corrections.added)]
        split = split[split["id"].isin(usable.rows["id"])]
        split, manifest = apply_corrections(split, manifest, corrections, added, recipe.data.correct_test_labels)
    if corrections or settings.from_run:
        for _, rows in split.groupby("fold") if "fold" in split else [(None, split)]:
            require_training_images(manifest, rows[rows["split"] == "train"])
            if not (rows["split"] == "val").any():
                raise MedltError("No validation image is left. Add cases, or raise split.val in a new split.")
    notices = [] if settings.protocol else [*split_gaps(manifest, split)]
    return split, replace(manifest, notices=[*manifest.notices, *notices])


def _drawn(manifest: Manifest, settings: SplitSettings) -> tuple[pd.DataFrame, Manifest]:
    if settings.hold_out:
        manifest = with_held_out(manifest, settings.hold_out)
    elif settings.keep_leaks:
        manifest = replace(manifest, notices=[*manifest.notices, *kept_leaks(manifest, manifest.rows, "given_split")])
    else:
        manifest = without_given_leaks(manifest)
    if settings.keep_test:
        single = make_split(manifest, settings.model_copy(update={"folds": 1}))
        tested = manifest.rows["group"].isin(single["group"][single["split"] == "test"])
        rows = manifest.rows[~tested].assign(given_split="")
        flow = [*manifest.flow, FlowStep(step="Outside the test split", images=len(rows), left_out="kept for testing")]
        manifest = replace(manifest, rows=rows, flow=flow, provenance=Provenance())
    elif not settings.hold_out and (manifest.rows["given_split"] == "test").any():
        manifest = replace(manifest, provenance=Provenance(given_test=True))
    return make_split(manifest, settings), manifest


def _without_unsafe_additions(
    manifest: Manifest, split: pd.DataFrame, corrections: Corrections, settings: SplitSettings
) -> Manifest:
    """The rows in use, less new images that may be of a held-out site, and any that belong with a patient set aside."""
    rows = manifest.rows
    is_added = rows["id"].isin(corrections.added)
    is_used = is_added | rows["id"].isin(split["id"])
    if settings.hold_out:
        is_unsafe, why = is_added, "new ones may belong to what is held out. To use them, add them to the label table"
    else:
        is_unsafe, why = pd.Series(False, rows.index), "they belong with the test images set aside"
    if settings.keep_test:
        is_aside = ~is_added & ~rows["group"].isin(split["group"])
        sets = joined_by_pairs(rows["group"].to_numpy(), twin_positions(rows, corrections.twins))
        is_unsafe = is_unsafe | is_used & np.isin(sets, sets[is_aside])
    message = f"{is_unsafe.sum():,} reviewed images are left out, as {why}."
    notice = Notice(kind="added_left_out", level="warning", message=message)
    used = replace(manifest, rows=rows[is_used])
    return leaving_out(used, is_unsafe[is_used], "Without unsafe additions", "may belong with the test images", notice)


def _by_protocol(
    manifest: Manifest, recipe: Recipe, features: Callable[[], np.ndarray]
) -> tuple[pd.DataFrame, Manifest]:
    settings = recipe.split
    if not manifest.task.exclusive:
        raise MedltError("A long-tail protocol balances classes that exclude each other. Leave out --protocol.")
    split, notices, flow = apply_protocol(manifest, settings, features)
    own_weights = settings.cluster_backbone is None and (recipe.pretrained or recipe.weights)
    named_weights = settings.cluster_backbone and recipe.image.spatial_dims == 2
    if not (settings.attributes or own_weights or named_weights):
        notices = [*notices, _RANDOM_FEATURES]
    return split, replace(manifest, notices=[*manifest.notices, *notices], flow=manifest.flow + flow)
