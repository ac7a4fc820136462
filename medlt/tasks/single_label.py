"""Each image has exactly one class."""

from collections.abc import Iterable, Sequence
from statistics import multimode
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax

from medlt.metrics.calibration import fit_calibration
from medlt.tasks.base import LEAST_PROBABILITY, RiskScaling, Task, Temperature


class SingleLabel(Task):
    exclusive, activation = True, "softmax"

    @property
    def neutral_prior(self) -> np.ndarray:
        return np.full(len(self.codes), 1 / len(self.codes))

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
        self,
        logits: np.ndarray,
        truths: np.ndarray,
        prevalence: np.ndarray,
        declared_prior: np.ndarray,
        consecutive: bool = False,
    ) -> tuple[float, np.ndarray]:
        return fit_calibration(logits, truths.argmax(1), prevalence, declared_prior, consecutive)

    def probabilities(self, logits: np.ndarray, temperature: Temperature, offsets: ArrayLike) -> np.ndarray:
        return softmax(logits.astype(np.float64) / temperature + np.asarray(offsets), axis=1)

    def activate(self, logits: Any) -> Any:
        return logits.softmax(1)

    def logits_of(self, probabilities: Any) -> Any:
        return probabilities.clamp(min=LEAST_PROBABILITY).log()

    def normalised(self, shares: np.ndarray) -> np.ndarray:
        return np.asarray(shares / shares.sum())

    def risk(self, probabilities: Any, positive: Sequence[int], scaling: RiskScaling | None = None) -> Any:
        return probabilities[:, list(positive)].sum(1)

    def decide(self, probabilities: np.ndarray, cutoffs: ArrayLike, rule: str) -> np.ndarray:
        """`balanced` takes the largest probability over prevalence, `accuracy` the largest probability."""
        return self._only(self.answers(probabilities, np.asarray(cutoffs), rule))

    def answers(self, probabilities: Any, cutoffs: Any, rule: str) -> Any:
        return (probabilities / cutoffs if rule == "balanced" else probabilities).argmax(1)

    def own_calls(self, logits: np.ndarray) -> np.ndarray:
        return self._only(logits.argmax(1))

    def errors(self, truths: np.ndarray, calls: np.ndarray, probabilities: np.ndarray) -> pd.DataFrame:
        order = np.argsort(-(probabilities * calls).max(1), kind="stable")
        rows = order[(truths != calls).any(1)[order]]
        table = pd.DataFrame({"row": rows, "label": self.cells(truths[rows]), "predicted": self.cells(calls[rows])})
        return table.assign(against=table["label"], at_fault=calls[rows].argmax(1))

    def evidence(self, logits: Any) -> Any:
        return logits - logits.mean(1, keepdim=True)  # what raises every class alike is evidence for none

    def class_losses(self, probabilities: np.ndarray, truths: np.ndarray, prevalence: np.ndarray) -> np.ndarray:
        odds = probabilities / prevalence
        even = np.maximum(odds / odds.sum(1, keepdims=True), np.finfo(float).tiny)
        return np.where(truths == 1, -np.log(even), np.nan)

    def balanced_accuracy(self, probabilities: np.ndarray, truths: np.ndarray, prevalence: np.ndarray) -> float:
        present = truths == 1
        found, cases = (self.decide(probabilities, prevalence, "balanced") & present).sum(0), present.sum(0)
        return float(np.mean(found[cases > 0] / cases[cases > 0]))

    def _only(self, indices: np.ndarray) -> np.ndarray:
        return indices[:, None] == np.arange(len(self.codes))
