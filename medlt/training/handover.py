"""The end of fitting: a method becomes a member, which predicts without it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from medlt.backbones.adapters import merged_weights
from medlt.methods.base import Method
from medlt.model.heads import LinearHead
from medlt.recipe.schema import Recipe
from medlt.run.models import BackboneSpec, HeadSpec, MemberSpec

_PROBE_SCALE = 4096.0  # so that subtracting the bias loses no digit of a weight


class FittedMember(NamedTuple):
    spec: MemberSpec  # its prefix is set when it joins a model
    tensors: dict[str, Tensor]
    logits: np.ndarray  # of the validation images


def hand_over(
    method: Method,
    recipe: Recipe,
    logits: np.ndarray,
    epoch: int,
    inverse_penalty: float | None,
    balanced: LinearHead | None = None,
) -> FittedMember:
    """A `balanced` head, whose logits carry no prior, takes the place of the method's own."""
    tensors, head = merged_weights(method.cpu().eval()), balanced or linear_head(method)
    if head:
        spec = HeadSpec(unit_parts=head.unit_parts)
        tensors = {name: tensor for name, tensor in tensors.items() if name.startswith(("backbone.", "case_pooling."))}
        tensors |= head.state_dict(prefix="head.")
    else:
        spec = HeadSpec(method=recipe.method, options=recipe.method_options, follow_ifl_code=recipe.follow_ifl_code)
    backbone = BackboneSpec(
        name=recipe.backbone,
        config=recipe.backbone_config,
        branches=method.backbone.branches if head else 1,  # a method makes its own
        described_stages=recipe.trainable_blocks if recipe.cached_views else None,
    )
    member = MemberSpec(
        prefix="",
        image=recipe.image,
        backbone=backbone,
        head=spec,
        pooling=method.case_pooling.spec if method.case_pooling else None,
        flip=recipe.augment.flip,
        epoch=epoch,
        inverse_penalty=inverse_penalty,
        declared_prior=[1 / method.classes] * method.classes if balanced else method.declared_prior().tolist(),
    )
    return FittedMember(member, tensors, logits)


@torch.no_grad()
def linear_head(method: Method) -> LinearHead | None:
    """The head that gives the method's logits, read off from its answers to single features. None if none does."""
    width, random = method.backbone.width * method.backbone.branches, torch.Generator().manual_seed(0)
    trial = torch.randn(30, width, generator=random) * torch.tensor([0.1, 1, 10]).repeat(10)[:, None]
    bias, expected = method.logits(torch.zeros(1, width))[0], method.logits(trial)
    for parts in (method.unit_parts, method.backbone.branches):  # the second suits a user's cosine classifier
        scale = 1.0 if parts else _PROBE_SCALE
        head = LinearHead(((method.logits(scale * torch.eye(width)) - bias) / scale).T.contiguous(), bias, parts)
        if ((head(trial) - expected).abs() <= 1e-4 * expected.abs().amax(1, keepdim=True) + 1e-5).all():
            return head
    return None
