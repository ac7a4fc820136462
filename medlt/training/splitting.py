"""A run's split. A long-tail protocol may need a network's features for it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from medlt.data.checks.classes import split_gaps
from medlt.data.manifest import Manifest
from medlt.data.splits.protocols import apply_protocol
from medlt.data.splits.stratified import make_split
from medlt.models.factory import backbone_for, build_backbone
from medlt.models.feed import Feed
from medlt.recipe.schema import Recipe
from medlt.run.findings import Finding
from medlt.training.feature_cache import FeatureCache
from medlt.training.loop import seed_everything

_RANDOM_FEATURES = Finding(
    kind="protocol_features",
    level="warning",
    message="The attributes are clusters of an untrained network's features, and say little about presentation.",
    advice="Use --set split.cluster_backbone=resnet50 for pictures, or metadata with split.attributes.",
)


def draw_split(manifest: Manifest, recipe: Recipe, feed: Feed) -> tuple[pd.DataFrame, Manifest]:
    """The split, and the manifest with what a protocol has to say about it."""
    settings = recipe.split
    if settings.protocol is None:
        split = make_split(manifest, settings)
        findings = [*split_gaps(manifest, split), *_validation_limits(recipe)]
        return split, replace(manifest, findings=[*manifest.findings, *findings])
    split, findings, flow = apply_protocol(manifest, settings, lambda: _features(recipe, feed, len(manifest.rows)))
    own_weights = settings.cluster_backbone is None and (recipe.pretrained or recipe.weights)
    named_weights = settings.cluster_backbone and recipe.image.spatial_dims == 2
    if not (settings.attributes or own_weights or named_weights):
        findings = [*findings, _RANDOM_FEATURES]
    return split, replace(manifest, findings=[*manifest.findings, *findings], flow=manifest.flow + flow)


def _validation_limits(recipe: Recipe) -> Iterator[Finding]:
    if recipe.split.folds > 1 and not recipe.score_test:
        yield Finding(
            kind="tuning_on_folds",
            level="warning",
            message="Each fold validates on cases that other folds test, so settings chosen by these figures will "
            "flatter a later cross-validation.",
            advice="For an unbiased figure, tune and test on one split, with --folds 1.",
        )


def _features(recipe: Recipe, feed: Feed, count: int) -> np.ndarray:
    seed_everything(recipe.split.seed)  # a backbone without weights must not follow the training seed
    name = recipe.split.cluster_backbone
    backbone = build_backbone(name, recipe.input_shape, pretrained=True) if name else backbone_for(recipe, True)
    backbone.to(feed.device).lay_out()
    cache = FeatureCache(feed, name or recipe.backbone, backbone.eval().state_dict().values(), (backbone.width,))
    return np.array(cache.get(torch.arange(count), "attributes", np.float32, lambda images: backbone(images / 255)))
