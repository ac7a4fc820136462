"""Refit the linear probe on growing shares of its training groups. No image passes through a network again."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from medlt import distributed
from medlt.metrics.detection import auroc
from medlt.metrics.intervals import Estimate, bounded, paired_difference
from medlt.run.contents import of_fold
from medlt.run.learning_curve import ClassCurve, Interval, LearningCurve
from medlt.training.floor import Floor
from medlt.training.session import Session
from medlt.training.stopwatch import phase
from medlt.training.validation import Fold

_PARTS = (8, 4, 2, 1)  # the shares are one over these
_MOST_DRAWS = 4  # of each share


@phase("probe")
def record_learning_curve(session: Session, fold: Fold, floor: Floor) -> None:
    """A run keeps the curve of the first fold's probe that saw most images.

    One that starts from another run has none: its features may have been trained on these very images.
    """
    info, task, chosen = session.info, fold.task, floor.fitted_on
    covered = info.learning_curve.training_images if info.learning_curve else 0
    if session.recipe.init or info.models or len(chosen) <= covered or not len(fold.validation_truths):
        return
    groups = of_fold(session.split, fold.number).loc[fold.training_positions.numpy()[chosen], "group"]

    def score(mask: np.ndarray) -> np.ndarray:
        return task.probabilities(floor.refitted(mask), 1.0, 0.0)

    training = fold.training_truths[chosen], pd.factorize(groups)[0]
    info.learning_curve = distributed.on_main(
        lambda: learning_curve(score, info.classes, *training, fold.validation_truths, fold.validation_groups)
    )


def learning_curve(
    score: Callable[[np.ndarray], np.ndarray],
    codes: list[str],
    truths: np.ndarray,
    groups: np.ndarray,
    validation_truths: np.ndarray,
    validation_groups: np.ndarray,
) -> LearningCurve:
    """`score` fits on the training images that a mask marks, and gives the validation images' probabilities."""
    present = pd.DataFrame(truths == 1).groupby(groups).any()
    group_of = present.index.get_indexer(groups)
    shares = [list(draws(present.to_numpy(), parts)) for parts in _PARTS]
    scores = [[score(drawn[group_of]) for drawn in share] for share in shares]
    classes = {}
    for index, (code, truth) in enumerate(zip(codes, validation_truths.T, strict=True)):
        if present[index].any() and (truth == 1).any() and (truth == 0).any():
            points = [_mean_auroc(truth, [own[:, index] for own in share], validation_groups) for share in scores]
            classes[code] = ClassCurve(
                groups=[np.mean([present[index][drawn].sum() for drawn in share]) for share in shares],
                auroc=list(map(_interval, points)),
                gain=_interval(paired_difference(points[-2], points[-1])),
                validation_groups=len(set(validation_groups[truth == 1])),
            )
    return LearningCurve(training_images=len(truths), classes=classes)


def draws(present: np.ndarray, parts: int) -> Iterator[np.ndarray]:
    """Masks of one in `parts` of the groups, from which classes each has (groups, classes). Each draw has every class.

    Groups are sorted by their rarest class and dealt in turn, so a share holds the smaller ones.
    """
    counts = present.sum(0)
    rarest = np.where(present.any(1), np.where(present, counts, np.inf).argmin(1), -1)
    order = np.lexsort([np.random.default_rng(0).random(len(present)), rarest])
    for turn in range(min(parts, _MOST_DRAWS)):
        drawn = np.zeros(len(present), bool)
        drawn[order[turn::parts]] = True
        for lacking in np.flatnonzero((counts > 0) & ~present[drawn].any(0)):
            drawn[order[present[order, lacking]][turn % counts[lacking]]] = True
        yield drawn


def _mean_auroc(truth: np.ndarray, scores: list[np.ndarray], groups: np.ndarray) -> Estimate:
    each = [auroc(truth, own, groups) for own in scores]
    value, influence = np.mean([own.value for own in each]), np.mean([own.influence for own in each], axis=0)
    return bounded(float(value), influence, each[0].assumed_size, groups)


def _interval(estimate: Estimate) -> Interval:
    return estimate.value, estimate.low, estimate.high
