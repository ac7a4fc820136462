"""A linear probe with a logistic regression for each finding."""

import torch
from torch import Tensor

from medlt.methods.multi_label.base import FindingsMethod
from medlt.methods.probe import LinearProbe, fit_probe

_EXTRA_PENALTY = 8  # one finding says less than a whole label


class FindingsProbe(FindingsMethod, LinearProbe):
    @staticmethod
    def fit(features: Tensor, answers: Tensor, inverse_penalty: float, ordinal: bool) -> tuple[Tensor, Tensor]:
        """A finding that is always or never present among these images gets a logit of 0."""
        weights, biases = torch.zeros(answers.shape[1], features.shape[1]), torch.zeros(answers.shape[1])
        for finding, truths in enumerate(answers.T):
            known = ~truths.isnan()
            if len(truths[known].unique()) == 2:
                weight, bias = fit_probe(features[known], truths[known].long(), inverse_penalty / _EXTRA_PENALTY)
                weights[finding], biases[finding] = weight[1] - weight[0], bias[1] - bias[0]
        return weights, biases
