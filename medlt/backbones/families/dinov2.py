"""DINOv2 (Oquab et al., 2024), as in RAD-DINO. Meta's own checkpoints are loaded into timm, so they need no extra."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor

from medlt.backbones.family import Family, linear_layers

FAMILY = Family(
    name="DINOv2",
    timm_names=("vision_transformer.*_dinov2",),
    transformers_types=("dinov2", "dinov2_with_registers"),
    blocks=("blocks", "layer"),
    adaptable=linear_layers,
    positions="added",
    pooling="default",
    size=224,  # timm lists the 518 of a short last phase of pretraining
)

TIMM_NAMES = {f"facebook/dinov2-{size}": f"vit_{size}_patch14_dinov2" for size in ("small", "base", "large")}

_RENAMED = {
    "embeddings.cls_token": "cls_token",
    "embeddings.mask_token": "mask_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "layer_scale1.lambda1": "ls1.gamma",
    "layer_scale2.lambda1": "ls2.gamma",
    "layernorm": "norm",
}


def download(name: str) -> dict[str, Tensor]:
    return renamed(load_file(hf_hub_download(name, "model.safetensors")))


def renamed(published: dict[str, Tensor]) -> dict[str, Tensor]:
    """The hub's checkpoint under timm's names."""
    weights = {}
    for key, tensor in published.items():
        for theirs, ours in _RENAMED.items():
            key = key.replace(theirs, ours)
        weights[key] = tensor
    for key in [key for key in weights if ".attention.attention.query." in key]:
        parts = [key.replace("query", part) for part in ("query", "key", "value")]
        if all(part in weights for part in parts):
            weights[key.replace("attention.attention.query", "attn.qkv")] = torch.cat([*map(weights.pop, parts)])
    return weights
