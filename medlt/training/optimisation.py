"""The optimiser and its learning-rate schedule."""

import math

import torch
from torch import nn

from medlt.recipe import Recipe

_STEP_DECAY_AT = (0.6, 0.8)


def build_optimizer(model: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    """Biases, scales and normalisation layers get no weight decay."""
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trainable if p.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [p for p in trainable if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, recipe.learning_rate, momentum=0.9, fused=True)
    return torch.optim.AdamW(groups, recipe.learning_rate, fused=True)


def rate_factor(step: int, steps: int, schedule: str, warmup: float) -> float:
    """A function of the step alone, so that resuming has no schedule to restore."""
    warmup_steps = int(warmup * steps)
    if step < warmup_steps:
        return (step + 1) / (warmup_steps + 1)
    if schedule == "step":
        return 0.1 ** sum(step >= share * steps for share in _STEP_DECAY_AT)
    return (1 + math.cos(math.pi * (step - warmup_steps) / (steps - warmup_steps))) / 2
