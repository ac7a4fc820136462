"""Low-rank adaptation (LoRA; Hu et al., ICLR 2022) in every trainable block of a transformer."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from medlt.backbones.backbone import Backbone
from medlt.errors import MedltError


class _ThroughFactors(torch.autograd.Function):
    """Hands a layer's output on, and gives its factors their gradients without forming the whole matrix's."""

    @staticmethod
    def forward(context: Any, outputs: Tensor, inputs: Tensor, down: Tensor, up: Tensor) -> Tensor:
        context.save_for_backward(inputs, down, up)
        return outputs.view_as(outputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor, Tensor]:
        inputs, down, up = (saved.to(gradient.dtype) for saved in context.saved_tensors)
        inputs, rows = inputs.flatten(0, -2), gradient.flatten(0, -2)
        return gradient, None, (rows @ up).T @ inputs, ((down @ inputs.T) @ rows).T


class AdaptedLinear(nn.Module):
    """A linear layer whose matrix is `weight + up @ down`, of which only the two factors learn."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight.requires_grad_(False), layer.bias
        bound = 1 / math.sqrt(layer.in_features)
        self.down = nn.Parameter(torch.empty(rank, layer.in_features).uniform_(-bound, bound))
        self.up = nn.Parameter(torch.zeros(layer.out_features, rank))

    def merged(self) -> Tensor:
        return torch.addmm(self.weight, self.up, self.down)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = linear(inputs, self.merged().detach(), self.bias)
        return _ThroughFactors.apply(outputs, inputs.detach(), self.down, self.up) if self.training else outputs


def add_adapters(backbone: Backbone, rank: int) -> None:
    """Biases, scales and normalisation layers go on learning. All that lies before the first block is frozen."""
    if not rank:
        return
    if not hasattr(backbone.network, "num_prefix_tokens"):
        raise MedltError("adapter_rank needs a vision transformer such as DINOv2 or ViT. Add --set adapter_rank=0.")
    for name, module in backbone.network.named_modules():
        if name == backbone.stages[0]:
            break
        for parameter in module.parameters(recurse=False):
            parameter.requires_grad_(False)
    for stage in map(backbone.network.get_submodule, backbone.stages):
        for name, module in list(stage.named_modules()):
            if type(module) is nn.Linear and module.weight.requires_grad:
                stage.set_submodule(name, AdaptedLinear(module, rank))


def merged_weights(module: nn.Module) -> dict[str, Tensor]:
    """The state that the same network has without adapters."""
    weights = module.state_dict()
    for name, layer in module.named_modules():
        if isinstance(layer, AdaptedLinear):
            weights[f"{name}.weight"] = layer.merged().detach()
            del weights[f"{name}.down"], weights[f"{name}.up"]
    return weights
