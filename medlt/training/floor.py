"""The linear probe from which a head starts, and to which a run falls back where fine-tuning does no better."""

from typing import NamedTuple

import torch
from torch import Tensor

from medlt import distributed
from medlt.backbones.feed import Feed
from medlt.methods.base import Method, Start
from medlt.methods.probe import LinearProbe
from medlt.recipe.schema import Recipe
from medlt.training.feature_cache import frozen_features
from medlt.training.inputs import inputs_for
from medlt.training.stopwatch import phase
from medlt.training.validation import Fold, Validation, validate

_INVERSE_PENALTIES = (3, 0.75, 12)  # the usual one first
IMAGES_BEFORE_FINE_TUNING = 1000  # with more data than this, fine-tuning wins and the probe is only its start


class Floor(NamedTuple):
    method: Method
    start: Start
    validation: Validation


@phase("probe")
@torch.no_grad()
def fit_floor(method: Method, recipe: Recipe, feed: Feed, fold: Fold) -> Floor:
    """Fit `method` on unaugmented training images."""
    assert isinstance(method, LinearProbe)
    method.to(feed.device).eval().backbone.lay_out()
    inputs, labels = inputs_for(method, recipe, feed), fold.pool.labels

    def compute(positions: Tensor) -> Tensor:
        with inputs.attached():
            return method.backbone.eval()(inputs.plain(positions))

    cache = frozen_features(method.backbone, feed, recipe.backbone, compute)
    chosen = _taking_turns(labels, IMAGES_BEFORE_FINE_TUNING) if recipe.epochs else torch.arange(len(labels))
    positions = torch.cat([fold.training_positions[chosen], fold.validation_positions])
    cache.fill(positions)
    features, held_out = cache(positions).cpu().tensor_split([len(chosen)])
    answers = fold.pool.answers[chosen]
    weight, bias, validation = distributed.on_main(lambda: _best_probe(method, features, answers, held_out, fold))
    targets = method.batch_of(features, answers).targets
    start = Start(weight, bias, targets.T @ features / targets.sum(0).clamp(min=1)[:, None])
    method.cpu().start_from(start)
    return Floor(method, start, validation)


def _best_probe(
    method: LinearProbe, features: Tensor, answers: Tensor, held_out: Tensor, fold: Fold
) -> tuple[Tensor, Tensor, Validation]:
    """The usual penalty stands unless another is clearly better, since a few validation images prefer one by chance."""
    probes, no_prior = [], method.declared_prior().cpu().double().numpy()
    for inverse_penalty in _INVERSE_PENALTIES:
        weight, bias = method.fit(features, answers, inverse_penalty, fold.ordinal)
        probes.append((weight, bias, validate((held_out @ weight.T + bias).numpy(), fold, no_prior)))
    better = [probe for probe in probes[1:] if probe[2].clearly_beats(probes[0][2], fold.validation_groups)]
    return min(better, key=lambda probe: probe[2].log_loss, default=probes[0])


def _taking_turns(labels: Tensor, count: int) -> Tensor:
    """Classes take turns, so that rare ones give all that they have. The choice is the same for every seed."""
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    sorted_labels, by_class = labels[order].sort(stable=True)
    turns = torch.arange(len(labels)) - torch.searchsorted(sorted_labels, sorted_labels)
    least_turns = 5  # so that hundreds of classes still give several images each
    return order[by_class[turns <= max(int(turns.sort().values[:count][-1]), least_turns - 1)]].sort().values
