"""What validation data says about an epoch."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from medlt.metrics.calibration import fit_calibration


class Validation(NamedTuple):
    temperature: float
    offsets: np.ndarray
    log_loss: float
    balanced_accuracy: float


def validate(logits: np.ndarray, labels: np.ndarray, prevalence: np.ndarray, declared_prior: np.ndarray) -> Validation:
    """Both figures weigh the classes equally, and are taken after calibration under the `balanced` rule.

    Uncalibrated log loss would mostly measure confidence, and pick early epochs for methods with a large scale.
    """
    temperature, offsets = fit_calibration(logits, labels, prevalence, declared_prior)
    log_p = log_softmax(logits.astype(np.float64) / temperature + offsets - np.log(prevalence), axis=1)
    weights = 1 / np.bincount(labels)[labels]
    log_loss = -np.average(log_p[np.arange(len(labels)), labels], weights=weights)
    accuracy = np.average(log_p.argmax(1) == labels, weights=weights)
    return Validation(temperature, offsets, float(log_loss), float(accuracy))
