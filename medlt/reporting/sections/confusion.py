"""What each disease was called or, for findings, which occur together. Both are a square of counts."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import ClassVar

import numpy as np

from medlt.metrics.one_label import confusion_matrix
from medlt.metrics.several_labels import co_occurrence
from medlt.recipe.card import TaskName
from medlt.reporting.blocks import Block, Paragraph, Table, stacked
from medlt.reporting.charts import Matrix
from medlt.reporting.sections import Row, Section
from medlt.reporting.sections.figures import titles
from medlt.reporting.wording import of_100

_MOST_COLUMNS, _MOST_DRAWN = 15, 30


class Confusion(Section):
    name, title, position = "confusion", "What each disease was called", 12
    paper_title = "Confusion matrix"
    task: ClassVar[TaskName] = "single-label"
    figure_name, sheet, keys = "confusion_matrix", "confusion", ("label", "predicted")
    down, across, column, as_list = "Reference label", "Predicted label", "called {}", ("Right", "Wrong")
    meaning = (
        "The confusion matrix. Each row is a reference label and each column a predicted one, in {} and as a share of "
        "the row."
    )

    @cached_property
    def _square(self) -> tuple[np.ndarray, np.ndarray]:
        """The counts, and their shares of each row."""
        counts = confusion_matrix(self.results.cases)
        return counts, counts / counts.sum(axis=1, keepdims=True).clip(1)

    def blocks(self) -> Iterator[Block]:
        results, (counts, shares), rows = self.results, self._square, []
        if len(results.codes) > _MOST_COLUMNS:
            for own, row in enumerate(counts):
                others = (i for i in np.argsort(-row, kind="stable")[: np.count_nonzero(row)] if i != own)
                listed = ", ".join(f"{results.names[i]} ({row[i]:,})" for i in others)
                rows.append([results.names[own], f"{row[own]:,}", listed])
            yield Paragraph(f"The counts are {self.units}.")
            yield Table([self.down, *self.as_list], rows, text_columns=3, caption=self.paper_title)
            return
        for name, *row in zip(titles(results), counts, shares, strict=True):
            cells = (stacked(f"{n:,}", f"{of_100(share)}%") if n else "0" for n, share in zip(*row, strict=True))
            rows.append([name, *cells])
        yield Paragraph(self.meaning.format(self.units))
        header = [self.down, *map(self.column.format, results.codes)]
        yield Table(header, rows, caption=self.paper_title, look="confusion", drawn=shares)

    def figures(self) -> Iterator[Matrix]:
        results, caption = self.results, self.meaning.format(self.units)
        kept = np.sort(np.argsort(np.negative(results.class_images), kind="stable")[:_MOST_DRAWN])
        if len(kept) < len(results.codes):
            caption += f" Only the {len(kept)} {self.noun}s with most cases are drawn."
        labels, (counts, shares) = [results.names[i] for i in kept], (own[np.ix_(kept, kept)] for own in self._square)
        yield Matrix(self.title, self.down, self.across, labels, counts, shares, name=self.figure_name, caption=caption)

    def data(self) -> Mapping[str, Iterable[Row]]:
        codes, (counts, _), (down, across) = self.results.codes, self._square, self.keys
        return {self.sheet: ({down: codes[i], across: codes[j], "cases": counts[i, j]} for i, j in np.argwhere(counts))}


class CoOccurrence(Confusion, Section):
    title, task = "Which findings occur together", "multi-label"
    paper_title = "Co-occurrence of findings"
    figure_name, sheet, keys = "co_occurrence", "co_occurrence", ("finding", "with")
    down, across, column, as_list = "Finding", "Together with", "{}", ("In all", "With")
    meaning = (
        "By the labels: the {} with a row's finding that also have a column's, as a count and as a share of the row. A "
        "model can seem to find one by seeing another that comes with it."
    )

    @cached_property
    def _square(self) -> tuple[np.ndarray, np.ndarray]:
        return co_occurrence(self.results.cases)
