"""From a method's logits to probabilities at the training prevalence."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax, logit

_OFFSET_SPREAD = 0.5  # prior standard deviation of an offset around the declared prior, in log odds
_LOG_TEMPERATURE_SPREAD = 1.0  # keeps the temperature finite when validation data is perfectly separated
# With several findings, each has a temperature and an offset that are drawn towards ones that all share.
_OWN_LOG_TEMPERATURE_SPREAD = 0.25
_SHARED_OFFSET_SPREAD = 3.0  # wide, since a loss that discounts negatives moves every logit
_OWN_OFFSET_SPREAD = 1.0


def fit_calibration(
    logits: np.ndarray,
    labels: np.ndarray,
    prevalence: np.ndarray,
    declared_prior: np.ndarray,
    consecutive: bool = False,
) -> tuple[float, np.ndarray]:
    """The temperature and offsets of a softmax, by penalised maximum likelihood on validation data.

    `declared_prior` is the class prior that the logits still carry. It is taken out before the temperature acts,
    and the training prevalence is put in after, so that no prior is removed twice or sharpened.
    A class with no validation image stays out of the fit, which would take its absence for rarity.
    Among `consecutive` cases that is what absence means, and the class stays in.
    """
    present, labels = (np.arange(len(prevalence)), labels) if consecutive else np.unique(labels, return_inverse=True)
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


def fit_each_calibration(
    logits: np.ndarray,
    truths: np.ndarray,
    prevalence: np.ndarray,
    declared_prior: np.ndarray,
    consecutive: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """As `fit_calibration`, for a sigmoid on each column. `truths` holds 1, 0 or NaN for unknown.

    A finding that stays out of the fit takes what the others share.
    """
    sick, well, findings = truths == 1, truths == 0, logits.shape[1]
    weights = sick * prevalence / sick.sum(0).clip(1) + well * (1 - prevalence) / well.sum(0).clip(1)
    weights *= consecutive | (sick.any(0) & well.any(0))
    weights *= weights.sum(0) / np.square(weights).sum(0).clip(1e-30)  # to Kish's sample size
    evidence, signs = logits.astype(np.float64) - log_odds(declared_prior), np.where(sick, 1, -1)
    spreads = np.array(
        [
            [_LOG_TEMPERATURE_SPREAD] + [_OWN_LOG_TEMPERATURE_SPREAD] * findings,
            [_SHARED_OFFSET_SPREAD] + [_OWN_OFFSET_SPREAD] * findings,
        ]
    )

    def unpacked(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = parameters.reshape(spreads.shape) * spreads
        log_temperatures, shifts = values[:, :1] + values[:, 1:]
        return np.exp(log_temperatures), log_odds(prevalence) + shifts

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        temperatures, shifts = unpacked(parameters)
        scaled = evidence / temperatures
        margins = signs * (scaled + shifts)
        residuals = -weights * signs * expit(-margins)
        own = np.array([-(residuals * scaled).sum(0), residuals.sum(0)])
        gradient = np.c_[own.sum(1), own] * spreads
        return -(weights * log_expit(margins)).sum() + parameters @ parameters / 2, gradient.ravel() + parameters

    bounds = [(-20, 20)] * spreads.size
    temperatures, shifts = unpacked(
        minimize(cost, np.zeros(spreads.size), jac=True, method="L-BFGS-B", bounds=bounds).x
    )
    return temperatures, shifts - log_odds(declared_prior) / temperatures


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    """Finite at 0 and 1."""
    return np.asarray(logit(np.asarray(probabilities, np.float64).clip(1e-15, 1 - 1e-15)))
