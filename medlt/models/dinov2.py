"""Meta's DINOv2 checkpoints in timm's vision transformer, so that the default backbone needs no extra."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor

TIMM_NAMES = {f"facebook/dinov2-{size}": f"vit_{size}_patch14_dinov2" for size in ("small", "base", "large")}

_RENAMED = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "layer_scale1.lambda1": "ls1.gamma",
    "layer_scale2.lambda1": "ls2.gamma",
    "layernorm": "norm",
}


def read_weights(name: str, file: str | None) -> dict[str, Tensor]:
    """The hub's checkpoint, or a local copy of it, under timm's names."""
    weights = {}
    for key, tensor in load_file(file or hf_hub_download(name, "model.safetensors")).items():
        for theirs, ours in _RENAMED.items():
            key = key.replace(theirs, ours)
        weights[key] = tensor
    weights.pop("embeddings.mask_token", None)
    for key in [key for key in weights if ".attention.attention.query." in key]:
        parts = [weights.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        weights[key.replace("attention.attention.query", "attn.qkv")] = torch.cat(parts)
    return weights
