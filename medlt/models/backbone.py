"""A network from images to pooled features."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from medlt.errors import MedltError


class Branches(nn.ModuleList):
    """Copies of one stage. Their outputs are stacked along the batch axis, which the layers after it do not notice."""

    split_training_batch = False

    def forward(self, inputs: Tensor) -> Tensor:
        split = self.split_training_batch and self.training
        parts = inputs.chunk(len(self)) if split else [inputs] * len(self)
        return torch.cat([branch(part) for branch, part in zip(self, parts, strict=True)])


class Backbone(nn.Module):
    """Takes images (B, C, *spatial) in [0, 1] and gives float32 features (B, branches × width).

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
    ) -> None:
        super().__init__()
        self.network, self.input_shape = network, input_shape
        self.stages = list(stages)  # names of the network's main parts, first to last
        self.branches = 1
        self.memory_format = torch.channels_last if len(input_shape) == 3 else torch.channels_last_3d
        self.autocast_dtype: torch.dtype | None = None
        per_channel = (-1, *[1] * (len(input_shape) - 1))
        self.register_buffer("mean", torch.tensor(mean).view(per_channel))
        self.register_buffer("std", torch.tensor(std).view(per_channel))
        self.width = self._probe().shape[1]

    def lay_out(self) -> None:
        """Store the weights channels-last, as the images are."""
        for parameter in self.parameters():
            if parameter.ndim == len(self.input_shape) + 1:
                parameter.data = parameter.data.to(memory_format=self.memory_format)

    def forward(self, images: Tensor) -> Tensor:
        images = ((images - self.mean) / self.std).contiguous(memory_format=self.memory_format)
        with torch.autocast(images.device.type, self.autocast_dtype) if self.autocast_dtype else nullcontext():
            features = self.network(images).float()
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
        self.branches = count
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
