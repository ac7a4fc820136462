"""What validation data says about a model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from medlt.methods.sampling import Pool
from medlt.run.models import Scaling
from medlt.tasks.base import Task

_GROUPS_NEEDED_TO_CHOOSE = 5


@dataclass(frozen=True)
class Fold:
    """The two parts that training may see. Positions are in the feed, and groups are small whole numbers."""

    number: int | None
    task: Task
    ordinal: bool
    pool: Pool
    questions: dict[str, list[int]]  # by code, the classes that answer each with yes
    training_truths: np.ndarray
    training_positions: Tensor
    validation_positions: Tensor
    validation_truths: np.ndarray
    validation_groups: np.ndarray
    environments: Tensor | None = None  # of the training images, where `--ifl` removes a shortcut

    @property
    def strata(self) -> Tensor:
        """Each training image's class, and its environment within that."""
        labels = self.pool.labels
        return labels if self.environments is None else self.environments * len(self.task.codes) + labels

    @property
    def class_counts(self) -> np.ndarray:
        return np.asarray((self.training_truths == 1).sum(0))

    @property
    def known_counts(self) -> np.ndarray:
        return np.asarray((~np.isnan(self.training_truths)).sum(0))

    @property
    def prevalence(self) -> np.ndarray:
        return np.asarray(self.class_counts / self.known_counts.clip(1))

    @property
    def validation_can_choose(self) -> bool:
        """When false, the last epoch is taken."""
        groups = (len(set(self.validation_groups[truth == 1])) for truth in self.validation_truths.T)
        return min(groups) >= _GROUPS_NEEDED_TO_CHOOSE


class Validation(NamedTuple):
    logits: np.ndarray
    scaling: Scaling  # that calibrates them
    probabilities: np.ndarray
    losses: np.ndarray  # each image's term of the log loss
    balanced_accuracy: float

    @property
    def log_loss(self) -> float:
        return float(self.losses.sum())

    def clearly_beats(self, other: "Validation", groups: np.ndarray) -> bool:
        """By more than one standard error of the paired difference in log loss."""
        gains = np.bincount(groups, other.losses - self.losses)
        return bool(gains.sum() > np.linalg.norm(gains))


def validate(logits: np.ndarray, fold: Fold, declared_prior: np.ndarray) -> Validation:
    """Both figures weigh the classes equally, and are taken after calibration under the `balanced` rule.

    Uncalibrated log loss would mostly measure confidence, and pick early epochs for methods with a large scale.
    """
    task, truths, prevalence = fold.task, fold.validation_truths, fold.prevalence
    temperature, offsets = task.calibrate(logits, truths, prevalence, declared_prior)
    probabilities = task.probabilities(logits, temperature, offsets)
    return Validation(
        logits,
        Scaling(temperature=temperature, offsets=offsets.tolist()),
        probabilities,
        task.balanced_losses(probabilities, truths, prevalence),
        task.balanced_accuracy(probabilities, truths, prevalence),
    )
