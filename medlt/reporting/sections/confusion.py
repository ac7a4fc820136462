"""What each disease was called."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

import numpy as np

from medlt.metrics.one_label import confusion_matrix
from medlt.reporting.blocks import Block, Paragraph, Table, stacked
from medlt.reporting.charts import Matrix
from medlt.reporting.sections import Row, Section
from medlt.reporting.sections.figures import titles
from medlt.reporting.wording import of_100

_MOST_COLUMNS, _MOST_DRAWN = 15, 30
_MEANING = (
    "The confusion matrix. Each row is a true disease and each column the model's answer, in {} and as a share of "
    "the row."
)


class Confusion(Section):
    name, title, position, task = "confusion", "What each disease was called", 12, "single-label"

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
            yield Table(["True disease", "Right", "Wrong"], rows, text_columns=3, caption=self.title)
            return
        for name, *row in zip(titles(results), counts, shares, strict=True):
            cells = (stacked(f"{n:,}", f"{of_100(share)}%") if n else "0" for n, share in zip(*row, strict=True))
            rows.append([name, *cells])
        yield Paragraph(_MEANING.format(self.units))
        header = ["True disease", *(f"called {code}" for code in results.codes)]
        yield Table(header, rows, caption=self.title, look="confusion", drawn=shares)

    def figures(self) -> Iterator[Matrix]:
        results, caption = self.results, _MEANING.format(self.units)
        kept = np.sort(np.argsort(np.negative(results.class_images), kind="stable")[:_MOST_DRAWN])
        if len(kept) < len(results.codes):
            caption += f" Only the {len(kept)} {self.noun}s with most cases are drawn."
        labels, (counts, shares) = [results.names[i] for i in kept], (own[np.ix_(kept, kept)] for own in self._square)
        yield Matrix(labels, counts, shares, name="confusion_matrix", caption=caption)

    def data(self) -> Mapping[str, Iterable[Row]]:
        codes, (counts, _) = self.results.codes, self._square
        rows = ({"label": codes[i], "predicted": codes[j], "cases": counts[i, j]} for i, j in np.argwhere(counts))
        return {"confusion": rows}
