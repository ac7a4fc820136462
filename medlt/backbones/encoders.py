"""Vision encoders from the transformers library, by hub name or folder. No remote code is run."""

import inspect
import json
import math
import re
from pathlib import Path
from pickle import UnpicklingError
from types import ModuleType
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from medlt.backbones.backbone import Backbone
from medlt.backbones.weight_files import first_line, login_hint
from medlt.errors import MedltError, listing, missing_extra

_PLAYS_NO_PART = re.compile("pooler|mask_token|position_ids")


def fetch_config(name: str) -> str:
    library = _transformers()
    try:
        config = library.AutoConfig.from_pretrained(name, trust_remote_code=False)
        processor = json.loads(Path(library.utils.cached_file(name, "preprocessor_config.json")).read_bytes())
        normalisation = _normalisation(processor)
    except (OSError, ValueError, KeyError) as error:
        raise MedltError(
            f"Cannot read the backbone '{name}': expected a vision model on huggingface.co, or a folder with its "
            f"config.json and preprocessor_config.json. {first_line(error)}"
            + (f"\nTo go on, {hint}" if (hint := login_hint(error, name)) else "")
        ) from error
    model = getattr(config, "vision_config", config).to_dict()
    unneeded = ("id2label", "label2id", "_name_or_path", "dtype", "torch_dtype")
    return json.dumps({"model": {key: model[key] for key in model if key not in unneeded}, **normalisation})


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


def patch_size(config: str) -> int | None:
    model = json.loads(config)["model"]
    return model.get("patch_size") if "num_hidden_layers" in model and "depths" not in model else None


def build_encoder(name: str, config: str, input_shape: tuple[int, ...], pretrained: bool) -> Backbone:
    library, described = _transformers(), json.loads(config)
    if input_shape[0] not in (1, 3):
        raise MedltError(f"'{name}' takes grey or colour, found {input_shape[0]} channels. timm's backbones take any.")
    architecture = library.AutoConfig.for_model(**described["model"])
    if hasattr(architecture, "mask_ratio"):
        architecture.mask_ratio = 0.0  # a masked autoencoder would go on hiding most of each image
    model = _pretrained(name, architecture) if pretrained else library.AutoModel.from_config(architecture)
    network = _Encoder(model, input_shape, described.get("blue_first", False))
    lists = {path: module for path, module in network.named_modules() if isinstance(module, nn.ModuleList)}
    stages = [f"{path}.{index}" for path in list(lists)[:1] for index in range(len(lists[path]))]
    return Backbone(network, input_shape, described["mean"], described["std"], stages)


def _pretrained(name: str, architecture: Any) -> nn.Module:
    library = _transformers()
    options = {"weights_only": True, "trust_remote_code": False, "output_loading_info": True, "dtype": torch.float32}
    verbosity = library.logging.get_verbosity()
    library.logging.set_verbosity_error()  # it lists the classifier's weights, which are left out on purpose
    try:
        model, loading = library.AutoModel.from_pretrained(name, config=architecture, **options)
    except (OSError, UnpicklingError, SafetensorError) as error:
        advice = (
            login_hint(error, name) or "connect to huggingface.co once, or give a sound copy's folder as --backbone"
        )
        raise MedltError(
            f"Cannot get pretrained weights for '{name}': {first_line(error)}\nTo go on, {advice}"
        ) from error
    finally:
        library.logging.set_verbosity(verbosity)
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


class _Encoder(nn.Module):
    """Gives a transformers model the two halves that timm's have."""

    def __init__(self, model: Any, input_shape: tuple[int, ...], blue_first: bool) -> None:
        super().__init__()
        self.model, self.blue_first = model, blue_first
        flexible = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if flexible else {}
        with torch.enable_grad():
            hidden = self.eval().forward_features(torch.zeros(1, 3, *input_shape[1:]))
            hidden.sum().backward()
        for parameter in self.parameters():  # poolers and mask tokens play no part, and would stall several processes
            parameter.requires_grad_(parameter.grad is not None).grad = None
        self.num_prefix_tokens = hidden.shape[1] - math.isqrt(hidden.shape[1]) ** 2 if hidden.ndim == 3 else 0

    def forward_features(self, images: Tensor) -> Tensor:
        options: dict[str, Any] = {**self.options, "pixel_values": images.flip(1) if self.blue_first else images}
        if self.model.config.model_type == "vit_mae":  # it orders the patches by this, and by chance without it
            patches = math.prod(side // self.model.config.patch_size for side in images.shape[2:])
            options["noise"] = torch.arange(patches, device=images.device).float().expand(images.shape[0], -1)
        return self.model(**options).last_hidden_state

    def forward_head(self, hidden: Tensor) -> Tensor:
        if hidden.ndim == 4:
            return hidden.mean((2, 3))
        return hidden if self.num_prefix_tokens else hidden.mean(1)

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(images))
