"""Head, medium and tail: what stands in for a line per disease when there are too many."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from medlt.errors import listing
from medlt.metrics.intervals import Estimate
from medlt.metrics.overall import Performance, mean_figure
from medlt.reporting.blocks import Table, stacked
from medlt.reporting.results import Results
from medlt.reporting.wording import LABELS, NOT_COMPUTABLE, counted, figure, level, plural

_HEAD_ABOVE, _TAIL_BELOW = 100, 20  # images. Unlike thirds, fixed limits never part two classes of one size
_HEAD_SHARE, _TAIL_SHARE = 0.1, 0.01  # for findings, whose datasets are so large that all would be in the head


@dataclass(frozen=True)
class Stretch:
    """The classes in one range of sizes."""

    title: str
    classes: list[int]

    def mean(self, scores: Performance, groups: np.ndarray, name: str) -> Estimate:
        return mean_figure([scores.classes[index] for index in self.classes], name, groups)

    def sensitivity(self, scores: Performance, groups: np.ndarray) -> Estimate:
        return self.mean(scores, groups, "sensitivity")


def stretches(results: Results) -> list[Stretch]:
    """By a fold's training images or, for another tool's model, by the scored images."""
    models = results.info.models
    images = "training images" if models else f"{results.part} images"
    if results.exclusive:
        sizes = results.training_counts / len(models) if models else np.array(results.class_images)
        head, tail, spelled = float(_HEAD_ABOVE), float(_TAIL_BELOW), (str(_HEAD_ABOVE), str(_TAIL_BELOW))
    else:
        sizes = np.mean([model.training_prevalence for model in models], axis=0) if models else results.shares
        head, tail, spelled, images = _HEAD_SHARE, _TAIL_SHARE, (level(_HEAD_SHARE), level(_TAIL_SHARE)), f"of {images}"
    members = {
        stacked("Head", f"over {spelled[0]} {images}"): sizes > head,
        stacked("Medium", f"{spelled[1]} to {spelled[0]} {images}"): (sizes >= tail) & (sizes <= head),
        stacked("Tail", f"under {spelled[1]} {images}"): sizes < tail,
    }
    return [Stretch(title, np.flatnonzero(own).tolist()) for title, own in members.items() if own.any()]


def stretch_table(results: Results) -> Table:
    rows, scores = [], results.scores
    names = ["sensitivity"] if results.exclusive else ["sensitivity", "specificity", "auroc", "average_precision"]
    for stretch in stretches(results):
        found = [scores.classes[index]["sensitivity"] for index in stretch.classes]
        counts = len(found), sum(each.known for each in found), sum(each.value == 0 for each in found)
        means = [stacked(*figure(name, stretch.mean(scores, results.cases.groups, name))) for name in names]
        rows.append([stretch.title, *(f"{count:,}" for count in counts), *means])
        if not results.exclusive:
            rows[-1].append(chance_level(results, stretch.classes))
    means = ["Mean sensitivity"] if results.exclusive else [*(LABELS[name] for name in names), "By chance"]
    header = ["", plural(results.noun).capitalize(), "Tested", "Never found", *means]
    caption = f"Means over the {plural(results.noun)}, by how common they are"
    return Table(header, rows, caption=caption, look="main", drawn=[row[0].split()[0] for row in rows])


def chance_level(results: Results, classes: Iterable[int]) -> str:
    """The mean average precision of guessing: the share of cases that have each finding."""
    shares = [results.shares[index] for index in classes if results.scores.classes[index]["average_precision"].known]
    return f"{np.mean(shares):.{2 if np.mean(shares) >= 0.01 else 3}f}" if shares else NOT_COMPUTABLE


def never_found(results: Results) -> str:
    """A sentence that names those with most cases."""
    found = [figures["sensitivity"] for figures in results.scores.classes]
    missed = sorted((index for index, own in enumerate(found) if own.value == 0), key=lambda index: -found[index].n)
    tested = counted(sum(own.known for own in found), f"tested {results.noun}")
    if not missed:
        return f"Each of the {tested} was found at least once."
    names = listing((f"{results.names[i]} ({counted(found[i].n, results.unit_noun)})" for i in missed), 3)
    return f"The model never found {len(missed):,} of the {tested}: {names}."
