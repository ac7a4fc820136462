"""Find a shortcut that no column names, from features and labels alone.

XRM (Pezeshki et al., ICML 2024) proposes, for each class, which images only look like it. Its mistakes also hold every
hard case, so a mixture of two clusters then refines the proposal, and tests whether it is a trace in the images.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.decomposition import PCA

from medlt.metrics.attributes import revealed
from medlt.metrics.intervals import mean_over_classes

LEAST_IMAGES = 20  # of a class, and outside it
_MOST_CLASSES = 30  # the commonest
_COMPONENTS, _IMAGES_PER_COMPONENT = 48, 10
_TWIN_STEPS, _TWIN_RATE, _MOMENTUM = 100, 3.0, 0.9
_MIXTURE_STEPS = 30
# What a clear shortcut needs. One bell curve that is cut in two has a separation of about 3.
_CLEAR_SEPARATION, _CLEAR_GAP = 5, 0.5


class Environments(NamedTuple):
    """The images in two sets: those with a trace that goes with the class `target`, and those without."""

    target: int
    scores: np.ndarray  # the log odds that each image has the trace
    separation: float  # of the two sets, in standard deviations
    gap: float  # the trace's share in that class, less its share among the other images
    is_clear: bool = False

    @property
    def has_trace(self) -> np.ndarray:
        return self.scores > 0


def discover(features: np.ndarray, present: np.ndarray) -> Environments | None:
    """The strongest division, clear or not. `present` is boolean, (images, classes). None if the images are too few."""
    counts = present.sum(0)
    classes = np.argsort(-counts, kind="stable")[:_MOST_CLASSES]
    classes = classes[np.minimum(counts, len(present) - counts)[classes] >= LEAST_IMAGES]
    if not len(classes) or not features.std(0).any():
        return None
    components = min(_COMPONENTS, len(features) // _IMAGES_PER_COMPONENT, features.shape[1])
    points = PCA(components, random_state=0).fit_transform(features / (features.std(0) + 1e-6)).astype(float)
    points /= np.sqrt(points.var(0).sum())
    coarse, fine = (_Mixture(points[:, :width], present[:, classes]) for width in (components // 2 + 1, components))
    found = []
    for target, (first, second) in zip(
        classes, twin_calls(points, present[:, classes]).transpose(2, 0, 1), strict=True
    ):
        for start in (first, coarse.fit(second)[0] > 0):  # with fewer components, EM settles wrongly less often
            (scores, separation), sick = fine.fit(start), present[:, target]
            gap = (scores[sick] > 0).mean() - (scores[~sick] > 0).mean()
            found.append(Environments(int(target), scores * np.sign(gap), separation, abs(gap)))
    found.sort(key=lambda own: -own.separation * own.gap)
    clear = (own._replace(is_clear=True) for own in found if _is_clear(own, points, present))
    return next(clear, found[0] if found[0].gap else None)


def twin_calls(points: np.ndarray, present: np.ndarray) -> np.ndarray:
    """XRM, for each class against the rest: what each of two linear heads calls each image, (2, images, classes).

    Each head learns from half of the images. A label gives way to the other head's answer as often as that is sure.
    """
    random, count = np.random.default_rng(0), len(points)
    inputs, half = np.c_[points, np.full(count, 0.3)], random.random((count, 1)) < 0.5
    weights, velocity = np.zeros((2, 2, inputs.shape[1], present.shape[1]))
    for _ in range(_TWIN_STEPS):
        answers, shares = expit(inputs @ weights), present.mean(0).clip(1 / count, 1 - 1 / count)
        balanced = np.stack([half, ~half]) / np.where(present, shares, 1 - shares) / count
        velocity = _MOMENTUM * velocity + inputs.T @ (balanced * (answers - present))
        weights = weights - _TWIN_RATE * velocity
        held_out = np.where(half, answers[1], answers[0])
        present = np.where(random.random(present.shape) < abs(2 * held_out - 1), held_out > 0.5, present)
    return inputs @ weights > 0


class _Mixture:
    """Two Gaussian clusters along a direction in which images vary within their classes, in other shares in each."""

    def __init__(self, points: np.ndarray, present: np.ndarray) -> None:
        self.points, self.classes = points, np.c_[present, np.ones(len(points))]
        self.by_class = np.linalg.pinv(self.classes)
        self.within_classes = np.linalg.pinv(points - self.classes @ (self.by_class @ points))

    def fit(self, start: np.ndarray) -> tuple[np.ndarray, float]:
        """By EM: each image's log odds of the cluster that began as `start`, and the clusters' separation."""
        member = start.clip(1e-6, 1 - 1e-6)
        for _ in range(_MIXTURE_STEPS):
            place = self.points @ (self.within_classes @ member)
            high, low = np.average(place, weights=member), np.average(place, weights=1 - member)
            variance = np.mean(member * (place - high) ** 2 + (1 - member) * (place - low) ** 2) + 1e-12
            prior = (self.classes @ (self.by_class @ member)).clip(0.02, 0.98)
            scores = np.log(prior / (1 - prior)) + (high - low) * (place - (high + low) / 2) / variance
            member = expit(scores).clip(1e-6, 1 - 1e-6)
        return scores, float((high - low) / np.sqrt(variance))


def _is_clear(found: Environments, points: np.ndarray, present: np.ndarray) -> bool:
    """Wrong labels divide classes just as a trace does. But then nothing in either set tells the exceptions apart."""
    if found.separation < _CLEAR_SEPARATION or found.gap < _CLEAR_GAP:
        return False
    mostly_traced = 2 * present[found.has_trace].sum(0) >= present.sum(0)
    expected = np.asarray(present[:, mostly_traced].any(1, keepdims=True))
    in_each = revealed(points, expected, found.has_trace, images := np.arange(len(points)))[0]
    return len(in_each) == 2 and mean_over_classes(in_each, images).low > 0.5
