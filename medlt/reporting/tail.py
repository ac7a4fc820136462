"""Head, medium and tail: what stands in for a line per disease when there are too many."""

from dataclasses import dataclass

import numpy as np

from medlt.errors import listing
from medlt.metrics.intervals import Estimate
from medlt.metrics.overall import Performance, mean_figure
from medlt.reporting.blocks import Table, stacked
from medlt.reporting.results import Results
from medlt.reporting.wording import LABELS, counted, figure, plural


@dataclass(frozen=True)
class Stretch:
    """The classes in one range of sizes."""

    name: str
    sizes: str
    classes: list[int]

    @property
    def title(self) -> str:
        return stacked(self.name, self.sizes)

    def mean(self, scores: Performance, groups: np.ndarray, name: str) -> Estimate:
        return mean_figure([scores.classes[index] for index in self.classes], name, groups)


def stretches(results: Results) -> list[Stretch]:
    """Unlike thirds, fixed limits never part two classes of one size."""
    sizes, head, tail, style, unit = results.view.class_sizes()
    images = f"{unit}{'training' if results.info.models else results.part} {results.row_noun}s"
    members = {
        ("Head", f"over {style.format(head)} {images}"): sizes > head,
        ("Medium", f"{style.format(tail)} to {style.format(head)} {images}"): (sizes >= tail) & (sizes <= head),
        ("Tail", f"under {style.format(tail)} {images}"): sizes < tail,
    }
    return [Stretch(*title, np.flatnonzero(own).tolist()) for title, own in members.items() if own.any()]


def stretch_table(results: Results) -> Table:
    rows, scores, names = [], results.scores, results.view.stretch_figures
    for stretch in stretches(results):
        found = [scores.classes[index]["sensitivity"] for index in stretch.classes]
        counts = len(found), sum(each.known for each in found), sum(each.value == 0 for each in found)
        means = [stacked(*figure(name, stretch.mean(scores, results.cases.groups, name))) for name in names]
        chance = [results.chance_level(stretch.classes)] if "average_precision" in names else []
        rows.append([stretch.title, *(f"{count:,}" for count in counts), *means, *chance])
    titles = [
        *(LABELS.get(f"mean_{name}", f"Mean {LABELS[name]}") for name in names),
        *(["By chance"] if chance else []),
    ]
    header = ["", plural(results.noun).capitalize(), "Tested", "Never found", *titles]
    caption = f"Means over the {plural(results.noun)}, by how common they are"
    return Table(header, rows, caption=caption, look="main", drawn=[stretch.name for stretch in stretches(results)])


def never_found(results: Results) -> str:
    """A sentence on the classes that were never found, naming those with most cases."""
    found = [figures["sensitivity"] for figures in results.scores.classes]
    missed = sorted((index for index, own in enumerate(found) if own.value == 0), key=lambda index: -found[index].n)
    tested = counted(sum(own.known for own in found), f"tested {results.noun}")
    if not missed:
        return f"Each of the {tested} was found at least once."
    names = listing((f"{results.names[i]} ({counted(found[i].n, results.unit_noun)})" for i in missed), 3)
    return f"The model never found {len(missed):,} of the {tested}: {names}."
