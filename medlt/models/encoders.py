"""Vision encoders from the transformers library, by hub name or folder. No remote code or pickle is loaded."""

import inspect
import json
import math
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from medlt.errors import MedltError, missing_extra
from medlt.models import dinov2
from medlt.models.backbone import Backbone


def is_encoder(name: str) -> bool:
    return "/" in name and name not in dinov2.TIMM_NAMES and not name.startswith("timm/")


def fetch_config(name: str) -> str:
    """The architecture and normalisation as JSON. The recipe keeps it, so that a run loads with no network."""
    library = _transformers()
    try:
        config = library.AutoConfig.from_pretrained(name, trust_remote_code=False)
        processor = json.loads(Path(library.utils.cached_file(name, "preprocessor_config.json")).read_bytes())
        normalisation = {"mean": processor["image_mean"], "std": processor["image_std"]}
    except (OSError, ValueError, KeyError) as error:
        raise MedltError(
            f"Cannot read the backbone '{name}': expected a vision model on huggingface.co, or a folder with its "
            f"config.json and preprocessor_config.json. {str(error).strip().splitlines()[0]}"
        ) from error
    model = getattr(config, "vision_config", config).to_dict()
    unneeded = ("id2label", "label2id", "_name_or_path", "dtype", "torch_dtype")
    return json.dumps({"model": {key: model[key] for key in model if key not in unneeded}, **normalisation})


def patch_size(config: str) -> int | None:
    model = json.loads(config)["model"]
    return model.get("patch_size") if "num_hidden_layers" in model and "depths" not in model else None


def build_encoder(name: str, config: str, input_shape: tuple[int, ...], pretrained: bool) -> Backbone:
    library, described = _transformers(), json.loads(config)
    if input_shape[0] not in (1, 3):
        raise MedltError(f"'{name}' takes grey or colour, found {input_shape[0]} channels. timm's backbones take any.")
    architecture = library.AutoConfig.for_model(**described["model"])
    model = _pretrained(name, architecture) if pretrained else library.AutoModel.from_config(architecture)
    network = _Encoder(model, input_shape)
    lists = {path: module for path, module in network.named_modules() if isinstance(module, nn.ModuleList)}
    stages = [f"{path}.{index}" for path in list(lists)[:1] for index in range(len(lists[path]))]
    return Backbone(network, input_shape, described["mean"], described["std"], stages)


def _pretrained(name: str, architecture: Any) -> nn.Module:
    options = {"use_safetensors": True, "trust_remote_code": False, "output_loading_info": True, "dtype": torch.float32}
    try:
        model, loading = _transformers().AutoModel.from_pretrained(name, config=architecture, **options)
    except OSError as error:
        raise MedltError(
            f"Cannot get pretrained weights for '{name}': {str(error).strip().splitlines()[0]}\n"
            "Connect to huggingface.co once, or copy the model's folder here and give its path as --backbone."
        ) from error
    if missing := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
        raise MedltError(f"The weights of '{name}' do not fit its architecture: they lack {missing[0]}.")
    return model


def _transformers() -> ModuleType:
    try:
        import transformers
    except ImportError:
        raise missing_extra("A backbone from the transformers library", "transformers") from None
    transformers.logging.set_verbosity_error()  # it lists the classifier's weights, which are left out on purpose
    transformers.logging.disable_progress_bar()
    return transformers


class _Encoder(nn.Module):
    """Gives a transformers model the two halves that timm's have."""

    def __init__(self, model: nn.Module, input_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.model = model
        flexible = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if flexible else {}
        with torch.enable_grad():
            hidden = self.eval().forward_features(torch.zeros(1, 3, *input_shape[1:]))
            hidden.sum().backward()
        for parameter in self.parameters():  # poolers and mask tokens play no part, and would stall several processes
            parameter.requires_grad_(parameter.grad is not None).grad = None
        self.num_prefix_tokens = hidden.shape[1] - math.isqrt(hidden.shape[1]) ** 2 if hidden.ndim == 3 else 0

    def forward_features(self, images: Tensor) -> Tensor:
        return self.model(pixel_values=images, **self.options).last_hidden_state

    def forward_head(self, hidden: Tensor) -> Tensor:
        if hidden.ndim == 4:
            return hidden.mean((2, 3))
        return hidden if self.num_prefix_tokens else hidden.mean(1)

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(images))
