"""Backbones by name: timm's and transformers' for pictures, MONAI's for volumes, and published medical ones."""

import json
from typing import Any, NamedTuple

from medlt.backbones import encoders, timm_networks
from medlt.backbones.backbone import Backbone
from medlt.backbones.families import convolutional, dinov2
from medlt.backbones.published import HUB, find_published
from medlt.backbones.volume_networks import VOLUME_BACKBONES, volume_backbone
from medlt.backbones.weight_files import check_file, first_line, login_hint
from medlt.errors import MedltError

_USUAL_SIZE = 224  # the recipes are written for networks that were pretrained at this size


class BackboneFacts(NamedTuple):
    config: str | None  # JSON for a recipe's `backbone_config`, from which the network is rebuilt offline
    patch_size: int | None  # None unless it is a vision transformer
    takes_adapters: bool
    takes_patch_dropout: bool
    native_size: int | None  # the image size to use when the user names none; None leaves the recipe's
    family: str | None  # for the terminal; None if medlt does not know the network


def describe_backbone(name: str, config: str | None = None) -> BackboneFacts:
    """What a recipe must know of a backbone. A stored `config` is returned unchanged."""
    if name in VOLUME_BACKBONES or is_pretrained_on_volumes(name):
        return BackboneFacts(config, None, False, False, None, convolutional.FAMILY.name)
    if config == "{}" and _needs_config(name):  # as when a stored recipe's backbone is changed by hand
        config = None
    described = _description(name, config)
    architecture = _architecture(name, described)
    family, size = architecture.family, architecture.size
    if not config:
        described |= {} if family.pooling == "default" else {"pooling": family.pooling}
        config = json.dumps(described) if described else None
    patch = architecture.patch_size if family.positions else None
    native_size = size - size % (patch or 1) if size and size != _USUAL_SIZE else None
    return BackboneFacts(config, patch, bool(patch), family.positions in ("added", "rotary"), native_size, family.name)


def check_backbone(name: str, weights: str | None, pretrained: bool = False) -> None:
    """Refuse what can be refused before the data is read."""
    if published := find_published(name):
        if pretrained and weights is None:
            published.require_download(name)
    elif not _needs_config(name) and name not in VOLUME_BACKBONES:
        timm_networks.architecture_of(name, {})
    elif _needs_config(name) and not name.startswith(HUB):
        encoders.refuse_weights(name, weights)
    if weights is not None:
        check_file(weights)


def is_pretrained_on_volumes(name: str) -> bool:
    return bool((published := find_published(name)) and published.for_volumes)


def build_backbone(
    name: str,
    input_shape: tuple[int, ...],
    pretrained: bool = False,
    weights: str | None = None,
    config: str | None = None,
) -> Backbone:
    """`input_shape` is (C, H, W) or (C, D, H, W). A local `weights` file takes the place of the download.

    `config` comes from `describe_backbone`. Without it, the pooling is the default and not the family's.
    """
    try:
        if len(input_shape) == 4:
            return volume_backbone(name, input_shape, pretrained, weights)
        if is_pretrained_on_volumes(name):
            raise MedltError(f"'{name}' takes 3D volumes, and these images are 2D pictures. Choose another --backbone.")
        described = _description(name, config)
        pooling = described.get("pooling", "default")
        return _architecture(name, described).build(name, input_shape, pretrained, weights, pooling)
    except (RuntimeError, AssertionError, ValueError) as error:
        raise MedltError(f"The backbone '{name}' cannot take input of shape {input_shape}: {error}") from error


def _needs_config(name: str) -> bool:
    """Whether the name is a hub model or a folder, whose architecture only its own files give."""
    is_known = name.removeprefix(HUB) in dinov2.TIMM_NAMES or name.startswith("timm/") or find_published(name)
    return ("/" in name or name.startswith(HUB)) and not is_known


def _description(name: str, config: str | None) -> dict[str, Any]:
    """The stored config, or else what the model's own files say of its architecture, normalisation and size."""
    if config or not _needs_config(name):
        return json.loads(config or "{}")
    if not name.startswith(HUB):
        return encoders.fetch_description(name)
    repository = name.removeprefix(HUB)
    try:
        return timm_networks.fetch_description(repository)
    except KeyError:
        return encoders.fetch_description(repository)
    except Exception as error:  # the hub client raises many kinds
        advice = login_hint(error, repository) or "check the name, and connect to huggingface.co once"
        raise MedltError(
            f"Cannot read the backbone '{name}': expected a timm or transformers model with a config.json. "
            f"{first_line(error)}\nTo go on, {advice}"
        ) from error


def _architecture(
    name: str, described: dict[str, Any]
) -> encoders.EncoderArchitecture | timm_networks.TimmArchitecture:
    if "model" in described:
        return encoders.EncoderArchitecture(described)
    return timm_networks.architecture_of(name, described)
