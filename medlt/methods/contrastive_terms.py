"""The two contrastive terms of BPaCo (Cai et al., MICCAI 2024), on unit embeddings."""

from typing import NamedTuple

import torch
from torch import Tensor


class Contrast(NamedTuple):
    """Per anchor i, with e(i, k) = exp(z_i·z_k / τ)."""

    log_denominator: Tensor  # log of the sum of e over keys, or of the sum over classes of its mean
    positive_sum: Tensor  # the sum of log e over keys of the anchor's class
    positives: Tensor  # how many those are


def contrast(
    keys: Tensor, key_labels: Tensor, anchors: slice, classes: int, temperature: float, class_averaged: bool
) -> Contrast:
    """Compare the rows `anchors` of `keys` (M, D) with every other row. A key labelled below 0 is ignored."""
    members = (key_labels[:, None] == torch.arange(classes, device=keys.device)).float()
    scaled, own_class = keys[anchors] / temperature, members[anchors]
    counts = members.sum(0) - own_class

    similarities = torch.addmm(members.sum(1).log(), scaled, keys.T)  # an ignored key gets log 0
    similarities.diagonal(anchors.start).fill_(-torch.inf)
    peak = similarities.detach().amax(1, keepdim=True)
    per_class = (similarities - peak).exp() @ members
    if class_averaged:
        per_class = per_class / counts.clamp(min=1)

    positive_keys = own_class @ (members.T @ keys) - keys[anchors]
    return Contrast(per_class.sum(1).log() + peak[:, 0], (scaled * positive_keys).sum(1), (counts * own_class).sum(1))


def prototype_term(contrasted: Contrast) -> Tensor:
    """The mean over same-class keys of −log(e / D). Each anchor has its other view and its prototype among them."""
    return (contrasted.log_denominator - contrasted.positive_sum / contrasted.positives).mean()


def parametric_term(contrasted: Contrast, logits: Tensor, labels: Tensor, alpha: float) -> Tensor:
    """The anchors' `logits` (A, K) join the denominator. The true one is a positive of weight 1, keys of weight α."""
    log_denominator = torch.logaddexp(contrasted.log_denominator, logits.logsumexp(1))
    positive_sum = logits.gather(1, labels[:, None])[:, 0] + alpha * contrasted.positive_sum
    return (log_denominator - positive_sum / (1 + alpha * contrasted.positives)).mean()
