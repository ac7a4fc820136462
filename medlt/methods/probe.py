"""A linear probe: logistic regression on the features of a backbone that is left as it is."""

import warnings

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.utils import compute_sample_weight
from torch import Tensor

from medlt.methods.base import Method
from medlt.methods.ifl import evened_weights

TO_A_NEIGHBOUR = 0.1  # the share of an ordinal label that goes to each of the grades beside it


class LinearProbe(Method):
    """Classes weigh the same, so the logits carry no prior."""

    why_no_ifl = "it trains no features"
    removes_prior = True

    def stage_epochs(self, epochs: int) -> list[int]:
        return []

    @staticmethod
    def fit(features: Tensor, answers: Tensor, inverse_penalty: float, ordinal: bool) -> tuple[Tensor, Tensor]:
        return fit_probe(features, answers, inverse_penalty, ordinal)


def fit_probe(
    features: Tensor, labels: Tensor, inverse_penalty: float, ordinal: bool = False, environments: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The weight (K, width) and bias (K,) for the features as they are. Every class must be among `labels`.

    `inverse_penalty` is the inverse of the L2 penalty on standardised features, times their number. With
    `environments`, those weigh the same within each class, as in DFR (Kirichenko et al., ICLR 2023).
    """
    scaler, classes = StandardScaler(), labels.numpy()
    standard, weights = scaler.fit_transform(features.numpy()), compute_sample_weight("balanced", classes)
    if environments is not None:
        weights = weights * (evened_weights(environments, labels) * labels.bincount()[labels]).numpy()
    if ordinal:
        standard, classes = np.tile(standard, (3, 1)), np.r_[classes, classes - 1, classes + 1].clip(0, classes.max())
        weights = np.kron([1 - 2 * TO_A_NEIGHBOUR, TO_A_NEIGHBOUR, TO_A_NEIGHBOUR], weights)
    model = LogisticRegression(C=inverse_penalty / features.shape[1], max_iter=300)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # stopping early only regularises a little more
        warnings.filterwarnings("ignore", "The number of unique classes")  # a true tail is no regression target
        model.fit(standard, classes, weights)
    weight, bias = model.coef_ / scaler.scale_, model.intercept_
    if len(weight) == 1:  # of two classes, scikit-learn gives the second's log odds
        weight, bias = np.r_[-weight, weight] / 2, np.r_[-bias, bias] / 2
    return torch.tensor(weight).float(), torch.tensor(bias - weight @ scaler.mean_).float()
