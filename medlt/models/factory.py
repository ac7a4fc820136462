"""Backbones by name: timm's and transformers' for pictures, MONAI's for volumes."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import timm
import torch
from monai.networks import nets
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.models import VisionTransformer, model_entrypoint
from torch import nn

from medlt.errors import MedltError, listing, nearest
from medlt.models import dinov2, encoders
from medlt.models.backbone import Backbone
from medlt.recipe.schema import Recipe

VOLUME_BACKBONES = ("resnet10", "resnet18", "resnet34", "resnet50", "densenet121")


def check_backbone(name: str, weights: str | None) -> None:
    """What can be refused before the data is read."""
    if encoders.is_encoder(name):
        if weights is not None:
            raise MedltError(f"weights: '{name}' takes none. Give the folder of a transformers model as the backbone.")
    elif name not in VOLUME_BACKBONES:
        _timm_name(name)
    if weights is not None and not (Path(weights).is_file() and weights.endswith(".safetensors")):
        raise MedltError(
            f"weights: expected an existing .safetensors file, found '{weights}'. Pickled files (.pt, .pth, .bin) are "
            "never loaded; convert one that you trust with safetensors.torch.save_file."
        )


def patch_size(name: str, config: str | None) -> int | None:
    """The side of a plain vision transformer's patches, or None for any other backbone."""
    if config:
        return encoders.patch_size(config)
    if name in VOLUME_BACKBONES:
        return None
    architecture = _timm_name(name).partition(".")[0]
    if model_entrypoint(architecture).__module__ != VisionTransformer.__module__:
        return None
    return int(found[1]) if (found := re.search(r"patch(\d+)", architecture)) else 16


def backbone_for(recipe: Recipe, load_weights: bool) -> Backbone:
    pretrained, weights = (recipe.pretrained, recipe.weights) if load_weights else (False, None)
    return build_backbone(recipe.backbone, recipe.input_shape, pretrained, weights, recipe.backbone_config)


def build_backbone(
    name: str,
    input_shape: tuple[int, ...],
    pretrained: bool = False,
    weights: str | None = None,
    config: str | None = None,
) -> Backbone:
    """`input_shape` is (C, H, W) or (C, D, H, W). A local `weights` file takes the place of the download."""
    try:
        if len(input_shape) == 4:
            return _volume_backbone(name, input_shape, weights)
        if config:
            return encoders.build_encoder(name, config, input_shape, pretrained)
        return _picture_backbone(name, input_shape, weights, pretrained)
    except (RuntimeError, AssertionError, ValueError) as error:
        raise MedltError(f"The backbone '{name}' cannot take input of shape {input_shape}: {error}") from error


def _timm_name(name: str) -> str:
    name = dinov2.TIMM_NAMES.get(name, name.removeprefix("timm/"))
    if not timm.is_model(name):
        raise MedltError(f"Unknown backbone '{name}'. {nearest(name, [*dinov2.TIMM_NAMES, *timm.list_models()])}")
    if "." in name and name not in (tagged := timm.list_pretrained(name.split(".")[0] + ".*")):
        raise MedltError(f"Unknown weights tag in backbone '{name}'. {nearest(name, tagged)}")
    return name


def _picture_backbone(name: str, input_shape: tuple[int, ...], weights: str | None, pretrained: bool) -> Backbone:
    channels, config = input_shape[0], timm.get_pretrained_cfg(_timm_name(name))
    sizing: dict[str, Any] = {"img_size": input_shape[1:]} if config and config.fixed_input_size else {}
    create = partial(timm.create_model, _timm_name(name), num_classes=0, in_chans=channels, **sizing)

    def loaded() -> nn.Module:
        overlay: dict[str, Any] = {"file": weights, "custom_load": False} if weights else {}
        if name in dinov2.TIMM_NAMES:
            overlay = {"state_dict": dinov2.read_weights(name, weights)}
        return create(pretrained=True, pretrained_cfg_overlay=overlay)

    if weights is not None:
        network = _from_file(create, loaded, weights)
    else:
        network = _downloaded(loaded, name) if pretrained else create()
    if type(network) is VisionTransformer and network.global_pool == "token":
        network.global_pool = ""  # every token comes out, for the backbone to pool

    described: Any = network
    mean, std = (
        values if len(values) == channels else [fmean(values)] * channels
        for values in (described.pretrained_cfg.get(key, (0.5,)) for key in ("mean", "std"))
    )
    modules = dict(network.named_modules())
    stages = [stage["module"] for stage in getattr(network, "feature_info", []) if stage["module"] in modules]
    return Backbone(network, input_shape, mean, std, [stage for stage in stages if stage])


def _downloaded(loaded: Callable[[], nn.Module], name: str) -> nn.Module:
    try:
        return loaded()
    except Exception as error:  # the hub client raises many kinds, and each means the same here
        raise MedltError(
            f"Cannot get pretrained weights for '{name}': {str(error).strip().splitlines()[0]}\n"
            "To go on, do one of these:\n"
            "  - connect to huggingface.co once; the weights are then kept on this machine\n"
            "  - copy the model's file here and add: --set weights=model.safetensors\n"
            "  - train from scratch, which is much less accurate: --set pretrained=false"
        ) from error


def _from_file(fresh: Callable[[], nn.Module], loaded: Callable[[], nn.Module], weights: str) -> nn.Module:
    """Loaders skip keys that do not match, so compare with a network that starts from the same random numbers."""
    with torch.random.fork_rng(devices=[]):
        initial = dict(fresh().named_parameters())
    try:
        network = loaded()
    except (RuntimeError, KeyError, SafetensorError) as error:
        raise MedltError(f"{weights} does not fit this backbone: {str(error)[:400]}") from error
    unloaded = [
        key for key, value in network.named_parameters() if value.ndim > 1 and value.any() and value.equal(initial[key])
    ]
    if unloaded:
        raise MedltError(f"{weights} does not fit this backbone: it has no weights for {listing(unloaded, 3)}.")
    return network


def _volume_backbone(name: str, input_shape: tuple[int, ...], weights: str | None) -> Backbone:
    if name not in VOLUME_BACKBONES:
        raise MedltError(f"'{name}' cannot take volumes. Expected one of: {listing(VOLUME_BACKBONES)}.")
    channels = input_shape[0]

    def fresh() -> nn.Module:
        if name.startswith("resnet"):
            return getattr(nets, name)(spatial_dims=3, n_input_channels=channels, conv1_t_stride=2, feed_forward=False)
        network = nets.DenseNet121(spatial_dims=3, in_channels=channels, out_channels=1)
        network.class_layers.out = nn.Identity()
        return network

    def loaded() -> nn.Module:
        network = fresh()
        network.load_state_dict(load_file(str(weights)), strict=False)
        return network

    network = fresh() if weights is None else _from_file(fresh, loaded, weights)
    resnet = name.startswith("resnet")
    stages = [f"layer{number}" if resnet else f"features.denseblock{number}" for number in range(1, 5)]
    return Backbone(network, input_shape, [0.5] * channels, [0.25] * channels, stages)
