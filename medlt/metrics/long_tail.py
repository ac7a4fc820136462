"""Accuracy and precision for Many, Medium and Few classes and attributes, as in the IFL paper: one label per image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from medlt.metrics.cases import Cases
from medlt.metrics.intervals import Estimate, mean_over_classes, proportion

BANDS = ("Many", "Medium", "Few")


@dataclass(frozen=True)
class Band:
    of: str  # "classes" or "attributes"
    name: str
    classes: list[int]
    cases: int
    accuracy: Estimate
    precision: Estimate  # the mean PPV of the classes that were predicted at all


def classes_by_band(training_counts: np.ndarray) -> dict[str, list[int]]:
    """Thirds by training count. Two classes are Many and Few."""
    ranked = np.argsort(-training_counts, kind="stable")
    thirds = np.array_split(ranked, 3) if len(ranked) > 2 else [ranked[:1], ranked[:0], ranked[1:]]
    return {name: own.tolist() for name, own in zip(BANDS, thirds, strict=True) if len(own)}


def class_bands(cases: Cases, training_counts: np.ndarray) -> list[Band]:
    return [_band("classes", name, cases, own) for name, own in classes_by_band(training_counts).items()]


def attribute_bands(cases: Cases) -> list[Band]:
    """Each band is scored as a test set of its own."""
    members = {name: (cases.metadata["attribute_band"] == name).to_numpy() for name in BANDS}
    return [_band("attributes", name, cases[own], range(cases.classes)) for name, own in members.items() if own.any()]


def _band(of: str, name: str, cases: Cases, classes: Sequence[int]) -> Band:
    right, inside = cases.labels == cases.predicted, cases.truth(classes) == 1
    ppvs = [proportion(right, cases.groups, cases.predicted == index) for index in classes]
    accuracy, precision = proportion(right, cases.groups, inside), mean_over_classes(ppvs, cases.groups)
    return Band(of, name, list(classes), int(inside.sum()), accuracy, precision)
