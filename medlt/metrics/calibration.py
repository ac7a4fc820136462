"""From a method's logits to probabilities at the training prevalence."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

_OFFSET_SPREAD = 0.5  # prior standard deviation of an offset around the declared prior, in log odds
_LOG_TEMPERATURE_SPREAD = 1.0  # keeps the temperature finite when validation data is perfectly separated


def fit_calibration(
    logits: np.ndarray, labels: np.ndarray, prevalence: np.ndarray, declared_prior: np.ndarray
) -> tuple[float, np.ndarray]:
    """The temperature and offsets of a softmax, by penalised maximum likelihood on validation data.

    `declared_prior` is the class prior that the logits still carry. It is taken out before the temperature acts,
    and the training prevalence is put in after, so that no prior is removed twice or sharpened.
    A class with no validation image stays out of the fit, which would take its absence for rarity.
    """
    present, labels = np.unique(labels, return_inverse=True)
    classes, log_prevalence = len(present), np.log(prevalence[present])
    evidence = (logits.astype(np.float64) - np.log(declared_prior))[:, present]
    weights = prevalence[present][labels] / np.bincount(labels)[labels]
    weights *= weights.sum() / np.square(weights).sum()  # reweighting adds no information: sum to Kish's sample size
    targets = np.eye(classes)[labels]

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_temperature, shifts = parameters[0], parameters[1:]
        scaled = evidence / np.exp(log_temperature)
        log_p = log_softmax(scaled + log_prevalence + shifts, axis=1)
        residuals = weights[:, None] * (np.exp(log_p) - targets)
        pull = np.r_[log_temperature / _LOG_TEMPERATURE_SPREAD**2, shifts / _OFFSET_SPREAD**2]
        value = -weights @ (log_p * targets).sum(1) + pull @ parameters / 2
        return value, np.r_[-(residuals * scaled).sum(), residuals.sum(0)] + pull

    bounds = [(-10, 20)] + [(None, None)] * classes
    fitted = minimize(cost, np.zeros(classes + 1), jac=True, method="L-BFGS-B", bounds=bounds).x
    temperature = float(np.exp(fitted[0]))
    offsets = np.log(prevalence) - np.log(declared_prior) / temperature
    offsets[present] += fitted[1:]
    return temperature, offsets
