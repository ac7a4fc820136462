"""Training part of a backbone: its last blocks, each at its own rate, on a share of the patches."""

from functools import partial

import torch
from torch import Tensor, nn

from medlt.backbones.backbone import Backbone
from medlt.errors import MedltError


def depths(backbone: Backbone) -> dict[Tensor, int]:
    """How many blocks lie above each parameter or buffer: 0 in the last block and after it, most in the stem."""
    found: dict[Tensor, int] = {}
    above = len(backbone.stages)
    for name, module in backbone.network.named_modules():
        if name in backbone.stages:
            above = len(backbone.stages) - 1 - backbone.stages.index(name)
        found |= dict.fromkeys([*module.parameters(recurse=False), *module.buffers(recurse=False)], above)
    return found


def first_trainable(backbone: Backbone, blocks: int | None) -> nn.Module:
    return backbone.network.get_submodule(backbone.stages[-blocks if blocks else 0])


def freeze_all_but(backbone: Backbone, blocks: int | None) -> None:
    if blocks is None:
        return
    if blocks > len(backbone.stages):
        raise MedltError(
            f"trainable_blocks: this backbone has {len(backbone.stages)} blocks, found {blocks}. "
            "To train all of it, --set trainable_blocks=null."
        )
    if blocks == 1 and backbone.branches > 1:
        raise MedltError(
            "trainable_blocks: expected at least 2, found 1. This method gives each expert its own copy of the last "
            "block, so nothing that they share would be trained."
        )
    for tensor, above in depths(backbone).items():
        if above >= blocks:
            tensor.requires_grad_(False)


def drop_patches(backbone: Backbone, blocks: int | None, share: float, least: int = 1) -> None:
    """In training, hide a random `share` of each image's patches from the trainable blocks (Liu et al., WACV 2023)."""
    if not share:
        return
    refusal = MedltError("patch_dropout needs a vision transformer such as DINOv2 or ViT. Add --set patch_dropout=0.")
    if not hasattr(backbone.network, "num_prefix_tokens"):
        raise refusal
    block = first_trainable(backbone, blocks)
    block.register_forward_pre_hook(partial(_keep_some, kept_first=backbone.prefix_tokens, share=share, least=least))
    backbone.eval()
    block.training = True
    try:
        with torch.no_grad():  # blocks that look at where a patch is, as Swin's and EVA's do, fail here
            backbone(torch.zeros(1, *backbone.input_shape))
    except (RuntimeError, ValueError, AssertionError) as error:
        raise refusal from error
    backbone.train()


class WithPatchDropout(nn.Module):
    """A backbone that hides patches as in training, and is otherwise in evaluation mode."""

    def __init__(self, backbone: Backbone, blocks: int | None) -> None:
        super().__init__()
        self.backbone, self.blocks = backbone, blocks

    def forward(self, inputs: Tensor) -> Tensor:
        block = first_trainable(self.backbone, self.blocks)
        block.training = True
        try:
            return self.backbone(inputs)
        finally:
            block.training = False


def _keep_some(
    block: nn.Module, inputs: tuple[Tensor, ...], kept_first: int, share: float, least: int
) -> tuple[Tensor, ...]:
    if not block.training:
        return inputs
    tokens = inputs[0]
    if tokens.ndim != 3:
        raise ValueError("not a row of tokens")
    draws = torch.rand(tokens.shape[:2], device=tokens.device)
    draws[:, :kept_first] = torch.arange(-kept_first, 0, device=tokens.device)
    count = kept_first + max(least, round((1 - share) * (tokens.shape[1] - kept_first)))
    kept = draws.topk(min(count, tokens.shape[1]), largest=False).indices
    return tokens[torch.arange(len(tokens), device=tokens.device)[:, None], kept], *inputs[1:]
