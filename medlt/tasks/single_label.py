"""Each image has exactly one class."""

from collections.abc import Iterable
from statistics import multimode

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax

from medlt.metrics.calibration import fit_calibration
from medlt.tasks.base import Task


class SingleLabel(Task):
    def truths(self, cells: Iterable[str]) -> np.ndarray:
        indices = pd.Index(self.codes, dtype=object).get_indexer(list(cells))
        return np.where(indices[:, None] < 0, np.float32("nan"), self._only(indices))

    def cells(self, calls: np.ndarray) -> np.ndarray:
        return np.array(self.codes, dtype=object)[calls.argmax(1)]

    def class_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows

    def majority(self, cells: Iterable[str]) -> str | None:
        commonest = multimode(cells)
        return commonest[0] if len(commonest) == 1 else None

    def calibrate(
        self, logits: np.ndarray, truths: np.ndarray, prevalence: np.ndarray, declared_prior: np.ndarray
    ) -> tuple[float, np.ndarray]:
        return fit_calibration(logits, truths.argmax(1), prevalence, declared_prior)

    def probabilities(self, logits: np.ndarray, temperature: float, offsets: ArrayLike) -> np.ndarray:
        return softmax(logits.astype(np.float64) / temperature + np.asarray(offsets), axis=1)

    def decide(self, probabilities: np.ndarray, prevalence: ArrayLike, rule: str) -> np.ndarray:
        """`balanced` takes the largest probability over prevalence, `accuracy` the largest probability."""
        return self.own_calls(probabilities / np.asarray(prevalence) if rule == "balanced" else probabilities)

    def own_calls(self, logits: np.ndarray) -> np.ndarray:
        return self._only(logits.argmax(1))

    def balanced_losses(self, probabilities: np.ndarray, truths: np.ndarray, prevalence: np.ndarray) -> np.ndarray:
        odds, labels = probabilities / prevalence, truths.argmax(1)
        right = np.maximum(odds[np.arange(len(odds)), labels] / odds.sum(1), np.finfo(float).tiny)
        weights = 1 / np.bincount(labels)[labels]
        return -np.log(right) * weights / weights.sum()

    def _only(self, indices: np.ndarray) -> np.ndarray:
        return indices[:, None] == np.arange(len(self.codes))
