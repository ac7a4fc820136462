"""Backbones by name: timm's and transformers' for pictures, MONAI's for volumes, and published medical ones."""

import json
from typing import NamedTuple

from medlt.backbones import dinov2, encoders, timm_networks
from medlt.backbones.backbone import Backbone
from medlt.backbones.published import HUB, find_published
from medlt.backbones.timm_networks import architecture_of, timm_backbone
from medlt.backbones.volume_networks import VOLUME_BACKBONES, volume_backbone
from medlt.backbones.weight_files import check_file, first_line, login_hint
from medlt.errors import MedltError


class BackboneFacts(NamedTuple):
    config: str | None  # JSON for a recipe's `backbone_config`, from which the network is rebuilt offline
    patch_size: int | None  # None unless it is a vision transformer
    takes_adapters: bool
    takes_patch_dropout: bool
    native_size: int | None  # the image size to use when the user names none; None leaves the recipe's
    family: str | None  # for the terminal; None if medlt does not know the network


def describe_backbone(name: str, config: str | None = None) -> BackboneFacts:
    """What a recipe must know of a backbone. A stored `config` is returned unchanged."""
    config = config or (fetch_config(name) if needs_config(name) else None)
    patch = patch_size(name, config)
    return BackboneFacts(config, patch, bool(patch), bool(patch), None, "ViT" if patch else "convolutional")


def needs_config(name: str) -> bool:
    """Whether the name is a hub model or a folder, whose architecture only its own files give."""
    is_known = name.removeprefix(HUB) in dinov2.TIMM_NAMES or name.startswith("timm/") or find_published(name)
    return ("/" in name or name.startswith(HUB)) and not is_known


def fetch_config(name: str) -> str:
    """The architecture and normalisation as JSON. The recipe keeps it, so that a run loads with no network."""
    if not name.startswith(HUB):
        return encoders.fetch_config(name)
    try:
        return timm_networks.fetch_config(name)
    except KeyError:
        return encoders.fetch_config(name.removeprefix(HUB))
    except Exception as error:  # the hub client raises many kinds
        advice = login_hint(error, name.removeprefix(HUB)) or "check the name, and connect to huggingface.co once"
        raise MedltError(
            f"Cannot read the backbone '{name}': expected a timm or transformers model with a config.json. "
            f"{first_line(error)}\nTo go on, {advice}"
        ) from error


def check_backbone(name: str, weights: str | None, pretrained: bool = False) -> None:
    """What can be refused before the data is read."""
    if published := find_published(name):
        if pretrained and weights is None:
            published.require_download(name)
    elif not needs_config(name) and name not in VOLUME_BACKBONES:
        architecture_of(name)
    elif needs_config(name) and not name.startswith(HUB):
        _refuse_weights(name, weights)
    if weights is not None:
        check_file(weights)


def patch_size(name: str, config: str | None) -> int | None:
    """The side of a plain vision transformer's patches, or None for any other backbone."""
    if config and _is_from_transformers(config):
        return encoders.patch_size(config)
    if name in VOLUME_BACKBONES or is_pretrained_on_volumes(name):
        return None
    return architecture_of(name, config).patch_size


def is_pretrained_on_volumes(name: str) -> bool:
    return bool((published := find_published(name)) and published.for_volumes)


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
            return volume_backbone(name, input_shape, pretrained, weights)
        if is_pretrained_on_volumes(name):
            raise MedltError(f"'{name}' takes 3D volumes, and these images are 2D pictures. Choose another --backbone.")
        config = config or (fetch_config(name) if needs_config(name) else None)
        if config and _is_from_transformers(config):
            _refuse_weights(name, weights)
            return encoders.build_encoder(name.removeprefix(HUB), config, input_shape, pretrained)
        return timm_backbone(name, input_shape, pretrained, weights, config)
    except (RuntimeError, AssertionError, ValueError) as error:
        raise MedltError(f"The backbone '{name}' cannot take input of shape {input_shape}: {error}") from error


def _is_from_transformers(config: str) -> bool:
    return "model" in json.loads(config)


def _refuse_weights(name: str, weights: str | None) -> None:
    if weights is not None:
        raise MedltError(f"weights: '{name}' takes none. Give the folder of a transformers model as the backbone.")
