"""MONAI's networks for volumes, and MedicalNet's variant of its ResNets."""

from typing import Any

import torch
from monai.networks import nets
from torch import Tensor, nn

from medlt.backbones.backbone import Backbone
from medlt.backbones.published import PUBLISHED, find_published
from medlt.backbones.weight_files import misfit_explained, read_weights, split_off_spare
from medlt.errors import MedltError, listing

VOLUME_BACKBONES = ("resnet10", "resnet18", "resnet34", "resnet50", "densenet121")
_LAYERS = [f"layer{number}" for number in range(1, 5)]


def volume_backbone(name: str, input_shape: tuple[int, ...], pretrained: bool, file: str | None) -> Backbone:
    channels, published = input_shape[0], find_published(name)
    if published and published.for_volumes:
        network = _medicalnet(published.architecture, channels, **published.options)
        if file or pretrained:
            _fill(network, _for_channels(published.weights(name, file), channels), file or published.file)
        return _StandardisingBackbone(network, input_shape, [0.0] * channels, [1.0] * channels, _LAYERS)
    if name not in VOLUME_BACKBONES:
        known = [*VOLUME_BACKBONES, *(known for known, entry in PUBLISHED.items() if entry.for_volumes)]
        raise MedltError(f"'{name}' cannot take volumes. Expected one of: {listing(known)}.")
    if name.startswith("resnet"):
        network, stages = _resnet(name, channels), _LAYERS
    else:
        network = nets.DenseNet121(spatial_dims=3, in_channels=channels, out_channels=1)
        network.class_layers.out = nn.Identity()
        stages = [f"features.denseblock{number}" for number in range(1, 5)]
    if file:
        _fill(network, read_weights(file), file)
    return Backbone(network, input_shape, [0.5] * channels, [0.25] * channels, stages)


def _fill(network: nn.Module, weights: dict[str, Tensor], origin: str) -> None:
    with misfit_explained(origin):
        network.load_state_dict(split_off_spare(network, weights)[0])


def _resnet(name: str, channels: int, **options: Any) -> Any:
    return getattr(nets, name)(
        spatial_dims=3, n_input_channels=channels, conv1_t_stride=2, feed_forward=False, **options
    )


def _medicalnet(name: str, channels: int, shortcut_type: str) -> Any:
    """It was trained to segment, so its last two stages dilate where MONAI's stride. The weights fit either."""
    network = _resnet(name, channels, shortcut_type=shortcut_type, bias_downsample=False)
    for layer, dilation in ((network.layer3, 2), (network.layer4, 4)):
        for convolution in (module for module in layer.modules() if isinstance(module, nn.Conv3d)):
            convolution.stride = (1, 1, 1)
            if convolution.kernel_size[0] == 3:
                convolution.dilation = convolution.padding = (dilation,) * 3
    if shortcut_type == "A":
        for block in (network.layer2[0], network.layer3[0], network.layer4[0]):
            block.downsample = _PaddedShortcut(block.conv1)
    return network


def _for_channels(weights: dict[str, Tensor], channels: int) -> dict[str, Tensor]:
    """Each of several channels gets an equal share of the one that the weights were trained on."""
    if (first := weights.get("conv1.weight")) is None or first.shape[1:-3] != (1,):
        return weights
    return weights | {"conv1.weight": first.repeat(1, channels, 1, 1, 1) / channels}


class _PaddedShortcut(nn.Module):
    """A shortcut with no weights, which adds empty channels (He et al. 2016, option A)."""

    def __init__(self, beside: nn.Conv3d) -> None:
        super().__init__()
        self.step, self.added = beside.stride[0], beside.out_channels - beside.in_channels

    def forward(self, inputs: Tensor) -> Tensor:
        kept = inputs[..., :: self.step, :: self.step, :: self.step]
        return nn.functional.pad(kept, (0, 0, 0, 0, 0, 0, 0, self.added))


class _StandardisingBackbone(Backbone):
    """Scales each volume by its own voxels above zero. MedicalNet fills the rest with noise, which averages zero."""

    def normalised(self, images: Tensor) -> Tensor:
        inside, axes = images > 0, (2, 3, 4)
        count = inside.sum(axes, keepdim=True).clamp(min=1)
        centred = (images - (images * inside).sum(axes, keepdim=True) / count) * inside
        variance = centred.square().sum(axes, keepdim=True) / count
        return super().normalised(centred * torch.rsqrt(variance.clamp(min=1e-6)))
