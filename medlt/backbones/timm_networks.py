"""timm's networks, by their own name, by a published model's, or from the hub."""

import re
from dataclasses import dataclass, field
from typing import Any

import timm
import torch
from timm.models import VisionTransformer, load_model_config_from_hf, load_state_dict_from_hf, model_entrypoint
from torch import Tensor

from medlt.backbones.backbone import Backbone, per_channel
from medlt.backbones.families import dinov2
from medlt.backbones.family import Family, Pooling, timm_family
from medlt.backbones.published import HUB, PUBLISHED, find_published
from medlt.backbones.weight_files import downloading, misfit_explained, read_weights, split_off_spare, unwrapped
from medlt.errors import MedltError, nearest

_FACTS = ("mean", "std", "input_size", "fixed_input_size", "first_conv", "classifier")
_NOT_ARCHITECTURE = re.compile("pretrained.*|checkpoint_path|cache_dir|num_classes|in_chans|features_only")


@dataclass(frozen=True)
class TimmArchitecture:
    timm_name: str
    options: dict[str, Any] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)  # about the weights, in place of those that timm has listed

    @property
    def family(self) -> Family:
        model = self.timm_name.partition(".")[0]
        return timm_family(f"{model_entrypoint(model).__module__.rpartition('.')[2]}.{model}")

    @property
    def patch_size(self) -> int:
        in_name = int(found[1]) if (found := re.search(r"patch(\d+)", self.timm_name)) else 16
        return size if isinstance(size := self.options.get("patch_size"), int) else in_name

    @property
    def size(self) -> int | None:
        """The side of the pretraining images, for a network whose weights are tied to it."""
        listed = timm.get_pretrained_cfg(self.timm_name)
        if not (listed and listed.fixed_input_size):
            return None
        return self.family.size or self.facts.get("input_size", listed.input_size)[-1]

    def build(
        self, name: str, input_shape: tuple[int, ...], pretrained: bool, file: str | None, pooling: Pooling
    ) -> Backbone:
        network = _loaded(self, name, input_shape, file) if file or pretrained else self.create(input_shape)
        if pooling == "tokens" or (type(network) is VisionTransformer and network.global_pool == "token"):
            network.global_pool = ""  # every token comes out, for the backbone to pool
        mean, std = (per_channel(network.pretrained_cfg.get(key, (0.5,)), input_shape[0]) for key in ("mean", "std"))
        return Backbone(network, input_shape, mean, std, self.family.blocks_of(network), self.family, pooling)

    def create(self, input_shape: tuple[int, ...], pretrained: bool = False, classes: int = 0, **facts: Any) -> Any:
        listed, options = timm.get_pretrained_cfg(self.timm_name), {**self.options, "in_chans": input_shape[0]}
        if (listed and listed.fixed_input_size) or self.facts.get("fixed_input_size"):
            options |= {"img_size": input_shape[1:], **self.family.timm_options}
        overlay = self.facts | facts
        return timm.create_model(
            self.timm_name, pretrained, pretrained_cfg_overlay=overlay, num_classes=classes, **options
        )


def fetch_description(repository: str) -> dict[str, Any]:
    """What the hub says of a timm model. Raises KeyError for another library's model."""
    facts, timm_name, options = load_model_config_from_hf(repository)
    return {"timm_name": timm_name, **_options_and_facts({"options": options, "facts": facts})}


def _options_and_facts(described: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Only those that describe the network. Others could name a file to load."""
    options, facts = described.get("options", {}), described.get("facts", {})
    return {
        "options": {key: options[key] for key in options if not _NOT_ARCHITECTURE.fullmatch(key)},
        "facts": {key: facts[key] for key in _FACTS if key in facts},
    }


def architecture_of(name: str, described: dict[str, Any]) -> TimmArchitecture:
    if "timm_name" not in described and (published := find_published(name)):
        facts = {"mean": published.mean, "std": published.std}
        return TimmArchitecture(published.architecture, published.options, facts)
    timm_name = described.get("timm_name") or dinov2.TIMM_NAMES.get(name.removeprefix(HUB), name.removeprefix("timm/"))
    if not timm.is_model(timm_name) or "/" in timm_name:
        known = [*PUBLISHED, *dinov2.TIMM_NAMES, *timm.list_models()]
        raise MedltError(f"Unknown backbone '{timm_name}'. {nearest(timm_name, known)}")
    if "." in timm_name and timm_name not in (tagged := timm.list_pretrained(timm_name.split(".")[0] + ".*")):
        raise MedltError(f"Unknown weights tag in backbone '{timm_name}'. {nearest(timm_name, tagged)}")
    return TimmArchitecture(timm_name, **_options_and_facts(described))


def _loaded(architecture: TimmArchitecture, name: str, input_shape: tuple[int, ...], file: str | None) -> Any:
    """The network with the weights in `file`, or else with those that are published under its name."""
    repository = name.removeprefix(HUB)
    if published := find_published(name):
        weights = published.weights(name, file)
    elif file:
        weights = dinov2.renamed(read_weights(file)) if repository in dinov2.TIMM_NAMES else read_weights(file)
    elif name.startswith(HUB) and repository not in dinov2.TIMM_NAMES:
        with downloading(name, repository):
            weights = unwrapped(load_state_dict_from_hf(repository, weights_only=True), name)
    else:
        with downloading(name):
            source: Any = {"state_dict": dinov2.download(repository)} if repository in dinov2.TIMM_NAMES else {}
            return architecture.create(input_shape, pretrained=True, **source)
    return _filled(architecture, input_shape, weights, origin=file or f"The published file of '{name}'")


def _filled(
    architecture: TimmArchitecture, input_shape: tuple[int, ...], weights: dict[str, Tensor], origin: str
) -> Any:
    """Every tensor of the network is filled, and every tensor of the backbone in `weights` is used."""
    before = torch.get_rng_state()
    network = architecture.create(input_shape)
    weights, spare = split_off_spare(network, weights)
    shapes = {key: tensor.shape for key, tensor in network.state_dict().items()}
    with misfit_explained(origin):
        if any(shapes.get(key) != tensor.shape for key, tensor in weights.items()):
            with torch.random.fork_rng(devices=[]):
                torch.set_rng_state(before)
                adapted, _ = split_off_spare(network, _adapted(architecture, input_shape, network, weights, spare))
            for key, first in network.named_parameters():  # timm leaves a layer random if it cannot adapt it
                fitted_already = key in weights and weights[key].shape == first.shape
                if not fitted_already and first.ndim > 1 and first.any() and first.equal(adapted[key]):
                    del adapted[key]
            weights = adapted
        network.load_state_dict(weights)
    return network


def _adapted(
    architecture: TimmArchitecture,
    shape: tuple[int, ...],
    like: Any,
    weights: dict[str, Tensor],
    spare: dict[str, Tensor],
) -> dict[str, Tensor]:
    """timm knows many authors' layouts, and fits weights to another image size or number of channels.

    It loads strictly only when the number of classes stays as it is, so this network keeps the file's classifier.
    """
    names = like.pretrained_cfg.get("classifier") or ()
    names = [names] if isinstance(names, str) else names
    kept = {key: tensor for key, tensor in spare.items() if key.rpartition(".")[0] in names}
    classes = len(next(iter(kept.values()))) if kept else 0
    if "mask_token" in spare and isinstance(like, VisionTransformer):  # timm recognises Meta's layout by it
        kept["mask_token"] = spare["mask_token"]
    source = {"state_dict": weights | kept, "num_classes": classes, "label_offset": 0, "custom_load": False}
    return architecture.create(shape, pretrained=True, classes=classes, **source).state_dict()
