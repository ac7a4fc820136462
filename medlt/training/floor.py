"""The linear probe from which a head starts, and to which a run falls back where fine-tuning does no better."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from medlt import distributed
from medlt.methods.base import Method, Start
from medlt.methods.probe import fit_probe
from medlt.models.feed import Feed
from medlt.recipe.schema import Recipe
from medlt.training.feature_cache import frozen_features
from medlt.training.inputs import inputs_for
from medlt.training.stopwatch import phase
from medlt.training.validation import Fold, Validation, validate

_FREEDOMS = (3, 0.75, 12)  # the usual one first; docs/tuning.md has the evidence
_IMAGES_BEFORE_FINE_TUNING = 1000  # with more data than this, fine-tuning wins and the probe is only its start


class Floor(NamedTuple):
    method: Method
    start: Start
    validation: Validation


@phase("probe")
@torch.no_grad()
def fit_floor(method: Method, recipe: Recipe, feed: Feed, fold: Fold) -> Floor:
    """Fit `method`, which is a `LinearProbe`, on unaugmented training images."""
    method.to(feed.device).eval().backbone.lay_out()
    inputs, labels = inputs_for(method, recipe, feed), fold.pool.labels

    def compute(positions: Tensor) -> Tensor:
        with inputs.attached():
            return method.backbone.eval()(inputs.plain(positions))

    cache = frozen_features(method.backbone, feed, recipe.backbone, compute)
    chosen = _taking_turns(labels, _IMAGES_BEFORE_FINE_TUNING) if recipe.epochs else torch.arange(len(labels))
    positions, labels = torch.cat([fold.training_positions[chosen], fold.validation_positions]), labels[chosen]
    cache.fill(positions)
    features, held_out = cache(positions).cpu().tensor_split([len(chosen)])
    weight, bias, validation = distributed.on_main(lambda: _best_probe(features, labels, held_out, fold))
    start = Start(weight, bias, torch.zeros_like(weight).index_add(0, labels, features) / labels.bincount()[:, None])
    method.cpu().start_from(start)
    return Floor(method, start, validation)


def _best_probe(features: Tensor, labels: Tensor, held_out: Tensor, fold: Fold) -> tuple[Tensor, Tensor, Validation]:
    """The usual penalty stands unless another is clearly better, since a few validation images prefer one by chance."""
    probes, uniform = [], np.full(len(fold.task.codes), 1 / len(fold.task.codes))
    for freedom in _FREEDOMS:
        weight, bias = fit_probe(features, labels, freedom, fold.ordinal)
        probes.append((weight, bias, validate((held_out @ weight.T + bias).numpy(), fold, uniform)))
    better = [probe for probe in probes if probe[2].clearly_beats(probes[0][2], fold.validation_groups)]
    return min(better, key=lambda probe: probe[2].log_loss, default=probes[0])


def _taking_turns(labels: Tensor, count: int) -> Tensor:
    """Classes take turns, so that rare ones give all that they have. The choice is the same for every seed."""
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    sorted_labels, by_class = labels[order].sort(stable=True)
    turns = torch.arange(len(labels)) - torch.searchsorted(sorted_labels, sorted_labels)
    least_turns = 5  # so that hundreds of classes still give several images each
    return order[by_class[turns <= max(int(turns.sort().values[:count][-1]), least_turns - 1)]].sort().values
