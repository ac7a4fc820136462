"""The split that a recipe asks for, with what is to be said about it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from medlt.data.checks.classes import split_gaps
from medlt.data.manifest import Manifest
from medlt.data.splits.protocols import apply_protocol
from medlt.data.splits.stratified import make_split
from medlt.recipe.schema import Recipe
from medlt.run.findings import Finding

_RANDOM_FEATURES = Finding(
    kind="protocol_features",
    level="warning",
    message="The attributes are clusters of an untrained network's features, and say little about presentation.",
    advice="Use --set split.cluster_backbone=resnet50 for pictures, or metadata with split.attributes.",
)


def choose_split(
    manifest: Manifest, recipe: Recipe, features: Callable[[], np.ndarray]
) -> tuple[pd.DataFrame, Manifest]:
    """The split, and the manifest with its findings. Only a long-tail protocol asks for the images' `features`."""
    settings = recipe.split
    if settings.protocol is None:
        split = make_split(manifest, settings)
        findings = [*split_gaps(manifest, split), *_validation_limits(recipe)]
        return split, replace(manifest, findings=[*manifest.findings, *findings])
    split, findings, flow = apply_protocol(manifest, settings, features)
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
