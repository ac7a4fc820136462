"""The scored images of one split, or the lesions or patients that they pool into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from medlt.metrics.intervals import count_groups

Risk = Callable[["Cases", tuple[int, ...]], np.ndarray]  # the probability of any of these classes


@dataclass(frozen=True)
class Cases:
    """Arrays with one entry per case. Truths, calls and probabilities also have a column per class."""

    ids: np.ndarray
    truths: np.ndarray  # 1 is present, 0 absent and NaN unknown; a figure leaves out the cases unknown to it
    calls: np.ndarray  # by the run's decision rule
    own_calls: np.ndarray  # by the method's own decision
    probabilities: np.ndarray
    groups: np.ndarray
    folds: np.ndarray  # 0 without cross-validation
    images: np.ndarray  # how many each case pools
    metadata: pd.DataFrame
    risk: Risk | None = None  # by default, the sum of the classes' probabilities
    reader: np.ndarray | None = None  # a person's answers, as truths
    source_truths: np.ndarray | None = None  # before corrections
    partly_known: np.ndarray | None = None  # where cases pool images: the truths that one of the images lacks

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, which: np.ndarray) -> "Cases":
        arrays = {name: own[which] for name, own in self._arrays().items()}
        arrays["groups"] = pd.factorize(arrays["groups"])[0]
        return replace(self, **arrays, metadata=self.metadata.iloc[which].reset_index(drop=True))

    def with_classes_in(self, order: np.ndarray) -> "Cases":
        return replace(self, **{name: own[:, order] for name, own in self._arrays().items() if own.ndim == 2})

    def _arrays(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: own for name, own in values.items() if isinstance(own, np.ndarray)}

    @property
    def classes(self) -> int:
        return self.probabilities.shape[1]

    @property
    def group_count(self) -> int:
        return count_groups(self.groups)

    @cached_property
    def labels(self) -> np.ndarray:
        """Class indices. This and `predicted` make sense only with one label per image."""
        return self.truths.argmax(axis=1)

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.calls.argmax(axis=1)

    @cached_property
    def diagnoses(self) -> np.ndarray:
        """A number for each case, which those with the same truths share."""
        packed = np.packbits(np.hstack([self.truths != 1, self.truths == 0]), axis=1)
        return pd.factorize(np.array([row.tobytes() for row in packed], object), sort=True)[0]

    def truth(self, positive: Sequence[int]) -> np.ndarray:
        return any_of(self.truths, positive)

    def complete_truth(self, positive: Sequence[int]) -> np.ndarray:
        """As `truth`, but unknown unless each of these classes is known on each of the case's images.

        One known finding settles a yes but never a no. So among partly known cases only the sick would count, which
        would raise every figure that depends on prevalence.
        """
        truth = self.truths[:, list(positive)].max(axis=1)
        if self.partly_known is None:
            return truth
        return np.where(self.partly_known[:, list(positive)].any(axis=1), np.nan, truth)

    def share(self, positive: Sequence[int]) -> float:
        """How common the condition is, among the cases for which it is wholly known."""
        truth = self.complete_truth(positive)
        return int((truth == 1).sum()) / max(int((~np.isnan(truth)).sum()), 1)

    def called(self, positive: Sequence[int]) -> np.ndarray:
        return np.asarray(self.calls[:, list(positive)].any(axis=1))

    def scores(self, positive: Sequence[int]) -> np.ndarray:
        if self.risk and len(positive) > 1:
            return self.risk(self, tuple(positive))
        return self.probabilities[:, list(positive)].sum(axis=1)

    def mixed_groups(self) -> int:
        """How many groups hold more than one diagnosis."""
        return int((pd.Series(self.diagnoses).groupby(self.groups).nunique() > 1).sum())

    def one_per_group(self) -> "Cases":
        return self[first_of_each(self.folds, self.groups, self.diagnoses)]


def any_of(truths: np.ndarray, positive: Sequence[int]) -> np.ndarray:
    """Whether a case has any of these classes: 1, 0 or NaN."""
    own = truths[:, list(positive)]
    return np.where((own == 1).any(axis=1), 1, own.max(axis=1))


def first_of_each(*keys: np.ndarray) -> np.ndarray:
    """A mask of the first row with each combination of keys: a choice that never looks at a score."""
    return ~pd.DataFrame(dict(enumerate(keys))).duplicated().to_numpy()
