"""The scored images of one split, or the lesions or patients that they pool into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from medlt.metrics.intervals import count_groups

Decision = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from probabilities and folds to class indices


@dataclass(frozen=True)
class Cases:
    """Arrays with one entry per case. Classes are indices, and `folds` is 0 without cross-validation."""

    ids: np.ndarray
    labels: np.ndarray
    predicted: np.ndarray
    method_predicted: np.ndarray
    probabilities: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    images: np.ndarray  # how many each case pools
    metadata: pd.DataFrame

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, which: np.ndarray) -> "Cases":
        arrays = {name: value[which] for name, value in vars(self).items() if name != "metadata"}
        arrays["groups"] = pd.factorize(arrays["groups"])[0]
        return Cases(**arrays, metadata=self.metadata.iloc[which].reset_index(drop=True))

    @property
    def classes(self) -> int:
        return self.probabilities.shape[1]

    @property
    def group_count(self) -> int:
        return count_groups(self.groups)

    def truth(self, positive: Sequence[int]) -> np.ndarray:
        return np.isin(self.labels, positive)

    def calls(self, positive: Sequence[int]) -> np.ndarray:
        return np.isin(self.predicted, positive)

    def scores(self, positive: Sequence[int]) -> np.ndarray:
        return self.probabilities[:, list(positive)].sum(axis=1)

    def mixed_groups(self) -> int:
        """How many groups hold more than one label."""
        return int((pd.Series(self.labels).groupby(self.groups).nunique() > 1).sum())

    def one_per_group(self) -> "Cases":
        return self[first_of_each(self.folds, self.groups, self.labels)]

    def pooled(self, decision: Decision) -> "Cases":
        """A case per group and label, decided on its images' mean probabilities.

        A patient with two diagnoses gives two cases, which intervals still count as one group. The method's own
        decision is by vote, with ties to the likelier class. Metadata that a case's images disagree on is unknown.
        """
        if not len(self):
            return self
        keys = np.column_stack([self.folds, self.groups, self.labels])
        _, first, case = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        case = case.ravel()
        probabilities = pd.DataFrame(self.probabilities).groupby(case).mean().to_numpy()
        votes = np.zeros_like(probabilities)
        np.add.at(votes, (case, self.method_predicted), 1)
        stated = self.metadata.mask(self.metadata == "").groupby(case)
        return replace(
            self[first],
            probabilities=probabilities,
            predicted=decision(probabilities, self.folds[first]),
            method_predicted=(votes + probabilities / 2).argmax(axis=1),
            images=np.bincount(case),
            metadata=stated.first().where(stated.nunique() == 1, ""),
        )


def first_of_each(*keys: np.ndarray) -> np.ndarray:
    """A mask of the first row with each combination of keys: a choice that never looks at a score."""
    return ~pd.DataFrame(dict(enumerate(keys))).duplicated().to_numpy()
