"""Training part of a backbone: its last blocks, each at its own rate, on a share of the patches."""

from typing import Any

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
    refusal = MedltError(
        "patch_dropout needs a vision transformer that can do without some patches, such as DINOv2 or ViT. "
        "Add --set patch_dropout=0."
    )
    if not hasattr(backbone.network, "num_prefix_tokens") or backbone.family.positions == "relative":
        raise refusal
    dropping = [backbone.network.get_submodule(stage) for stage in backbone.stages[-blocks if blocks else 0 :]]
    dropout = _PatchDropout(backbone.prefix_tokens, share, least)
    dropping[0].register_forward_pre_hook(dropout.drop_tokens)
    if backbone.family.positions == "rotary":
        for block in dropping:
            block.register_forward_pre_hook(dropout.drop_positions, with_kwargs=True)
    try:
        with torch.no_grad():  # blocks that need the whole grid of patches, as Swin's do, fail here
            WithPatchDropout(backbone.eval(), blocks)(torch.zeros(1, *backbone.input_shape))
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


class _PatchDropout:
    """Hooks for the trainable blocks. The first block draws which patches each image keeps in this forward pass."""

    def __init__(self, prefix_tokens: int, share: float, least: int) -> None:
        self.prefix_tokens, self.share, self.least = prefix_tokens, share, least
        self.kept: Tensor | None = None  # (images, patches)

    def drop_tokens(self, block: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        self.kept, tokens = None, inputs[0]
        if not block.training:
            return inputs
        if tokens.ndim != 3:
            raise ValueError("not a row of tokens")
        prefix, patches = tokens[:, : self.prefix_tokens], tokens[:, self.prefix_tokens :]
        count = min(max(self.least, round((1 - self.share) * patches.shape[1])), patches.shape[1])
        draws = torch.rand(tokens.shape[:2], device=tokens.device)[:, self.prefix_tokens :]
        self.kept = draws.topk(count, largest=False).indices
        patches = patches.gather(1, self.kept[..., None].expand(-1, -1, tokens.shape[2]))
        return torch.cat([prefix, patches], dim=1), *inputs[1:]

    def drop_positions(self, _block: nn.Module, inputs: Any, named: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """timm gives each block the rotary positions as one tensor, and transformers as cosines and sines."""
        if self.kept is not None and named.get("rope") is not None:
            named = named | {"rope": self._of_kept(named["rope"])}
        if self.kept is not None and "position_embeddings" in named:
            named = named | {"position_embeddings": tuple(map(self._of_kept, named["position_embeddings"]))}
        return inputs, named

    def _of_kept(self, positions: Tensor) -> Tensor:
        """From ([heads,] patches, width) to (images, heads or 1, kept patches, width)."""
        return positions.reshape(-1, *positions.shape[-2:])[:, self.kept].transpose(0, 1)
