"""The interface between a kind of label and everything else."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from medlt.errors import MedltError, listing
from medlt.recipe.card import Question

PROBABILITY_PREFIX = "p_"
TRUTH_PREFIX = "y_"
LEAST_PROBABILITY = 1e-300  # keeps a logarithm finite
Temperature = float | list[float]  # one for all classes, or one for each
RiskScaling = tuple[float, float]  # a temperature and an offset for the log odds of a risk


@dataclass(frozen=True)
class Task(ABC):
    """Every array has a row for each image and a column for each of `codes`.

    In `truths`, 1 is present, 0 absent and NaN unknown. `calls` are the model's answers, as booleans.
    """

    codes: Sequence[str]
    exclusive: ClassVar[bool]  # whether one class rules out the others
    activation: ClassVar[str]  # what turns logits into probabilities
    rules: ClassVar[tuple[str, ...]] = ("balanced", "accuracy")  # its decision rules, the default first

    @property
    def probability_columns(self) -> list[str]:
        return [PROBABILITY_PREFIX + code for code in self.codes]

    @property
    def questions(self) -> tuple[Question, ...]:
        """The clinical questions that every dataset of this task has, besides its card's."""
        return ()

    @property
    @abstractmethod
    def neutral_prior(self) -> np.ndarray:
        """The uniform prior: that of logits from which the class frequencies were removed."""

    @abstractmethod
    def truths(self, cells: Iterable[str]) -> np.ndarray:
        """From the cells of a `label` or `predicted` column. A cell that it cannot read is unknown throughout."""

    @abstractmethod
    def cells(self, calls: np.ndarray) -> np.ndarray:
        """The text for a `label` or `predicted` column. Truths may stand for the calls."""

    def label_columns(self, cells: Iterable[str]) -> pd.DataFrame:
        """How `predictions.csv` states the labels that a split holds in these cells."""
        return pd.DataFrame({"label": list(cells)}, dtype=object)

    def prediction_rows(
        self, rows: pd.DataFrame, predicted: np.ndarray, own: np.ndarray, probabilities: np.ndarray
    ) -> pd.DataFrame:
        """The rows of `predictions.csv`. `predicted` and `own` are the run's and the method's answers, as cells."""
        rows, labels = rows.reset_index(drop=True), self.label_columns(rows["label"])
        table = rows[["id", "split"]].assign(label=labels.pop("label"), predicted=predicted, method_predicted=own)
        scores = pd.DataFrame(probabilities, columns=self.probability_columns)
        return pd.concat([table, labels, scores, rows.filter(["fold"])], axis="columns")

    def stated_truths(self, predictions: pd.DataFrame) -> np.ndarray:
        """Reads what `label_columns` wrote."""
        return self.truths(predictions["label"])

    @abstractmethod
    def class_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Each row once for every class in its `label` cell, with that class as its `label`: for counts and strata."""

    @abstractmethod
    def majority(self, cells: Iterable[str]) -> str | None:
        """The cell that most of one image's conflicting labels agree on, or None for a tie."""

    @abstractmethod
    def calibrate(
        self,
        logits: np.ndarray,
        truths: np.ndarray,
        prevalence: np.ndarray,
        declared_prior: np.ndarray,
        consecutive: bool = False,
    ) -> tuple[Temperature, np.ndarray]:
        """The temperature and offsets for `probabilities`, fitted on validation images.

        A class with no validation image is taken to be rare only if the images are `consecutive` cases.
        """

    @abstractmethod
    def probabilities(self, logits: np.ndarray, temperature: Temperature, offsets: ArrayLike) -> np.ndarray:
        """Calibrated, at the training prevalence."""

    @abstractmethod
    def activate(self, logits: Any) -> Any:
        """The probabilities of a torch tensor of calibrated logits, in steps that an export can trace."""

    @abstractmethod
    def logits_of(self, probabilities: Any) -> Any:
        """The inverse of `activate` on a float64 torch tensor, finite at 0 and 1."""

    @abstractmethod
    def normalised(self, shares: np.ndarray) -> np.ndarray:
        """Estimated shares of the classes as a valid prevalence."""

    @abstractmethod
    def risk(self, probabilities: Any, positive: Sequence[int], scaling: RiskScaling | None = None) -> Any:
        """The probability of any of these classes. It takes an array or a torch tensor."""

    def fit_risk(
        self, probabilities: np.ndarray, truths: np.ndarray, positive: Sequence[int], population: np.ndarray
    ) -> RiskScaling | None:
        """What calibrates `risk` at its prevalence among the truths in `population`. None where it needs nothing."""
        return None

    def require_rule(self, rule: str) -> None:
        if rule not in self.rules:
            hint = "" if "ordinal" in self.rules else " The rules 'ordinal' and 'expected' need grades."
            raise MedltError(f"Expected a decision rule among {listing(self.rules)}, found '{rule}'.{hint}")

    def choose_thresholds(self, probabilities: np.ndarray, truths: np.ndarray, rule: str = "") -> list[float] | None:
        """A threshold for each class, from validation images. None where the rule takes none."""
        return None

    def thresholds(self, cutoffs: ArrayLike, rule: str) -> np.ndarray | None:
        """The probability from which `decide` calls each class. None where classes compete."""
        return None

    @abstractmethod
    def decide(self, probabilities: np.ndarray, cutoffs: ArrayLike, rule: str) -> np.ndarray:
        """The calls under a recipe's `decision_rule`. `cutoffs` are a `FittedModel`'s, or a row of them per image."""

    @abstractmethod
    def answers(self, probabilities: Any, cutoffs: Any, rule: str) -> Any:
        """`decide` on torch tensors, as an export gives it: a class's index, or a boolean for each."""

    @abstractmethod
    def own_calls(self, logits: np.ndarray) -> np.ndarray:
        """The calls of a method's uncalibrated logits."""

    @abstractmethod
    def errors(self, truths: np.ndarray, calls: np.ndarray, probabilities: np.ndarray) -> pd.DataFrame:
        """A row for each wrong answer, the most confident first.

        It has the image's `row`, the `label` and `predicted` that differ, the class that it counts `against`, and the
        index of the class whose probability is `at_fault`.
        """

    @abstractmethod
    def evidence(self, logits: Any) -> Any:
        """The score of each class that a saliency map explains, from a torch tensor of logits."""

    @abstractmethod
    def class_losses(self, probabilities: np.ndarray, truths: np.ndarray, prevalence: np.ndarray) -> np.ndarray:
        """Each image's log loss with the prevalence taken out, in each stratum that it is in, and NaN in the others.

        The strata are the classes, or each finding's cases and then each finding's other images. `prevalence` may
        have a row for each image.
        """

    def balanced_losses(self, probabilities: np.ndarray, truths: np.ndarray, prevalence: np.ndarray) -> np.ndarray:
        """A term for each image. Their sum is the log loss, were all classes equally common."""
        losses = self.class_losses(probabilities, truths, prevalence)
        sizes = (~np.isnan(losses)).sum(0)
        return np.asarray(np.nansum(losses / sizes.clip(1), axis=1) / max(np.count_nonzero(sizes), 1))

    @abstractmethod
    def balanced_accuracy(self, probabilities: np.ndarray, truths: np.ndarray, prevalence: np.ndarray) -> float:
        """The share of right answers, were all classes equally common."""
