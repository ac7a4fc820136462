"""The figures of every class and their means, however many labels an image has."""

from dataclasses import dataclass, replace
from math import hypot

import numpy as np

from medlt.metrics.cases import Cases
from medlt.metrics.detection import auroc, average_precision, detection
from medlt.metrics.intervals import TINY_CLASS, Estimate, bounded, mean_over_classes

Figures = dict[str, Estimate]  # by the names in metrics.csv


@dataclass(frozen=True)
class Performance:
    classes: list[Figures]
    overall: Figures


def score_classes(cases: Cases) -> list[Figures]:
    found, groups = [], cases.groups
    for index, (truth, calls, scores) in enumerate(
        zip(cases.truths.T, cases.calls.T, cases.probabilities.T, strict=True)
    ):
        complete = cases.complete_truth([index])
        ranking = {
            "auroc": auroc(truth, scores, groups),
            "average_precision": average_precision(complete, scores, groups),
        }
        found.append(vars(detection(truth, calls, groups, complete)) | ranking)
    return found


def mean_figure(classes: list[Figures], name: str, groups: np.ndarray) -> Estimate:
    """The mean over the classes that have cases."""
    tested = [own for own in classes if own["sensitivity"].known]
    figures, found = [own[name] for own in tested], [own["sensitivity"] for own in tested]
    if name == "sensitivity":
        return balanced_accuracy(found, groups)
    mean = _with_tiny_classes(mean_over_classes(figures, groups), figures, found)
    if name == "average_precision" and mean.known:
        # A case counts itself as a hit, so few cases give too high a figure. That does not average out over classes.
        excess = float(np.mean([own.value / own.assumed_size for own in figures if own.known]))
        return replace(mean, low=max(mean.low - excess, 0))
    return mean


def unpaired_difference(first: Estimate, second: Estimate) -> Estimate:
    """`second` minus `first` on other cases, with their margins added in quadrature (MOVER)."""
    value = second.value - first.value
    below = hypot(second.value - second.low, first.high - first.value)
    above = hypot(second.high - second.value, first.value - first.low)
    return Estimate(value, value - below, value + above, first.n + second.n, first.groups + second.groups)


def balanced_accuracy(sensitivities: list[Estimate], groups: np.ndarray) -> Estimate:
    known = [estimate for estimate in sensitivities if estimate.known]
    mean = mean_over_classes(known, groups)
    if not known or min(estimate.groups for estimate in known) > TINY_CLASS:
        return mean
    # One or two groups cannot show a class's spread, so the mean is held to the precision of a plain proportion.
    plain = bounded(mean.value, np.sqrt([mean.value * (1 - mean.value) / mean.assumed_size]), mean.assumed_size, groups)
    return _with_tiny_classes(
        replace(mean, low=min(mean.low, plain.low), high=max(mean.high, plain.high)), known, known
    )


def _with_tiny_classes(mean: Estimate, figures: list[Estimate], sensitivities: list[Estimate]) -> Estimate:
    """A class of one or two groups shows no spread of its own, so in a difference the spread between classes counts."""
    known = [(own.value, size.groups) for own, size in zip(figures, sensitivities, strict=True) if own.known]
    between = [(value - mean.value) / len(known) for value, groups in known if groups <= TINY_CLASS]
    return replace(mean, influence=np.r_[mean.influence, between])
