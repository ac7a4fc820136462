"""All that a run needs before it trains: checked data, a split and a description. Nothing is written here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from medlt import console, distributed
from medlt.backbones.factory import build_backbone
from medlt.backbones.feed import Feed
from medlt.backbones.from_recipe import backbone_for
from medlt.data.manifest import Manifest
from medlt.data.preparation import prepare, resized
from medlt.data.sources.loading import shipped_cards
from medlt.data.splits.choosing import choose_split
from medlt.devices import describe_device
from medlt.methods.registry import find_method
from medlt.model.seen import identities
from medlt.recipe.image_settings import ImageSettings
from medlt.recipe.schema import Recipe
from medlt.run.folder import Run
from medlt.run.schema import RunInfo
from medlt.training.feature_cache import frozen_features
from medlt.training.loop import seed_everything
from medlt.training.memory import fitted_to_memory
from medlt.training.resuming import continued_recipe, input_digests, require_same_data
from medlt.training.starting_run import seen_by, without_seen


@dataclass(frozen=True)
class Session:
    recipe: Recipe
    info: RunInfo
    split: pd.DataFrame  # indexed by position in the feed
    images: pd.DataFrame  # from `identities`
    feed: Feed
    burned_in: list[bool]  # by position in the feed
    traits: pd.DataFrame  # likewise
    feed_for: Callable[[ImageSettings], Feed]  # the same images at another size, decoded when first asked for
    seen_earlier: pd.DataFrame | None = None  # by the run that a new one starts from
    first_member: "Session | None" = None  # in the session of a later one

    @cached_property
    def members(self) -> list["Session"]:
        """A session for each member of the model. All share this one's `info` and `split`."""
        return [self, *(replace(self.using(own), first_member=self) for own in self.recipe.member_recipes()[1:])]

    def using(self, recipe: Recipe) -> "Session":
        """For another network on the same images."""
        image = self.recipe.image.model_copy(update={"size": recipe.image.size})
        recipe, feed = recipe.model_copy(update={"image": image}), self.feed_for(image)
        recipe = distributed.on_main(
            partial(fitted_to_memory, recipe, self.info.card.task, feed.device, feed.mean_size)
        )
        return replace(self, recipe=recipe, feed=feed)


@console.each_warning_once()
def open_session(
    recipe: Recipe, manifest: Manifest, dataset: str | Path, device: torch.device, stored: Run | None = None
) -> Session:
    """With `stored`, the session continues that run, and refuses changed settings or data."""
    digests, prepared = input_digests(recipe), prepare(manifest, recipe.image, recipe.data)
    manifest, images = prepared.manifest, identities(prepared)
    feed = Feed(prepared.images, device)

    @cache
    def feed_for(image: ImageSettings) -> Feed:
        return feed if image == prepared.image else Feed(resized(prepared, image), device)

    recipe, seen = recipe.model_copy(update={"image": prepared.image}), None
    if recipe.trainable_blocks and not (recipe.pretrained or recipe.weights):
        console.warn("The frozen blocks hold random weights. To train them, set trainable_blocks=null, cached_views=0.")
    if stored:
        recipe = continued_recipe(stored, recipe)
        require_same_data(stored, prepared)
        split, info = stored.read_split(), stored.read_info()
    else:
        features = partial(pretrained_features, recipe, feed)
        split, manifest = distributed.on_main(partial(choose_split, manifest, recipe, features))  # rounding can differ
        info = _describe(manifest, recipe, prepared.fingerprint, digests)
        if recipe.init:
            split = without_seen(split, images, seen := seen_by(recipe.init), recipe, info)
    recipe = distributed.on_main(partial(fitted_to_memory, recipe, info.card.task, device, feed.mean_size))
    info.dataset = dataset_name(dataset)
    info.data_folder = None if manifest.card.layout == "demo" else str(manifest.root)
    if len(info.models) < recipe.split.folds:  # or else only scoring is left, and what trained the models stands
        info.device = describe_device(device, recipe.precision if recipe.epochs else "float32")
    split = split.set_axis(pd.Index(images["id"]).get_indexer(split["id"]))
    return Session(recipe, info, split, images, feed, prepared.burned_in, prepared.traits, feed_for, seen)


def pretrained_features(recipe: Recipe, feed: Feed, rows: torch.Tensor | None = None) -> np.ndarray:
    """Of `rows` or all, from `split.cluster_backbone` or else the recipe's own. A case has its pictures' mean."""
    seed_everything(recipe.split.seed)  # a backbone without weights must not follow the training seed
    name = recipe.split.cluster_backbone
    backbone = build_backbone(name, recipe.input_shape, pretrained=True) if name else backbone_for(recipe, True)
    backbone.to(feed.device).lay_out()
    rows = torch.arange(len(feed.cases.sizes if feed.cases else feed.images)) if rows is None else rows
    features = frozen_features(backbone, feed, name or recipe.backbone)(feed.pictures(rows)).cpu()
    if feed.cases:
        features = torch.stack([own.mean(0) for own in features.split(feed.cases.sizes[rows.numpy()].tolist())])
    return features.numpy()


def dataset_name(dataset: str | Path) -> str:
    """As typed, but the same from any working folder."""
    named = isinstance(dataset, str) and dataset.lower() in shipped_cards()
    return str(dataset if named else Path(dataset).expanduser().absolute())


def _describe(manifest: Manifest, recipe: Recipe, fingerprint: str, digests: dict[str, str]) -> RunInfo:
    return RunInfo(
        classes=manifest.card.codes,
        card=manifest.card,
        has_groups=manifest.has_groups,
        data_fingerprint=fingerprint,
        input_digests=digests,
        corrections_source=recipe.data.corrections,
        method_paper=find_method(recipe.method, manifest.card.task).paper,
        notices=manifest.notices,
        flow=manifest.flow,
        provenance=manifest.provenance,
        projections=manifest.projections,
    )
