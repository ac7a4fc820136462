"""What medlt knows about a family of networks, beyond what their weights say."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, Literal

from torch import nn

from medlt.backbones import families

# default: a class token and the mean patch token side by side, unless the network pools in another way.
# tokens: those two, though the library would pool in another way. own: the library's own pooled output.
Pooling = Literal["default", "tokens", "own"]


def linear_layers(block: nn.Module) -> dict[str, nn.Linear]:
    return {name: module for name, module in block.named_modules() if type(module) is nn.Linear}


def linear_layers_with_packed_qkv(block: nn.Module) -> dict[str, nn.Linear]:
    """timm's BEiT and EVA read the `qkv` matrix without calling its layer, and so would skip an adapter."""
    for module in block.modules():
        if hasattr(module, "qkv_bias_separate"):
            vars(module)["qkv_bias_separate"] = True
    return linear_layers(block)


@dataclass(frozen=True)
class Family:
    """Normalisation and image size differ within a family, so each set of weights brings its own."""

    name: str | None
    timm_names: tuple[str, ...] = ()  # patterns for "module.model", where timm defines the model in that module
    transformers_types: tuple[str, ...] = ()  # values of `model_type`
    blocks: tuple[str, ...] = ()  # the libraries' names for the list of blocks; without any, the stages they list
    adaptable: Callable[[nn.Module], dict[str, nn.Linear]] = linear_layers  # a block's layers that get adapters
    positions: Literal["added", "rotary", "relative"] | None = None  # of the patches; None if there are no patches
    pooling: Pooling = "default"  # for new runs, which store it in `backbone_config`
    size: int | None = None  # replaces the image size that timm lists
    timm_options: dict[str, Any] = field(default_factory=dict)

    def blocks_of(self, network: nn.Module) -> list[str]:
        """The names of the network's main parts, first to last."""
        modules = dict(network.named_modules())
        if lists := [name for name in modules if name.rpartition(".")[2] in self.blocks]:
            return [f"{lists[0]}.{name}" for name, _ in modules[lists[0]].named_children()]
        listed = [stage["module"] for stage in getattr(network, "feature_info", [])]
        return [name for name in listed if name and name in modules]


UNKNOWN = Family(name=None)


@cache
def known_families() -> list[Family]:
    return [import_module(f"{families.__name__}.{file.name}").FAMILY for file in iter_modules(families.__path__)]


def timm_family(path: str) -> Family:
    """The family with the longest pattern that matches "module.model"."""
    found = {
        pattern: family for family in known_families() for pattern in family.timm_names if fnmatchcase(path, pattern)
    }
    return found[max(found, key=len)] if found else UNKNOWN


def transformers_family(model_type: str) -> Family:
    return next((family for family in known_families() if model_type in family.transformers_types), UNKNOWN)
