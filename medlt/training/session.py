"""All that a run needs before it trains: checked data, a split and a description. Nothing is written here."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from medlt import console, distributed
from medlt.backbones.factory import build_backbone, is_pretrained_on_volumes
from medlt.backbones.feed import Feed
from medlt.backbones.from_recipe import backbone_for
from medlt.data.manifest import Manifest
from medlt.data.preparation import Prepared, prepare
from medlt.data.sources.loading import load_card, load_manifest, shipped_cards
from medlt.data.splits.choosing import choose_split
from medlt.devices import describe_device
from medlt.errors import MedltError, listing
from medlt.methods.registry import find_method
from medlt.model.ancestry import seen_by_starting_run
from medlt.recipe.schema import Recipe
from medlt.recipe.values import merge_values
from medlt.run.folder import Run
from medlt.run.schema import RunInfo
from medlt.training.configuration import require_same_settings, resolve_recipe
from medlt.training.feature_cache import frozen_features
from medlt.training.loop import seed_everything
from medlt.training.memory import fitted_to_memory


@dataclass(frozen=True)
class Session:
    recipe: Recipe
    info: RunInfo
    split: pd.DataFrame  # indexed by position in the feed
    digests: pd.DataFrame
    feed: Feed
    burned_in: list[bool]  # by position in the feed


@console.each_warning_once()
def open_session(
    dataset: str | Path,
    data: Path | None,
    base: Mapping[str, Any],
    overrides: Mapping[str, Any],
    device: torch.device,
    stored: Run | None = None,
) -> Session:
    """With `stored`, the session continues that run, and refuses changed settings or data."""
    recipe = resolve_recipe(base, overrides)
    prepared = prepare(load_manifest(dataset, data, recipe.data), recipe.image, recipe.data)
    manifest, feed = prepared.manifest, Feed(prepared.images, device)
    digests = pd.DataFrame({"id": manifest.rows["id"], "digest": prepared.digests})
    if not stored and load_card(dataset) is None:  # a bare table can show, say, that it holds radiographs
        base = merge_values(manifest.card.recipe, base)
    recipe = resolve_recipe(base, overrides, prepared.image.spatial_dims == 3, manifest.card.task)
    recipe = recipe.model_copy(update={"image": prepared.image})
    has_weights = recipe.weights or recipe.init or is_pretrained_on_volumes(recipe.backbone)
    if recipe.image.spatial_dims == 3 and recipe.pretrained and not has_weights:
        console.warn("Volumes train from scratch. For pretrained 3D weights, add --backbone medicalnet-resnet10.")
        recipe = recipe.model_copy(update={"pretrained": False, "probe": "none"})
    if recipe.trainable_blocks and not (recipe.pretrained or recipe.weights):
        console.warn("The frozen blocks hold random weights. To train them, set trainable_blocks=null, cached_views=0.")

    if stored:
        require_same_settings(stored.read_recipe(), recipe)
        _require_same_data(stored, prepared, digests)
        split, info = stored.read_split(), stored.read_info()
    else:
        features = partial(pretrained_features, recipe, feed)
        split, manifest = distributed.on_main(partial(choose_split, manifest, recipe, features))  # rounding can differ
        info = _describe(manifest, recipe, prepared.fingerprint)
        if recipe.init:
            info.notices += seen_by_starting_run(recipe.init, split, digests, manifest.has_groups)
    recipe = distributed.on_main(partial(fitted_to_memory, recipe, info.card.task, device))
    info.dataset = dataset_name(dataset)
    info.data_folder = None if manifest.card.layout == "demo" else str(manifest.root)
    info.device = describe_device(device, recipe.precision)
    split = split.set_axis(pd.Index(manifest.rows["id"]).get_indexer(split["id"]))
    return Session(recipe, info, split, digests, feed, prepared.burned_in)


def pretrained_features(recipe: Recipe, feed: Feed) -> np.ndarray:
    """Of every image, from `split.cluster_backbone` or else the recipe's own backbone."""
    seed_everything(recipe.split.seed)  # a backbone without weights must not follow the training seed
    name = recipe.split.cluster_backbone
    backbone = build_backbone(name, recipe.input_shape, pretrained=True) if name else backbone_for(recipe, True)
    backbone.to(feed.device).lay_out()
    return frozen_features(backbone, feed, name or recipe.backbone)(torch.arange(len(feed.images))).cpu().numpy()


def dataset_name(dataset: str | Path) -> str:
    """As typed, but the same from any working folder."""
    named = isinstance(dataset, str) and dataset.lower() in shipped_cards()
    return str(dataset if named else Path(dataset).expanduser().absolute())


def _describe(manifest: Manifest, recipe: Recipe, fingerprint: str) -> RunInfo:
    return RunInfo(
        classes=manifest.card.codes,
        card=manifest.card,
        has_groups=manifest.has_groups,
        data_fingerprint=fingerprint,
        method_paper=find_method(recipe.method, manifest.card.task).paper,
        notices=manifest.notices,
        flow=manifest.flow,
        provenance=manifest.provenance,
        projections=manifest.projections,
    )


def _require_same_data(run: Run, prepared: Prepared, digests: pd.DataFrame) -> None:
    if run.read_info().data_fingerprint == prepared.fingerprint:
        return
    before = run.read_image_digests().merge(run.read_split().drop_duplicates("id"), on="id", how="left").set_index("id")
    now = digests.merge(prepared.manifest.rows[["id", "label", "group"]], on="id").set_index("id")
    changes = {"images added": now.index.difference(before.index), "images removed": before.index.difference(now.index)}
    for column, change in {"digest": "pixels changed", "label": "labels changed", "group": "groups changed"}.items():
        both = before.index[before[column].notna()].intersection(now.index)
        changes[change] = both[before.loc[both, column] != now.loc[both, column]]
    named = "; ".join(f"{change}: {listing(ids, 5)}" for change, ids in changes.items() if len(ids))
    raise MedltError(f"Cannot resume {run.path} with changed data ({named or 'its given split'}). Start a new run.")
