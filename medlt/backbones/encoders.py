"""Vision encoders from the transformers library, by hub name or folder. No code is fetched or run from the hub."""

import inspect
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pickle import UnpicklingError
from types import ModuleType
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from medlt.backbones.backbone import Backbone
from medlt.backbones.families import convolutional
from medlt.backbones.family import Family, Pooling, transformers_family
from medlt.backbones.published import HUB
from medlt.backbones.weight_files import first_line, login_hint
from medlt.errors import MedltError, listing, missing_extra

_PLAYS_NO_PART = re.compile("pooler|mask_token|position_ids")
_NOT_ARCHITECTURE = {"id2label", "label2id", "_name_or_path", "dtype", "torch_dtype"}
_NAMING_CODE = {"auto_map", "attn_implementation", "experts_implementation", "quantization_config"}


def fetch_description(name: str) -> dict[str, Any]:
    library = _transformers()
    try:
        with _quiet():
            config = library.AutoConfig.from_pretrained(name, trust_remote_code=False)
        processor, _ = library.ImageProcessingMixin.get_image_processor_dict(name)
        normalisation = _normalisation(processor)
    except (OSError, ValueError, KeyError) as error:
        advice = login_hint(error, name) or f"check the name. For a timm model on the hub, put {HUB} before it"
        raise MedltError(
            f"Cannot read the backbone '{name}': expected a vision model on huggingface.co, or a folder with its "
            f"config.json and preprocessor_config.json. {first_line(error)}\nTo go on, {advice}"
        ) from error
    model = _architecture_only(getattr(config, "vision_config", config).to_dict())
    size = _processed_size(processor) or model.get("image_size")
    return {"model": model, **normalisation, "size": size if isinstance(size, int) else None}


def _architecture_only(config: dict[str, Any]) -> dict[str, Any]:
    """Without local paths, and without the entries that make transformers fetch code."""
    kept = {key: value for key, value in config.items() if key not in _NOT_ARCHITECTURE | _NAMING_CODE}
    return {key: _architecture_only(value) if isinstance(value, dict) else value for key, value in kept.items()}


def _processed_size(processor: dict[str, Any]) -> int | None:
    """The side of the images that the model gets. Its config's `image_size` may be that of its table of positions."""
    size = (processor.get("do_center_crop", True) and processor.get("crop_size")) or processor.get("size")
    return (size.get("height") or size.get("shortest_edge")) if isinstance(size, dict) else size


def _normalisation(processor: dict[str, Any]) -> dict[str, Any]:
    """All that an image processor does to the values, as one mean and std for images from 0 to 1."""
    mean, std = np.zeros(3), np.ones(3)
    if processor.get("do_normalize", "do_flip_channel_order" not in processor):  # MobileViT's only flips
        mean, std = mean + processor["image_mean"], std * processor["image_std"]
    if processor.get("include_top"):  # EfficientNet's divides a second time
        std = std * processor["image_std"]
    scale = 255.0
    if processor.get("do_rescale", True):
        scale *= processor.get("rescale_factor", 1 / 255)
        mean = mean + bool(processor.get("rescale_offset"))
    if not math.isclose(scale, 1):
        mean, std = mean / scale, std / scale
    flipped = {"blue_first": True} if processor.get("do_flip_channel_order") else {}
    return {"mean": mean.tolist(), "std": std.tolist()} | flipped


def refuse_weights(name: str, file: str | None) -> None:
    if file is not None:
        raise MedltError(f"weights: '{name}' takes none. Give the folder of a transformers model as the backbone.")


@dataclass(frozen=True)
class EncoderArchitecture:
    described: dict[str, Any]

    @property
    def family(self) -> Family:
        return transformers_family(self.described["model"]["model_type"])

    @property
    def patch_size(self) -> int | None:
        side = self.described["model"].get("patch_size")
        return side[0] if isinstance(side, list | tuple) else side

    @property
    def size(self) -> int | None:
        return None if self.family is convolutional.FAMILY else self.described.get("size")

    def build(
        self, name: str, input_shape: tuple[int, ...], pretrained: bool, file: str | None, pooling: Pooling
    ) -> Backbone:
        refuse_weights(name, file)
        if input_shape[0] not in (1, 3):
            raise MedltError(f"'{name}' takes grey or colour, found {input_shape[0]} channels. timm's models take any.")
        library, described, family = _transformers(), self.described, self.family
        config = library.AutoConfig.for_model(**_architecture_only(described["model"]))
        if hasattr(config, "mask_ratio"):
            config.mask_ratio = 0.0  # a masked autoencoder would go on hiding most of each image
        if pretrained:
            model = _pretrained(name.removeprefix(HUB), config)
        else:
            model = library.AutoModel.from_config(config, trust_remote_code=False)
        network = _Encoder(model, described.get("blue_first", False), pooling)
        # A config without a size was stored when registers were counted from the input's own grid.
        network.probe(input_shape[1:], self.patch_size if family.positions and "size" in described else None)
        return Backbone(
            network, input_shape, described["mean"], described["std"], family.blocks_of(network), family, pooling
        )


