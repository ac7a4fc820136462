"""One network of a model, built from its description and weights. Loading it needs no network connection."""

import torch
from torch import Tensor, nn

from medlt.backbones.backbone import Backbone
from medlt.backbones.factory import build_backbone
from medlt.backbones.pooling import Pooling
from medlt.devices import CALLERS_RANDOM_STATE
from medlt.model.heads import LinearHead, MethodHead, import_method
from medlt.model.migrations import migrated_head
from medlt.model.stages import make_watchable
from medlt.model.storage import with_prefix
from medlt.run.models import HeadSpec, MemberSpec


class Member(nn.Module):
    """In float32 and evaluation mode. Called on images (B, C, *spatial) in [0, 1], it gives uncalibrated logits.

    That call takes each picture alone. A member with `pooling` answers for cases through the scorer.
    """

    head: LinearHead | MethodHead

    def __init__(self, spec: MemberSpec, tensors: dict[str, Tensor], device: torch.device) -> None:
        super().__init__()
        self.spec, self.device, described = spec, device, spec.backbone
        with CALLERS_RANDOM_STATE:
            self.backbone = build_backbone(described.name, spec.image.input_shape, config=described.config)
            if described.branches > 1:
                self.backbone.branch(described.branches)
            unpooled = {name: tensor for name, tensor in tensors.items() if not name.startswith("case_pooling.")}
            self.head = _head(spec.head, self.backbone, unpooled)
        self.pooling = None
        if spec.pooling:
            weights = with_prefix(tensors, "case_pooling.")
            classes = weights["evidence"].shape[1] if spec.pooling.kind == "attention" else 0
            self.pooling = Pooling(spec.pooling, self.backbone.width, classes, spec.image.slices)
            self.pooling.load_state_dict(weights)
        self.backbone.load_state_dict(with_prefix(tensors, "backbone."))
        if described.described_stages:
            self.backbone.cached_stages = len(self.backbone.stages) - described.described_stages
        self.to(device).eval().requires_grad_(False)
        self.backbone.lay_out()
        make_watchable(self.backbone)

    @property
    def width(self) -> int:
        return self.backbone.width * self.backbone.branches

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.backbone(images))


def _head(spec: HeadSpec, backbone: Backbone, tensors: dict[str, Tensor]) -> LinearHead | MethodHead:
    if spec.method is None:
        return LinearHead(tensors["head.weight"], tensors["head.bias"], spec.unit_parts)
    if ":" not in spec.method:
        return migrated_head(spec, tensors)
    kind = import_method(spec.method)
    method = kind(backbone, tensors["class_counts"], kind.Options.parse(spec.options, spec.method))
    if spec.follow_ifl_code:
        method.follow_ifl_code()
    method.load_state_dict(tensors)
    return MethodHead(method)
