"""Low-rank adaptation (LoRA; Hu et al., ICLR 2022) in every trainable block of a transformer or a ConvNeXt."""

import math
from collections import defaultdict
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from medlt.backbones.backbone import Backbone
from medlt.errors import MedltError


class _MergedProduct(torch.autograd.Function):
    """`rows @ merged.T + bias`. The factors get their gradients without the whole matrix's being formed."""

    @staticmethod
    def forward(context: Any, rows: Tensor, merged: Tensor, down: Tensor, up: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(rows, merged, down, up)
        return linear(rows, merged, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, None, Tensor, Tensor, Tensor | None]:
        rows, merged, down, up = context.saved_tensors
        of_rows = gradient @ merged if context.needs_input_grad[0] else None
        of_bias = gradient.sum(0) if context.needs_input_grad[4] else None
        return of_rows, None, (gradient @ up).T @ rows, ((down @ rows.T) @ gradient).T, of_bias


class AdaptedLinear(nn.Module):
    """A linear layer whose matrix is `weight + up @ down`, of which only the two factors learn."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight.requires_grad_(False), layer.bias
        bound = 1 / math.sqrt(layer.in_features)
        self.down = nn.Parameter(torch.empty(rank, layer.in_features).uniform_(-bound, bound))
        self.up = nn.Parameter(torch.zeros(layer.out_features, rank))
        self.operands: tuple[Any, ...] = ()  # of `_MergedProduct`, set for the length of the backbone's forward pass

    def forward(self, inputs: Tensor) -> Tensor:
        operands = self.operands or _operands([self], _autocast_dtype(inputs.device))[0]
        rows = inputs.flatten(0, -2).to(operands[0].dtype)
        return _MergedProduct.apply(rows, *operands).unflatten(0, inputs.shape[:-1])


def _autocast_dtype(device: torch.device) -> torch.dtype | None:
    is_on = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if is_on else None


def _operands(layers: list[AdaptedLinear], dtype: torch.dtype | None) -> list[tuple[Any, ...]]:
    """Merge and cast layers of one shape together, since a GPU would wait for Python between many small steps."""
    down, up = (_stacked(layers, name, dtype) for name in ("down", "up"))
    with torch.no_grad():
        merged = down.new_empty(len(layers), *layers[0].weight.shape)
        torch._foreach_copy_(merged.unbind(), [layer.weight for layer in layers])  # stacks and casts in one pass
        merged.baddbmm_(up, down)
    biases = [None] * len(layers) if layers[0].bias is None else _stacked(layers, "bias", dtype)
    return list(zip(merged, down, up, biases, strict=True))


def _stacked(layers: list[AdaptedLinear], name: str, dtype: torch.dtype | None) -> Tensor:
    return torch.stack([getattr(layer, name) for layer in layers]).to(dtype=dtype)


def _merge(groups: list[list[AdaptedLinear]], backbone: Backbone, _images: object) -> None:
    for layers in groups:
        for layer, operands in zip(layers, _operands(layers, backbone.autocast_dtype), strict=True):
            layer.operands = operands


def _release(groups: list[list[AdaptedLinear]], *_: object) -> None:
    for layer in chain(*groups):
        layer.operands = ()


def add_adapters(backbone: Backbone, rank: int) -> None:
    """Biases, scales and normalisation layers go on learning. Convolutions and all before the first block do not."""
    if not rank:
        return
    network = backbone.network
    adaptable = (backbone.family.adaptable(network.get_submodule(stage)) for stage in backbone.stages)
    if not any(adaptable):
        raise MedltError("adapter_rank needs a vision transformer or a ConvNeXt. Add --set adapter_rank=0.")
    for name, module in network.named_modules():
        if name == backbone.stages[0]:
            break
        for parameter in module.parameters(recurse=False):
            parameter.requires_grad_(False)
    matrices = [parameter for parameter in network.parameters() if parameter.ndim > 1]
    by_shape = defaultdict(list)
    for block in map(network.get_submodule, backbone.stages):
        for name, layer in backbone.family.adaptable(block).items():
            if layer.weight.requires_grad:
                block.set_submodule(name, adapted := AdaptedLinear(layer, rank))
                by_shape[layer.weight.shape, layer.bias is None].append(adapted)
    if backbone.pooling == "own":  # the adapters' high learning rate would undo a pretrained pooling layer
        for matrix in matrices:
            matrix.requires_grad_(False)
    for module in () if backbone.family.positions else network.modules():
        if isinstance(module, nn.Conv2d):
            module.requires_grad_(False)
    groups = list(by_shape.values())
    backbone.register_forward_pre_hook(partial(_merge, groups))
    backbone.register_forward_hook(partial(_release, groups), always_call=True)


def merged_weights(module: nn.Module) -> dict[str, Tensor]:
    """The state that the same network has without adapters."""
    weights = module.state_dict()
    for name, layer in module.named_modules():
        if isinstance(layer, AdaptedLinear):
            weights[f"{name}.weight"] = torch.addmm(layer.weight, layer.up, layer.down).detach()
            del weights[f"{name}.down"], weights[f"{name}.up"]
    return weights
