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
    """For classes that can occur together: a group has every one that any of its images has."""

    cases: Cases

    def by_mean(self, decide: Callable[[Cases], np.ndarray]) -> Cases:
        """Decided on the mean probabilities. The method's own decision is by vote, with ties to the likelier."""
        pooled = self._pooled(self._by_group(self.cases.probabilities).mean().to_numpy())
        votes = self._by_group(self.cases.own_calls).sum().to_numpy() + pooled.probabilities / 2
        return replace(pooled, calls=decide(pooled), own_calls=self._elected(votes, pooled.images))

    def by_worst(self) -> Cases:
        """The worst answer and the highest risk of any image."""
        calls, own_calls = (self._worst(table) == 1 for table in (self.cases.calls, self.cases.own_calls))
        return replace(self._pooled(self._highest(self.cases.probabilities)), calls=calls, own_calls=own_calls)

    def _elected(self, votes: np.ndarray, images: np.ndarray) -> np.ndarray:
        return np.asarray(votes > images[:, None] / 2 + 0.25)

    def _highest(self, table: np.ndarray) -> np.ndarray:
        return np.asarray(self._by_group(table).max().to_numpy())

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
            source_truths=None,
            partly_known=self._any(np.isnan(cases.truths)),
        )

    def _worst(self, table: np.ndarray) -> np.ndarray:
        return np.where(self._any(table == 1), 1, np.where(self._any(np.isnan(table)), np.nan, 0))

    def _any(self, mask: np.ndarray) -> np.ndarray:
        return np.asarray(self._by_group(mask).any().to_numpy())

    def _by_group(self, table: np.ndarray) -> DataFrameGroupBy:
        return pd.DataFrame(table).groupby(self._case)

    @cached_property
    def _case(self) -> np.ndarray:
        return np.unique(np.column_stack([self.cases.folds, self.cases.groups]), axis=0, return_inverse=True)[1].ravel()


@dataclass(frozen=True)
class RankedPooling(Pooling):
    """For classes that exclude each other: a group has the worst class of any of its images."""

    worst_first: np.ndarray

    @property
    def is_mixed(self) -> bool:
        """Whether the images of some group differ in a label, so that `by_mean` depends on `worst_first`."""
        tables = (self.cases.truths, self.cases.reader, self.cases.source_truths)
        return any(self._any(table == 1).sum(axis=1).max() > 1 for table in tables if table is not None)

    def _elected(self, votes: np.ndarray, images: np.ndarray) -> np.ndarray:
        return np.asarray(votes.argmax(axis=1)[:, None] == np.arange(self.cases.classes))

    def _highest(self, table: np.ndarray) -> np.ndarray:
        """The risk of each class or a worse one is the highest of any image."""
        at_least = super()._highest(table[:, self.worst_first].cumsum(axis=1))
        return np.diff(at_least, axis=1, prepend=0)[:, self.worst_first.argsort()]

    def _worst(self, table: np.ndarray) -> np.ndarray:
        worst = self.worst_first[self._any(table == 1)[:, self.worst_first].argmax(axis=1)]
        return np.where(self._any(np.isnan(table)), np.nan, worst[:, None] == np.arange(self.cases.classes))
