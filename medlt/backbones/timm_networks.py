"""timm's networks, by their own name, by a published model's, or from the hub."""

import json
import re
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import timm
import torch
from timm.models import VisionTransformer, load_model_config_from_hf, load_state_dict_from_hf, model_entrypoint
from torch import Tensor

from medlt.backbones import dinov2
from medlt.backbones.backbone import Backbone, per_channel
from medlt.backbones.published import HUB, PUBLISHED, find_published
from medlt.backbones.weight_files import downloading, misfit_explained, read_weights, sorted_for, unwrapped
from medlt.errors import MedltError, nearest

_FACTS = ("mean", "std", "input_size", "fixed_input_size", "first_conv", "classifier")
_NOT_ARCHITECTURE = re.compile("pretrained.*|checkpoint_path|cache_dir|num_classes|in_chans|features_only")


@dataclass(frozen=True)
class Architecture:
    timm_name: str
    options: dict[str, Any] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)  # about the weights, in place of those that timm has listed

    @property
    def patch_size(self) -> int | None:
        plain = self.timm_name.partition(".")[0]
        if model_entrypoint(plain).__module__ != VisionTransformer.__module__:
            return None
        in_name = int(found[1]) if (found := re.search(r"patch(\d+)", plain)) else 16
        return size if isinstance(size := self.options.get("patch_size"), int) else in_name

    def create(self, input_shape: tuple[int, ...], pretrained: bool = False, classes: int = 0, **facts: Any) -> Any:
        listed, options = timm.get_pretrained_cfg(self.timm_name), {**self.options, "in_chans": input_shape[0]}
        if (listed and listed.fixed_input_size) or self.facts.get("fixed_input_size"):
            options["img_size"] = input_shape[1:]
        overlay = self.facts | facts
        return timm.create_model(
            self.timm_name, pretrained, pretrained_cfg_overlay=overlay, num_classes=classes, **options
        )


def fetch_config(name: str) -> str:
    """What the hub says of a timm model, as JSON. Raises KeyError for another library's model."""
    facts, timm_name, options = load_model_config_from_hf(name.removeprefix(HUB))
    return json.dumps(
        {"timm_name": timm_name, "options": options, "facts": {k: facts[k] for k in _FACTS if k in facts}}
    )


def architecture_of(name: str, config: str | None = None) -> Architecture:
    if published := find_published(name):
        return Architecture(published.architecture, published.options, {"mean": published.mean, "std": published.std})
    described = json.loads(config) if config else {}
    timm_name = described.get("timm_name") or dinov2.TIMM_NAMES.get(name.removeprefix(HUB), name.removeprefix("timm/"))
    if not timm.is_model(timm_name) or "/" in timm_name:
        known = [*PUBLISHED, *dinov2.TIMM_NAMES, *timm.list_models()]
        raise MedltError(f"Unknown backbone '{timm_name}'. {nearest(timm_name, known)}")
    if "." in timm_name and timm_name not in (tagged := timm.list_pretrained(timm_name.split(".")[0] + ".*")):
        raise MedltError(f"Unknown weights tag in backbone '{timm_name}'. {nearest(timm_name, tagged)}")
    options = {
        key: value for key, value in described.get("options", {}).items() if not _NOT_ARCHITECTURE.fullmatch(key)
    }
    return Architecture(timm_name, options, {k: v for k, v in described.get("facts", {}).items() if k in _FACTS})


def timm_backbone(
    name: str, input_shape: tuple[int, ...], pretrained: bool, file: str | None, config: str | None
) -> Backbone:
    architecture, published, bare = architecture_of(name, config), find_published(name), name.removeprefix(HUB)
    filled = partial(_filled, architecture, input_shape, origin=file or f"The published file of '{name}'")
    if not (file or pretrained):
        network = architecture.create(input_shape)
    elif published:
        network = filled(published.weights(name, file))
    elif file:
        network = filled(dinov2.renamed(read_weights(file)) if bare in dinov2.TIMM_NAMES else read_weights(file))
    elif config:
        with downloading(name, bare):
            weights = unwrapped(load_state_dict_from_hf(bare, weights_only=True), name)
        network = filled(weights)
    else:
        with downloading(name):
            source: dict[str, Any] = {"state_dict": dinov2.download(bare)} if bare in dinov2.TIMM_NAMES else {}
            network = architecture.create(input_shape, pretrained=True, **source)
    if type(network) is VisionTransformer and network.global_pool == "token":
        network.global_pool = ""  # every token comes out, for the backbone to pool

    facts: Any = network.pretrained_cfg
    mean, std = (per_channel(facts.get(key, (0.5,)), input_shape[0]) for key in ("mean", "std"))
    modules = dict(network.named_modules())
    stages = [stage["module"] for stage in getattr(network, "feature_info", []) if stage["module"] in modules]
    return Backbone(network, input_shape, mean, std, [stage for stage in stages if stage])


def _filled(architecture: Architecture, input_shape: tuple[int, ...], weights: dict[str, Tensor], origin: str) -> Any:
    """Every tensor of the network is filled, and every tensor of the backbone in `weights` is used."""
    before = torch.get_rng_state()
    network = architecture.create(input_shape)
    weights, spare = sorted_for(network, weights)
    shapes = {key: tensor.shape for key, tensor in network.state_dict().items()}
    with misfit_explained(origin):
        if any(shapes.get(key) != tensor.shape for key, tensor in weights.items()):
            with torch.random.fork_rng(devices=[]):
                torch.set_rng_state(before)
                adapted, _ = sorted_for(network, _adapted(architecture, input_shape, network, weights, spare))
            for key, first in network.named_parameters():  # timm is lenient with a few networks: see what it skipped
                fitted_already = key in weights and weights[key].shape == first.shape
                if not fitted_already and first.ndim > 1 and first.any() and first.equal(adapted[key]):
                    del adapted[key]
            weights = adapted
        network.load_state_dict(weights)
    return network


def _adapted(
    architecture: Architecture, shape: tuple[int, ...], like: Any, weights: dict[str, Tensor], spare: dict[str, Tensor]
) -> dict[str, Tensor]:
    """timm knows many authors' layouts, and fits weights to another image size or number of channels.

    It loads strictly only when the number of classes stays as it is, so this network keeps the file's classifier.
    """
    names = like.pretrained_cfg.get("classifier") or ()
    names = [names] if isinstance(names, str) else names
    kept = {key: tensor for key, tensor in spare.items() if key.rpartition(".")[0] in names}
    classes = len(next(iter(kept.values()))) if kept else 0
    if "mask_token" in spare and isinstance(like, VisionTransformer):  # by which timm knows Meta's layout
        kept["mask_token"] = spare["mask_token"]
    source = {"state_dict": weights | kept, "num_classes": classes, "label_offset": 0, "custom_load": False}
    return architecture.create(shape, pretrained=True, classes=classes, **source).state_dict()
