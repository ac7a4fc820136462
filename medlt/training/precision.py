"""A check of half precision against float32, since some processors' libraries give garbage for some shapes.

Each layer is run alone, on the shape and memory layout that it meets in the real network, with the same numbers in
both precisions. Rounding then cannot build up from layer to layer, as it does through batch norm on a small batch,
and no gradient overflows or is hidden by a layer that starts at zero.
"""

import copy
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils._pytree import tree_leaves, tree_map_only

from medlt import console, distributed
from medlt.backbones.backbone import Backbone
from medlt.devices import autocast_dtype, forked_random_state, is_out_of_memory, seed_generators
from medlt.methods.base import Method
from medlt.recipe.schema import Recipe
from medlt.training.feature_cache import frozen_batch_size
from medlt.training.inputs import micro_batch
from medlt.training.steps import set_training_mode

_TOLERANCE = 0.25  # of a tensor's norm
_FEWEST_VALUES_FOR_BATCH_NORM = 8  # with fewer in a channel, the input gradient cancels to little but rounding
_AMPLITUDE = 0.25  # of the random inputs and gradients
_NEGLIGIBLE = 1e-5  # as a root mean square


def checked_precision(
    method: Method, recipe: Recipe, device: torch.device, passes: Iterable[int] = (), pictures: int = 1
) -> torch.dtype | None:
    """The half precision to train in, or None for float32. Every process must call it, and all get the same answer.

    `passes` has the size of each set of images that is scored during training, such as the validation images.
    A step takes `pictures` of each case.
    """
    if not (dtype := autocast_dtype(device, recipe.precision)):
        return None
    backbone, size = method.backbone, micro_batch(recipe)
    training = size * pictures * len(method.views) * (backbone.branches if backbone.splits_training_batch else 1)
    shares = [-(-images // distributed.world_size()) for images in passes]
    scoring = {min(share, size) for share in shares} | {share % size for share in shares}
    if recipe.cached_views:
        views = frozen_batch_size(device)
        scoring |= set(range(1, views + 1)) if device.type == "cpu" else {views}
    try:
        fault = first_fault(backbone, dtype, training, scoring - {0}, set(recipe.epoch_sizes()) - {recipe.image.size})
    except (RuntimeError, TypeError) as error:
        if is_out_of_memory(error):
            raise
        fault = "a layer cannot be checked: " + str(error).partition("\n")[0]
    if not distributed.summed(torch.tensor(float(bool(fault)), device=device)):
        return dtype
    console.warn(
        f"Training in float32, which is slower. In {str(dtype).removeprefix('torch.')} on this machine, "
        f"{fault or 'another process found a fault'}."
    )
    return None


def first_fault(
    backbone: Backbone,
    dtype: torch.dtype,
    training_batch: int,
    scoring_batches: set[int],
    smaller_sides: Iterable[int] = (),
) -> str | None:
    """What `dtype` gets wrong, if anything. The backbone and the random state stay as they are."""
    with forked_random_state():
        seed_generators(0)
        backbone = copy.deepcopy(backbone)
        fill_vanishing_weights(backbone)
        whole = backbone.input_shape
        checks = [(training_batch, True, shape) for shape in (*((whole[0], n, n) for n in smaller_sides), whole)]
        for size, training, shape in [*checks, *((size, False, whole) for size in sorted(scoring_batches))]:
            backbone.eval().input_shape = shape
            if training:
                set_training_mode(backbone)
            with torch.set_grad_enabled(training):
                if fault := next(_faults(backbone, dtype, size), None):
                    return fault
        return None if _features_agree(backbone, dtype) else "the network's features are wrong"


@torch.no_grad()
def _features_agree(backbone: Backbone, dtype: torch.dtype) -> bool:
    """This covers the work between the layers, such as merging the adapters."""
    images, features = torch.rand(1, *backbone.input_shape, device=backbone.mean.device), []
    for precision in (dtype, None):
        backbone.eval().set_precision(precision)
        features.append(backbone(images))
    overflowed = dtype == torch.float16 and not features[0].isfinite().all()  # as it can before batch norm has adapted
    return overflowed or _is_close(*features)


def _is_close(found: Tensor, expected: Tensor) -> bool:
    return bool((found - expected).norm() <= _TOLERANCE * expected.norm() + _NEGLIGIBLE * expected.numel() ** 0.5)


@torch.no_grad()
def fill_vanishing_weights(network: nn.Module) -> None:
    """Adapters, LayerScale and a block's last batch norm start at or near zero, which hides what lies behind them."""
    for weight in network.parameters():
        if weight.numel() and weight.abs().max() < 1e-3:
            weight.copy_(torch.rand(weight.shape) - 0.5).div_(weight[0].numel() ** 0.5 if weight.ndim > 1 else 1)


class _Call(NamedTuple):
    name: str
    layer: nn.Module
    training: bool
    images: Tensor  # on the meta device: the first argument's shape, layout and type, without its memory
    others: tuple[Any, ...]
    named: dict[str, Any]

    @property
    def kernel(self) -> tuple[Any, ...]:
        """What decides which of the library's code runs."""
        weights = tuple(weight.shape for weight in self.layer.parameters())
        return repr(self.layer), weights, self.images.shape, self.images.stride(), self.images.dtype


def _faults(backbone: Backbone, dtype: torch.dtype, size: int) -> Iterator[str]:
    device = backbone.mean.device

    @cache
    def numbers(purpose: str, shape: torch.Size) -> Tensor:
        """Exact in both precisions. Larger ones would saturate a pretrained attention layer, where rounding decides."""
        return torch.empty(shape, dtype=dtype, device=device).uniform_(-_AMPLITUDE, _AMPLITUDE)

    def results(call: _Call, precision: torch.dtype | None) -> dict[str, Tensor]:
        backbone.set_precision(precision)
        images = torch.empty_like(call.images, device=device, dtype=call.images.dtype if precision else torch.float32)
        images.copy_(numbers("input", images.shape)).requires_grad_(call.images.requires_grad)
        others, named = tree_map_only(Tensor, Tensor.detach if precision else _widened, (call.others, call.named))
        with torch.autocast(device.type, dtype, enabled=bool(precision)):
            output = tree_leaves(call.layer(images.clone(), *others, **named))[0]
        if not output.requires_grad:
            return {"output": output}
        sources = {"input": images, **dict(call.layer.named_parameters(recurse=False))}
        sources = {f"{name} gradient": source for name, source in sources.items() if source.requires_grad}
        onward = torch.empty_like(output).copy_(numbers("gradient", output.shape))
        gradients = torch.autograd.grad(output, [*sources.values()], onward, materialize_grads=True) if sources else ()
        return {"output": output.detach(), **dict(zip(sources, gradients, strict=True))}

    calls = _calls(backbone, dtype, size)
    # Scoring sees every patch, which costs most. A transformer's blocks are alike, so there one stands for all.
    for call in calls if torch.is_grad_enabled() else {call.kernel: call for call in reversed(calls)}.values():
        # Attention may drop out at random. The weighted layers inside it have calls of their own.
        call.layer.train(call.training and not _is_mixing_layer(call.layer))
        half, exact = results(call, dtype), results(call, None)
        if isinstance(call.layer, _BatchNorm) and call.images[:, 0].numel() < _FEWEST_VALUES_FOR_BATCH_NORM:
            exact.pop("input gradient", None)
        for what, expected in exact.items():
            if not _is_close(half[what], expected):
                yield f"the {what} of {call.name} is wrong for an input of shape {tuple(call.images.shape)}"


def _widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor


def _calls(backbone: Backbone, dtype: torch.dtype, size: int) -> list[_Call]:
    """Of every layer in one forward pass, in order."""
    calls: list[_Call] = []
    names = {layer: name for name, layer in backbone.network.named_modules() if _is_layer(layer)}

    def note(layer: nn.Module, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        if arguments and isinstance(first := arguments[0], Tensor) and first.is_floating_point():
            images = torch.empty_like(first, device="meta", requires_grad=first.requires_grad)
            others, named = tree_map_only(Tensor, Tensor.detach, (arguments[1:], named))
            calls.append(_Call(names[layer], layer, layer.training, images, others, named))

    backbone.set_precision(dtype)
    with ExitStack() as hooks, torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda nothing: nothing):
        for layer in names:
            hooks.enter_context(layer.register_forward_pre_hook(note, with_kwargs=True))
        backbone(torch.rand(size, *backbone.input_shape, device=backbone.mean.device))
    return calls


def _is_layer(module: nn.Module) -> bool:
    """One that has weights and no weighted parts, or that mixes positions by attention or pooling."""
    own, every = (len(list(module.parameters(recurse))) for recurse in (False, True))
    return 0 < own == every or _is_mixing_layer(module)


def _is_mixing_layer(module: nn.Module) -> bool:
    return any(word in type(module).__name__ for word in ("Attention", "Pool"))
