"""One case for each lesion or patient. Its answer comes from all of its images, whatever their labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from medlt.metrics.cases import Cases


@dataclass(frozen=True)
class Pooling:
    """A group's truth is its worst label or, where classes can occur together, every one that an image has."""

    cases: Cases
    worst_first: np.ndarray | None  # the classes, if they exclude each other

    def by_mean(self, decide: Callable[[Cases], np.ndarray]) -> Cases:
        """Decided on the mean probabilities. The method's own decision is by vote, with ties to the likelier."""
        pooled = self._pooled(self._by_group(self.cases.probabilities).mean().to_numpy())
        votes = self._by_group(self.cases.own_calls).sum().to_numpy() + pooled.probabilities / 2
        if self.worst_first is None:
            elected = votes > pooled.images[:, None] / 2 + 0.25
        else:
            elected = votes.argmax(axis=1)[:, None] == np.arange(pooled.classes)
        return replace(pooled, calls=decide(pooled), own_calls=elected)

    def by_worst(self) -> Cases:
        """The worst answer for any image. The risk of a class, or of one at least as bad, is the highest of any."""
        cases, order = self.cases, self.worst_first
        if order is None:
            probabilities = self._by_group(cases.probabilities).max().to_numpy()
        else:
            at_least = self._by_group(cases.probabilities[:, order].cumsum(axis=1)).max().to_numpy()
            probabilities = np.diff(at_least, axis=1, prepend=0)[:, order.argsort()]
        calls, own_calls = (self._worst(table) == 1 for table in (cases.calls, cases.own_calls))
        return replace(self._pooled(probabilities), calls=calls, own_calls=own_calls)

    def _pooled(self, probabilities: np.ndarray) -> Cases:
        """Metadata that a group's images disagree on is unknown."""
        cases = self.cases
        stated = cases.metadata.mask(cases.metadata == "").groupby(self._case)
        return replace(
            cases[np.unique(self._case, return_index=True)[1]],
            truths=self._worst(cases.truths),
            probabilities=probabilities,
            images=np.bincount(self._case),
            metadata=stated.first().where(stated.nunique() == 1, ""),
            reader=None if cases.reader is None else self._worst(cases.reader),
            source_truths=None if cases.source_truths is None else self._worst(cases.source_truths),
        )

    def _worst(self, table: np.ndarray) -> np.ndarray:
        present, unknown = (self._by_group(own).any().to_numpy() for own in (table == 1, np.isnan(table)))
        if self.worst_first is None:
            return np.where(present, 1, np.where(unknown, np.nan, 0))
        worst = self.worst_first[present[:, self.worst_first].argmax(axis=1)]
        return np.where(unknown, np.nan, worst[:, None] == np.arange(self.cases.classes))

    def _by_group(self, table: np.ndarray) -> DataFrameGroupBy:
        return pd.DataFrame(table).groupby(self._case)

    @cached_property
    def _case(self) -> np.ndarray:
        return np.unique(np.column_stack([self.cases.folds, self.cases.groups]), axis=0, return_inverse=True)[1].ravel()
