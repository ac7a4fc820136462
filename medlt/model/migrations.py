"""Formats 1 and 2 stored each built-in method's own tensors. They become a linear head as they are read."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from medlt.model.heads import LinearHead
from medlt.run.models import HeadSpec


def migrated_head(spec: HeadSpec, tensors: dict[str, Tensor]) -> LinearHead:
    weight, options = tensors["classifier.weight"], spec.options
    bias = tensors.get("classifier.bias", torch.zeros(weight.shape[-2]))
    if spec.method in ("ldam", "ride", "tade"):
        by_class = normalize(weight, dim=2).transpose(0, 1).flatten(1)
        return LinearHead(options["scale"] / len(weight) * by_class, bias, unit_parts=len(weight))
    if spec.method == "tde":
        heads = options["heads"]
        weight, direction = weight.unflatten(1, (heads, -1)), normalize(tensors["feature_mean"].view(heads, -1), dim=1)
        weight = weight / (weight.norm(dim=2, keepdim=True) + options["gamma"])
        weight = weight - options["alpha"] * (weight * direction).sum(2, keepdim=True) * direction
        return LinearHead(options["scale"] / heads * weight.flatten(1), bias, unit_parts=heads)
    if spec.method == "lws":
        return LinearHead(weight * tensors["scales"][:, None], bias * tensors["scales"])
    if spec.method == "logit-adjust":
        counts = tensors["class_counts"]
        return LinearHead(weight, bias - (counts / tensors.get("absent_counts", counts.sum())).log())
    return LinearHead(weight, bias)
