"""The interface between a kind of label and everything else."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

PROBABILITY_PREFIX = "p_"


@dataclass(frozen=True)
class Task(ABC):
    """Every array has a row for each image and a column for each of `codes`.

    In `truths`, 1 is present, 0 absent and NaN unknown. `calls` are the model's answers, as booleans.
    """

    codes: Sequence[str]

    @property
    def probability_columns(self) -> list[str]:
        return [PROBABILITY_PREFIX + code for code in self.codes]

    @abstractmethod
    def truths(self, cells: Iterable[str]) -> np.ndarray:
        """From the cells of a `label` or `predicted` column. A cell that it cannot read is unknown throughout."""

    @abstractmethod
    def cells(self, calls: np.ndarray) -> np.ndarray:
        """The text for a `label` or `predicted` column."""

    @abstractmethod
    def class_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Each row once for every class in its `label` cell, with that class as its `label`: for counts and strata."""

    @abstractmethod
    def majority(self, cells: Iterable[str]) -> str | None:
        """The cell that most of one image's conflicting labels agree on, or None for a tie."""

    @abstractmethod
    def calibrate(
        self, logits: np.ndarray, truths: np.ndarray, prevalence: np.ndarray, declared_prior: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The temperature and offsets for `probabilities`, fitted on validation images."""

    @abstractmethod
    def probabilities(self, logits: np.ndarray, temperature: float, offsets: ArrayLike) -> np.ndarray:
        """Calibrated, at the training prevalence."""

    @abstractmethod
    def decide(self, probabilities: np.ndarray, prevalence: ArrayLike, rule: str) -> np.ndarray:
        """The calls under a recipe's `decision_rule`."""

    @abstractmethod
    def own_calls(self, logits: np.ndarray) -> np.ndarray:
        """The calls of a method's uncalibrated logits."""

    @abstractmethod
    def balanced_losses(self, probabilities: np.ndarray, truths: np.ndarray, prevalence: np.ndarray) -> np.ndarray:
        """A term for each image. Their sum is the log loss, were all classes equally common."""
