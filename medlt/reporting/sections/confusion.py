"""What each disease was called or, for findings, which occur together."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from medlt.metrics.one_label import confusion_matrix
from medlt.metrics.several_labels import co_occurrence
from medlt.reporting.analysis import Analysis
from medlt.reporting.blocks import Block, Paragraph, Table, stacked
from medlt.reporting.charts import Matrix
from medlt.reporting.sections import Row, Section
from medlt.reporting.sections.figures import titles
from medlt.reporting.wording import of_100

_MOST_DRAWN = 30


class Confusion(Section):
    name, title, position = "confusion", "What each disease was called", 12

    def __init__(self, analysis: Analysis) -> None:
        super().__init__(analysis)
        if self.results.exclusive:
            self.counts = confusion_matrix(self.results.cases)
            self.shares = self.counts / self.counts.sum(axis=1, keepdims=True).clip(1)
            self.meaning = (
                f"The confusion matrix. Each row is a true disease and each column the model's answer, in {self.units} "
                "and as a share of the row."
            )
        else:
            self.title, (self.counts, self.shares) = "Which findings occur together", co_occurrence(self.results.cases)
            self.meaning = (
                f"By the labels: the {self.units} with a row's finding that also have a column's, as a count and as a "
                "share of the row. A model can seem to find one by seeing another that comes with it."
            )

    def blocks(self) -> Iterator[Block]:
        results, rows = self.results, []
        corner = "True disease" if results.exclusive else "Finding"
        if len(results.codes) > (12 if results.exclusive else 15):
            for own, counts in enumerate(self.counts):
                others = (i for i in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)] if i != own)
                listed = ", ".join(f"{results.names[i]} ({counts[i]:,})" for i in others)
                rows.append([results.names[own], f"{counts[own]:,}", listed])
            what = "The confusion matrix" if results.exclusive else "The findings that the labels give together"
            yield Paragraph(f"{what}, as a list, in {self.units}.")
            yield Table(
                [corner, *(("Right", "Wrong") if results.exclusive else ("In all", "With"))], rows, 3, self.title
            )
            return
        yield Paragraph(self.meaning)
        for name, counts, shares in zip(titles(results), self.counts, self.shares, strict=True):
            cells = (
                stacked(f"{n:,}", f"{of_100(share)}%") if n else "0" for n, share in zip(counts, shares, strict=True)
            )
            rows.append([name, *cells])
        columns = (f"called {code}" if results.exclusive else code for code in results.codes)
        yield Table([corner, *columns], rows, caption=self.title, look="confusion", drawn=self.shares)

    def figures(self) -> Iterator[Matrix]:
        results = self.results
        kept = np.sort(np.argsort(np.negative(results.class_images), kind="stable")[:_MOST_DRAWN])
        cut = f" Only the {len(kept)} {self.noun}s with most cases are drawn." if len(kept) < len(results.codes) else ""
        axes = ("True disease", "The model's answer") if results.exclusive else ("Finding", "Together with")
        cells, name = np.ix_(kept, kept), "confusion_matrix" if results.exclusive else "co_occurrence"
        labels = [results.names[index] for index in kept]
        yield Matrix(
            self.title, *axes, labels, self.counts[cells], self.shares[cells], name=name, caption=self.meaning + cut
        )

    def data(self) -> Mapping[str, Iterable[Row]]:
        codes, counts = self.results.codes, self.counts
        name, down, across = (
            ("confusion", "label", "predicted") if self.results.exclusive else ("co_occurrence", "finding", "with")
        )
        return {name: ({down: codes[i], across: codes[j], "cases": counts[i, j]} for i, j in np.argwhere(counts))}