def _pretrained(name: str, config: Any) -> nn.Module:
    # By default, transformers replaces layers with kernels that it downloads.
    options = {"weights_only": True, "trust_remote_code": False, "use_kernels": False, "dtype": torch.float32}
    options["output_loading_info"] = True
    try:
        with _quiet():
            model, loading = _transformers().AutoModel.from_pretrained(name, config=config, **options)
    except (OSError, UnpicklingError, SafetensorError) as error:
        advice = (
            login_hint(error, name) or "connect to huggingface.co once, or give a sound copy's folder as --backbone"
        )
        raise MedltError(
            f"Cannot get pretrained weights for '{name}': {first_line(error)}\nTo go on, {advice}"
        ) from error
    parts = {"embeddings", "encoder", "vision_model", *(key.partition(".")[0] for key in model.state_dict())}
    unexpected = (key.removeprefix(f"{model.base_model_prefix}.") for key in loading["unexpected_keys"])
    unused = [key for key in unexpected if key.partition(".")[0] in parts]  # others are heads, decoders or text towers
    for fault, keys in (("they lack", loading["missing_keys"]), ("it has no place for", unused)):
        if keys := sorted(key for key in keys if not _PLAYS_NO_PART.search(key)):
            raise MedltError(f"The weights of '{name}' do not fit its architecture: {fault} {listing(keys, 3)}.")
    return model


def _transformers() -> ModuleType:
    try:
        import transformers
    except ImportError:
        raise missing_extra("A backbone from the transformers library", "transformers") from None
    return transformers


@contextmanager
def _quiet() -> Iterator[None]:
    """transformers warns about classifiers and text towers, which are left out on purpose."""
    logging = _transformers().logging
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


class _Encoder(nn.Module):
    """Gives a transformers model the interface of timm's."""

    def __init__(self, model: Any, blue_first: bool, pooling: Pooling) -> None:
        super().__init__()
        self.model, self.blue_first, self.pooling = model, blue_first, pooling
        flexible = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if flexible else {}
        lists = [(path, module) for path, module in self.named_modules() if isinstance(module, nn.ModuleList)]
        self.feature_info = [{"module": f"{path}.{index}"} for path, first in lists[:1] for index in range(len(first))]

    @torch.enable_grad()
    def probe(self, sides: tuple[int, ...], patch_size: int | None) -> None:
        """Count the tokens before the patches, and freeze what the features do not depend on, such as a mask token."""
        sides = (2 * patch_size,) * 2 if patch_size else sides  # four patches show as much as a thousand
        outputs = self.eval()._outputs(torch.zeros(1, 3, *sides))
        self._features(outputs).sum().backward()
        for parameter in self.parameters():
            parameter.requires_grad_(parameter.grad is not None).grad = None
        if outputs.last_hidden_state.ndim == 3:
            tokens = outputs.last_hidden_state.shape[1]
            self.num_prefix_tokens = tokens - (4 if patch_size else math.isqrt(tokens) ** 2)

    def _outputs(self, images: Tensor) -> Any:
        options: dict[str, Any] = {**self.options, "pixel_values": images.flip(1) if self.blue_first else images}
        if self.model.config.model_type == "vit_mae":  # without this, it shuffles the patches
            patches = math.prod(side // self.model.config.patch_size for side in images.shape[2:])
            options["noise"] = torch.arange(patches, device=images.device).float().expand(images.shape[0], -1)
        return self.model(**options)

    def _features(self, outputs: Any) -> Tensor:
        return outputs.get("pooler_output" if self.pooling == "own" else "last_hidden_state", outputs.last_hidden_state)

    def forward_features(self, images: Tensor) -> Tensor:
        return self._features(self._outputs(images))

    def forward_head(self, hidden: Tensor) -> Tensor:
        if hidden.ndim == 4:
            return hidden.mean((2, 3))
        return hidden.mean(1) if hidden.ndim == 3 and not self.num_prefix_tokens else hidden

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(images))
