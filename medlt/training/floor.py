"""The linear probe from which a head starts, and to which a run falls back where fine-tuning does no better."""

from collections.abc import Callable
from typing import NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear

from medlt import distributed
from medlt.backbones.feed import Feed
from medlt.backbones.pooling import Pooling
from medlt.data.augmentation.operations import shrunk
from medlt.methods.base import Method, Start
from medlt.methods.probe import LinearProbe, fit_probe
from medlt.recipe.schema import Recipe
from medlt.run.models import PoolingKind
from medlt.training.case_inputs import pictures_in_a_step
from medlt.training.feature_cache import frozen_features
from medlt.training.inputs import inputs_for
from medlt.training.poolings import PICTURES_AT_ONCE, fitted_pooling, pooled
from medlt.training.stopwatch import phase
from medlt.training.validation import Fold, Validation, validate

USUAL_INVERSE_PENALTY = 3
_INVERSE_PENALTIES = (USUAL_INVERSE_PENALTY, 0.75, 12)
IMAGES_BEFORE_FINE_TUNING = 1000  # with more data than this, fine-tuning wins and the probe is only its start


class Floor(NamedTuple):
    method: Method
    start: Start
    inverse_penalty: float
    logits: np.ndarray  # of the validation images
    picture_weights: Tensor  # by position in the feed, where the rows are cases
    fitted_on: np.ndarray  # positions among the training images
    refitted: Callable[[np.ndarray], np.ndarray]  # from a mask of those, to the validation logits of a fit on them

    def validation(self, fold: Fold) -> Validation:
        return validate(self.logits, fold, fold.task.neutral_prior)


@phase("probe")
@torch.no_grad()
def fit_floor(
    method: Method,
    recipe: Recipe,
    feed: Feed,
    fold: Fold,
    inverse_penalty: float | None = None,
    kind: PoolingKind | None = None,
) -> Floor:
    """Fit `method` on unaugmented training images. Validation chooses the penalty and pooling, unless given."""
    assert isinstance(method, LinearProbe)
    method.to(feed.device).eval().backbone.lay_out()
    inputs, labels = inputs_for(method, recipe, feed), fold.pool.labels

    side = recipe.probe_size if recipe.probe_size != recipe.image.size else None

    def compute(positions: Tensor) -> Tensor:
        with inputs.attached():
            return method.backbone.eval()(shrunk(inputs.plain(positions), side))

    cache = frozen_features(method.backbone, feed, f"{recipe.backbone} {side}" if side else recipe.backbone, compute)
    chosen = taking_turns(fold.strata, IMAGES_BEFORE_FINE_TUNING) if recipe.epochs else torch.arange(len(labels))
    positions = torch.cat([fold.training_positions[chosen], fold.validation_positions])
    cache.fill(feed.pictures(positions))
    answers, picture_weights = fold.pool.answers[chosen], torch.ones(len(feed.images))

    def best_pooling() -> tuple[Pooling, Tensor]:
        # A few validation cases can prefer the mean by chance, and that loses more than a wrong penalty does.
        offered = get_args(PoolingKind)[: None if fold.validation_can_choose else 1]
        kinds = [kind] if kind else offered if recipe.pooling == "auto" else [recipe.pooling]
        sample = taking_turns(labels, min(int(PICTURES_AT_ONCE / feed.mean_size), len(chosen)))
        pictures = cache(feed.pictures(fold.training_positions[sample])).cpu()
        poolings = [fitted_pooling(own, recipe, feed, pictures, fold, sample) for own in kinds]
        features, logits = [pooled(own, cache, feed, positions)[0] for own in poolings], []
        for training, held_out in (own.tensor_split([len(chosen)]) for own in features):
            logits.append(linear(held_out, *method.fit(training, answers, USUAL_INVERSE_PENALTY, fold.ordinal)).numpy())
        return poolings[best := _best(logits, fold)], features[best]

    method.case_pooling, found = distributed.on_main(best_pooling) if feed.cases else (None, cache(positions).cpu())
    features, held_out = found.tensor_split([len(chosen)])
    if feed.cases and method.case_pooling and recipe.epochs:  # training must choose among a large case's pictures
        is_large = torch.tensor(feed.cases.sizes) > pictures_in_a_step(feed.mean_size)
        large = fold.training_positions[is_large[fold.training_positions]]
        picture_weights[feed.pictures(large)] = pooled(method.case_pooling, cache, feed, large)[1]

    def fit(penalty: float, rows: slice | np.ndarray = slice(None)) -> tuple[Tensor, Tensor]:
        if fold.environments is None:
            return method.fit(features[rows], answers[rows], penalty, fold.ordinal)
        return fit_probe(features[rows], answers[rows], penalty, fold.ordinal, fold.environments[chosen][rows])

    def fitted() -> tuple[float, Tensor, Tensor]:
        if fold.environments is not None:  # validation has the shortcut too, and would choose the penalty that keeps it
            return USUAL_INVERSE_PENALTY, *fit(USUAL_INVERSE_PENALTY)
        penalties = [inverse_penalty] if inverse_penalty else _INVERSE_PENALTIES[: None if len(held_out) else 1]
        probes = [(own, *fit(own)) for own in penalties]
        return probes[_best([(held_out @ weight.T + bias).numpy() for _, weight, bias in probes], fold)]

    penalty, weight, bias = distributed.on_main(fitted)
    targets = method.batch_of(features, answers).targets
    start = Start(weight, bias, targets.T @ features / targets.sum(0).clamp(min=1)[:, None])
    method.cpu().start_from(start)

    def refitted(mask: np.ndarray) -> np.ndarray:
        own = (weight, bias) if mask.all() else fit(penalty, mask)
        return (held_out @ own[0].T + own[1]).numpy()

    return Floor(
        method, start, penalty, (held_out @ weight.T + bias).numpy(), picture_weights, chosen.numpy(), refitted
    )


def _best(logits: list[np.ndarray], fold: Fold) -> int:
    """The first stands unless another is clearly better, since a few validation images prefer one by chance."""
    if len(logits) == 1:
        return 0
    found = [validate(own, fold, fold.task.neutral_prior) for own in logits]
    better = [place for place, own in enumerate(found) if own.clearly_beats(found[0], fold.validation_groups)]
    return min(better, key=lambda place: found[place].log_loss, default=0)


def taking_turns(labels: Tensor, count: int) -> Tensor:
    """Classes take turns, so that rare ones give all that they have. The choice is the same for every seed."""
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    sorted_labels, by_class = labels[order].sort(stable=True)
    turns = torch.arange(len(labels)) - torch.searchsorted(sorted_labels, sorted_labels)
    least_turns = 5  # so that hundreds of classes still give several images each
    return order[by_class[turns <= max(int(turns.sort().values[:count][-1]), least_turns - 1)]].sort().values
