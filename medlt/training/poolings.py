"""The poolings that a member can start from, fitted to frozen features."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.nn.utils.rnn import pad_sequence

from medlt.backbones.feed import Feed
from medlt.backbones.pooling import Pooling
from medlt.methods.base import smoothed
from medlt.methods.probe import TO_A_NEIGHBOUR
from medlt.recipe.schema import Recipe
from medlt.run.models import PoolingKind, PoolingSpec
from medlt.training.validation import Fold

PICTURES_AT_ONCE = 20_000  # whose features are held in memory
_INVERSE_PENALTY, _ITERATIONS = 2, 40
Features = Callable[[Tensor], Tensor]  # of the pictures at these positions


def fitted_pooling(
    kind: PoolingKind, recipe: Recipe, feed: Feed, features: Tensor, fold: Fold, chosen: Tensor
) -> Pooling:
    """`features` are those of the pictures of the `chosen` training cases."""
    assert feed.cases
    data, views = recipe.data, dict.fromkeys(view for source in feed.cases.sources for view in source.views or [""])
    known = tuple(sorted(views) if data.case_column else views)  # projections keep the order in which they were named
    spec = PoolingSpec(kind=kind, views=known, case_column=data.case_column, view_column=data.view_column)
    pooling = Pooling(spec, features.shape[1], len(fold.task.codes), recipe.image.slices)
    spread = features.std(0, correction=0)
    pooling.centre.copy_(features.mean(0))
    pooling.spread.copy_(torch.where(spread > 1e-6 * spread.max(), spread, 1) * features.shape[1] ** 0.5)
    if kind == "attention":
        truths = torch.tensor(fold.training_truths).float()[chosen]
        _fit_attention(pooling, features, feed.views(fold.training_positions[chosen]), truths, fold)
    return pooling


def pooled(pooling: Pooling, features: Features, feed: Feed, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The features of these cases, and the weights of their pictures."""
    assert feed.cases
    cases, weights = [torch.empty(0, pooling.width)], [torch.empty(0)]
    for part in rows.split(PICTURES_AT_ONCE // int(feed.cases.sizes.max())) if len(rows) else ():
        own, own_weights = pooling.of_cases(features(feed.pictures(part)).cpu(), feed.views(part))
        cases.append(own)
        weights += own_weights
    return torch.cat(cases), torch.cat(weights)


@torch.enable_grad()
def _fit_attention(
    pooling: Pooling, features: Tensor, views: list[tuple[str, ...]], truths: Tensor, fold: Fold
) -> None:
    """As a linear probe whose weights also give each picture's evidence, from which attention follows.

    It starts as the mean. Attention with weights of its own for every feature overfits a few hundred cases.
    """
    places = [pooling.places(pooling.view_numbers(own)) for own in views]
    pictures, batches = features.split([*map(len, places)]), []
    octaves = torch.tensor([len(own).bit_length() for own in places])  # cases of like size are padded together
    for octave in octaves.unique():
        rows = (octaves == octave).nonzero()[:, 0]
        parts = [pictures[row] for row in rows], [places[row] for row in rows]
        present = pad_sequence([torch.ones(len(own), dtype=torch.bool) for own in parts[0]], batch_first=True)
        batches.append((*(pad_sequence(own, batch_first=True) for own in parts), present))
    loss_of, bias = _balanced_loss(truths[octaves.argsort(stable=True)], fold), torch.zeros(truths.shape[1])
    penalised = [pooling.evidence, pooling.linear, pooling.output, pooling.shift]
    optimizer = torch.optim.LBFGS(
        [*penalised, bias.requires_grad_()], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        pooling.zero_grad()
        optimizer.zero_grad()
        cases = torch.cat([pooling(*batch)[0] for batch in batches])
        loss = loss_of((cases - pooling.centre) / pooling.spread @ pooling.evidence + bias)
        loss = loss + sum(own.square().sum() for own in penalised) / (2 * _INVERSE_PENALTY * len(truths))
        loss.backward()
        return loss.detach()

    optimizer.step(objective)
    pooling.zero_grad()


def _balanced_loss(truths: Tensor, fold: Fold) -> Callable[[Tensor], Tensor]:
    """As the probe's: each class weighs the same, or each finding's cases as much as its other images."""
    present, absent = (own / own.sum(0).clamp(min=1) for own in ((truths == 1).float(), (truths == 0).float()))
    if not fold.task.exclusive:
        weights = (present + absent) / 2 / truths.shape[1] ** 0.5
        return lambda logits: binary_cross_entropy_with_logits(logits, truths.nan_to_num(), weights, reduction="sum")
    targets = smoothed(present / truths.shape[1], TO_A_NEIGHBOUR * fold.ordinal)
    return lambda logits: cross_entropy(logits, targets, reduction="sum")
