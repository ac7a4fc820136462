"""The optimiser and its learning-rate schedule."""

import math
from collections import defaultdict
from itertools import chain
from typing import Any

import torch

from medlt.backbones.adapters import AdaptedLinear
from medlt.backbones.blocks import depths
from medlt.methods.base import Method
from medlt.recipe.schema import MUON_RATE, Recipe
from medlt.training.muon import Muon

_STEP_DECAYS = {"step": (0.1, (0.6, 0.8)), "late-step": (0.01, (0.8, 0.9))}  # by how much, and at what shares


def build_optimizers(method: Method, recipe: Recipe, stage: int = 0) -> list[torch.optim.Optimizer]:
    """New heads learn at the full rate. Biases, scales and normalisation layers get no weight decay."""
    shares = {p: recipe.backbone_rate * recipe.layer_decay**above for p, above in depths(method.backbone).items()}
    if stage == 0 and recipe.probe in ("start", "floor") and method.has_linear_head:
        shares |= dict.fromkeys(method.classifier.parameters(), recipe.probed_head_rate)
    adapted = [layer for layer in method.modules() if isinstance(layer, AdaptedLinear) and recipe.optimizer == "muon"]
    factors = {factor for layer in adapted for factor in (layer.down, layer.up)}

    def grouped(are_factors: bool) -> list[dict[str, Any]]:
        members = defaultdict(list)
        for own in method.parameters():
            if own.requires_grad and (own in factors) == are_factors:
                share = shares.get(own, 1.0) * (MUON_RATE if are_factors else 1)
                members[share, recipe.weight_decay if own.ndim > 1 else 0.0].append(own)
        return [{"params": group, "share": share, "weight_decay": decay} for (share, decay), group in members.items()]

    groups, for_muon = grouped(are_factors=False), grouped(are_factors=True)
    if recipe.optimizer != "sgd":
        adamw = torch.optim.AdamW(groups, recipe.learning_rate, fused=True)
        return [adamw, Muon(for_muon, recipe.learning_rate, recipe.momentum)] if for_muon else [adamw]
    sgd = torch.optim.SGD(groups, recipe.learning_rate, momentum=recipe.momentum, fused=True)
    # Left to itself, fused SGD takes uninitialised memory as its momentum if float16 overflows in the first step.
    for parameter in chain(*(group["params"] for group in groups)):
        sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return [sgd]


def rate_factor(step: int, steps: int, schedule: str, warmup: float) -> float:
    """A function of the step alone, so that resuming has no schedule to restore."""
    warmup_steps = int(warmup * steps)
    if step < warmup_steps:
        return (step + 1) / (warmup_steps + 1)
    if schedule in _STEP_DECAYS:
        factor, shares = _STEP_DECAYS[schedule]
        return factor ** sum(step >= share * steps for share in shares)
    return (1 + math.cos(math.pi * (step - warmup_steps) / (steps - warmup_steps))) / 2
