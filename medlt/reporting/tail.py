"""Head, medium and tail: what stands in for a line per disease when there are too many."""

from dataclasses import dataclass

import numpy as np

from medlt.errors import listing
from medlt.metrics.intervals import Estimate
from medlt.metrics.overall import Scores, balanced_accuracy
from medlt.reporting.blocks import Table, stacked
from medlt.reporting.results import Results
from medlt.reporting.wording import counted, percent

_HEAD_ABOVE, _TAIL_BELOW = 100, 20  # images. Unlike thirds, fixed limits never part two classes of one size


@dataclass(frozen=True)
class Stretch:
    """The classes in one range of sizes."""

    title: str
    classes: list[int]

    def sensitivity(self, scores: Scores, groups: np.ndarray) -> Estimate:
        return balanced_accuracy([scores.classes[index]["sensitivity"] for index in self.classes], groups)


def stretches(results: Results) -> list[Stretch]:
    """By a fold's training images or, for another tool's model, by the scored images."""
    models = len(results.info.models)
    sizes = results.training_counts / models if models else np.array(results.class_images)
    images = "training images" if models else f"{results.part} images"
    members = {
        stacked("Head", f"over {_HEAD_ABOVE} {images}"): sizes > _HEAD_ABOVE,
        stacked("Medium", f"{_TAIL_BELOW} to {_HEAD_ABOVE} {images}"): (sizes >= _TAIL_BELOW) & (sizes <= _HEAD_ABOVE),
        stacked("Tail", f"under {_TAIL_BELOW} {images}"): sizes < _TAIL_BELOW,
    }
    return [Stretch(title, np.flatnonzero(own).tolist()) for title, own in members.items() if own.any()]


def stretch_table(results: Results) -> Table:
    rows = []
    for stretch in stretches(results):
        found = [results.scores.classes[index]["sensitivity"] for index in stretch.classes]
        counts = len(found), sum(each.known for each in found), sum(each.value == 0 for each in found)
        mean = percent(stretch.sensitivity(results.scores, results.cases.groups))
        rows.append([stretch.title, *(f"{count:,}" for count in counts), stacked(*mean)])
    return Table(["", "Diseases", "Tested", "Never found", "Mean sensitivity"], rows)


def never_found(results: Results) -> str:
    """A sentence that names those with most cases."""
    found = [figures["sensitivity"] for figures in results.scores.classes]
    missed = sorted((index for index, own in enumerate(found) if own.value == 0), key=lambda index: -found[index].n)
    tested = counted(sum(own.known for own in found), "tested disease")
    if not missed:
        return f"Each of the {tested} was found at least once."
    names = listing((f"{results.names[i]} ({counted(found[i].n, results.unit_noun)})" for i in missed), 3)
    return f"The model never found {len(missed):,} of the {tested}: {names}."
