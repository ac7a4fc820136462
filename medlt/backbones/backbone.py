"""A network from images to pooled features."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from statistics import fmean
from typing import Any

import torch
from timm.layers import Attention, use_fused_attn
from timm.models import beit, eva
from torch import Tensor, nn

from medlt.backbones.family import UNKNOWN, Family, Pooling
from medlt.backbones.fast_linear import fast_linear_layers
from medlt.errors import MedltError


def per_channel(values: Sequence[float], channels: int) -> Sequence[float]:
    """One value for each channel: `values` if there are that many, or else their mean."""
    return values if len(values) == channels else [fmean(values)] * channels


class Branches(nn.ModuleList):
    """Copies of one stage. Their outputs are joined along the batch axis, so the later layers need no change."""

    split_training_batch = False

    def forward(self, inputs: Tensor, *others: Any, **named: Any) -> Tensor:
        if not (self.split_training_batch and self.training):
            return torch.cat([branch(inputs, *others, **named) for branch in self])
        outputs = []
        for index, (branch, part) in enumerate(zip(self, inputs.chunk(len(self)), strict=True)):
            own = {name: _share(value, len(inputs), len(self), index) for name, value in named.items()}
            outputs.append(branch(part, *others, **own))
        return torch.cat(outputs)


def _share(value: Any, images: int, count: int, index: int) -> Any:
    """One branch's part of a block's argument. After patch dropout, rotary positions differ from image to image."""
    if isinstance(value, tuple):
        return tuple(_share(item, images, count, index) for item in value)
    is_per_image = isinstance(value, Tensor) and value.ndim == 4 and len(value) == images
    return value.chunk(count)[index] if is_per_image else value


class Backbone(nn.Module):
    """Takes images (B, C, *spatial) in [0, 1] and gives float32 features (B, branches × width).

    A network that gives tokens is pooled to its class token and its mean patch token, side by side.
    Only this module runs in mixed precision, so every head and loss is in float32.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        network: nn.Module,
        input_shape: tuple[int, ...],
        mean: Sequence[float],
        std: Sequence[float],
        stages: Sequence[str],
        family: Family = UNKNOWN,
        pooling: Pooling = "default",
    ) -> None:
        super().__init__()
        self.network, self.input_shape, self.family, self.pooling = network, input_shape, family, pooling
        self.stages = list(stages)  # names of the network's main parts, first to last
        self.cached_stages = 0  # how many of them the run read from the cache
        self.prefix_tokens: int = getattr(network, "num_prefix_tokens", 0)
        self.branches, self.splits_training_batch = 1, False
        self.autocast_dtype: torch.dtype | None = None
        self._entry: Callable[[Tensor], Tensor] | None = None
        shape = (-1, *[1] * (len(input_shape) - 1))
        self.register_buffer("mean", torch.tensor(mean).view(shape))
        self.register_buffer("std", torch.tensor(std).view(shape))
        self.width = self._probe().shape[1]

    @property
    def memory_format(self) -> torch.memory_format:
        """Channels-last is faster, but on Apple's GPUs the backward pass of a convolution can fail with it."""
        if self.mean.device.type == "mps":
            return torch.contiguous_format
        return torch.channels_last if len(self.input_shape) == 3 else torch.channels_last_3d

    def lay_out(self) -> None:
        """Give the convolutions' weights the images' memory format. Call it once they are on their device."""
        for parameter in self.parameters():
            if parameter.ndim == len(self.input_shape) + 1:
                parameter.data = parameter.data.to(memory_format=self.memory_format)

    def set_precision(self, dtype: torch.dtype | None) -> None:
        """None is float32. On a CPU in bfloat16, plain attention is two to five times as fast as the fused kernel."""
        self.autocast_dtype = dtype
        for module in self.modules():
            if isinstance(module, Attention | beit.Attention | eva.EvaAttention):
                fused = use_fused_attn() and not (dtype and self.mean.device.type == "cpu")
                setattr(module, "fused_attn", fused)  # noqa: B010 - timm declares it final

    def precision(self) -> AbstractContextManager[object]:
        device = self.mean.device
        return torch.autocast(device.type, self.autocast_dtype) if self.autocast_dtype else fast_linear_layers(device)

    def normalised(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.std).contiguous(memory_format=self.memory_format)

    @contextmanager
    def entered_at(self, rest: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Inside this context, `forward` takes the frozen blocks' output in place of images, and runs only `rest`."""
        before, self._entry = self._entry, rest
        try:
            yield
        finally:
            self._entry = before

    def forward(self, images: Tensor) -> Tensor:
        with self.precision():
            features = (self._entry(images) if self._entry else self.network(self.normalised(images))).float()
        if features.ndim == 3:
            features = torch.cat([features[:, 0], features[:, self.prefix_tokens :].mean(1)], dim=1)
        if self.branches == 1:
            return features
        return features.unflatten(0, (self.branches, -1)).transpose(0, 1).flatten(1)

    def branch(self, count: int, split_training_batch: bool = False) -> None:
        """Give the last stage `count` copies on the shared trunk.

        With `split_training_batch`, each copy trains on its own part of the batch rather than on all of it.
        """
        refusal = MedltError(
            "This method needs several copies of the backbone's last stage, and this backbone's cannot be copied. "
            "Use a ResNet, ConvNeXt, EfficientNet or vision transformer."
        )
        weighted = [s for s in self.stages if any(p.ndim > 1 for p in self.network.get_submodule(s).parameters())]
        if not weighted:
            raise refusal
        branches = Branches(copy.deepcopy(self.network.get_submodule(weighted[-1])) for _ in range(count))
        branches.split_training_batch = split_training_batch
        self.network.set_submodule(weighted[-1], branches)
        self.branches, self.splits_training_batch = count, split_training_batch
        try:
            shape = self._probe().shape
        except (RuntimeError, TypeError, AttributeError, IndexError) as error:
            raise refusal from error
        if shape != (1, count * self.width):
            raise refusal

    @torch.no_grad()
    def _probe(self) -> Tensor:
        features = self.eval()(torch.zeros(1, *self.input_shape))
        self.train()
        return features
