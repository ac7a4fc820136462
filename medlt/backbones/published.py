"""Medical backbones by name, each as its authors' own code builds, loads and normalises it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, OPENAI_CLIP_MEAN, OPENAI_CLIP_STD
from timm.layers import SwiGLUPacked
from torch import Tensor, nn

from medlt.backbones.weight_files import downloading, read_weights
from medlt.errors import MedltError

HUB = "hf-hub:"


def _from_cae(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """PanDerm is a context autoencoder: its blocks scale each branch, and its attention has no bias for the keys."""
    weights = {key.replace("gamma_1", "ls1.gamma").replace("gamma_2", "ls2.gamma"): weights[key] for key in weights}
    for at in [key.removesuffix("q_bias") for key in weights if key.endswith(".attn.q_bias")]:
        if f"{at}v_bias" in weights:
            query, value = weights.pop(f"{at}q_bias"), weights.pop(f"{at}v_bias")
            weights[f"{at}qkv.bias"] = torch.cat([query, torch.zeros_like(query), value])
    return weights


@dataclass(frozen=True)
class Published:
    architecture: str  # timm's name, or MONAI's for volumes
    file: str
    repository: str = ""  # on huggingface.co
    elsewhere: str = ""  # where to get the file, if it is not there
    mean: tuple[float, ...] = IMAGENET_DEFAULT_MEAN
    std: tuple[float, ...] = IMAGENET_DEFAULT_STD
    options: dict[str, Any] = field(default_factory=dict)
    renamed: Callable[[dict[str, Tensor]], dict[str, Tensor]] = dict
    for_volumes: bool = False

    def require_download(self, name: str) -> None:
        if not self.repository:
            raise MedltError(
                f"medlt cannot download '{name}'. Get {self.file} from {self.elsewhere}, "
                f"and add: --set weights={self.file}"
            )

    def weights(self, name: str, file: str | None) -> dict[str, Tensor]:
        if file is None:
            self.require_download(name)
            with downloading(name, self.repository):
                file = hf_hub_download(self.repository, self.file)
        return self.renamed(read_weights(file))


def _retfound(release: str) -> Published:
    return Published("vit_large_patch16_224", f"RETFound_mae_{release}.pth", f"YukunZhou/RETFound_mae_{release}")


_PANDERM = Published(
    "vit_large_patch16_224",
    "panderm_ll_data6_checkpoint-499.pth",
    elsewhere="https://github.com/SiyuanYan1/PanDerm",
    std=(0.228, 0.224, 0.225),  # its authors use 0.228, where ImageNet has 0.229
    options={"init_values": 0.1},
    renamed=_from_cae,
)

# The timm arguments of their model cards, and of the Mahmood Lab's TRIDENT for loading them from a file.
_SWIGLU = {"init_values": 1e-5, "mlp_layer": SwiGLUPacked, "act_layer": nn.SiLU}
_UNI2 = _SWIGLU | {"embed_dim": 1536, "depth": 24, "num_heads": 24, "mlp_ratio": 2.66667 * 2}
_UNI2 |= {"reg_tokens": 8, "no_embed_class": True}
_VIRCHOW = _SWIGLU | {"mlp_ratio": 5.3375}
_BIN = "pytorch_model.bin"

PUBLISHED = {
    "uni": Published("vit_large_patch16_224", _BIN, "MahmoodLab/UNI", options={"init_values": 1e-5}),
    "uni2-h": Published("vit_giant_patch14_224", _BIN, "MahmoodLab/UNI2-h", options=_UNI2),
    "virchow": Published("vit_huge_patch14_224", _BIN, "paige-ai/Virchow", options=_VIRCHOW),
    "virchow2": Published("vit_huge_patch14_224", _BIN, "paige-ai/Virchow2", options=_VIRCHOW | {"reg_tokens": 4}),
    "retfound": _retfound("natureCFP"),
    "retfound-oct": _retfound("natureOCT"),
    "panderm": _PANDERM,
    "panderm-base": replace(_PANDERM, architecture="vit_base_patch16_224", file="panderm_bb_data6_checkpoint-499.pth"),
    "biomedclip": Published(
        "vit_base_patch16_224",
        "open_clip_pytorch_model.bin",
        "microsoft/BiomedCLIP-PubMedBERT_256-vit_base_patch16_224",
        mean=OPENAI_CLIP_MEAN,
        std=OPENAI_CLIP_STD,
    ),
} | {
    f"medicalnet-resnet{depth}": Published(
        f"resnet{depth}",
        f"resnet_{depth}_23dataset.pth",
        f"TencentMedicalNet/MedicalNet-Resnet{depth}",
        options={"shortcut_type": shortcut},
        for_volumes=True,
    )
    for depth, shortcut in {10: "B", 18: "A", 34: "A", 50: "B"}.items()
}


def find_published(name: str) -> Published | None:
    """By medlt's name or by its repository's."""
    by_repository = {entry.repository.lower(): entry for entry in PUBLISHED.values() if entry.repository}
    return PUBLISHED.get(name.lower()) or by_repository.get(name.removeprefix(HUB).lower())
