"""`--init`: going on from a finished run, for another clinic or new classes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from medlt import console
from medlt.backbones.backbone import Backbone, Branches
from medlt.errors import MedltError
from medlt.methods.base import Method, Start
from medlt.model.scorer import Scorer
from medlt.recipe.values import flatten_values
from medlt.run.folder import Run

_NETWORK = {"backbone", "backbone_config", "mean", "std"}


def inherited_settings(init: str | Path, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The network and its images are those of the starting run."""
    run = Run.open_model(init)
    if not run.read_info().models:
        raise MedltError(f"--init {init} holds no model: it scores another tool's table.")
    if len(run.read_info().models) > 1:
        console.warn(f"--init {init} is cross-validated. The model of its first fold is the start.")
    inherited = dict(flatten_values(run.read_recipe().model_dump(mode="json", include={"image", *_NETWORK})))
    inherited |= {"pretrained": True, "weights": None}
    for name, value in flatten_values(overrides):
        if name in inherited and value != inherited[name] and name not in ("image.crop", "image.window"):
            raise MedltError(f"--init {init} sets {name} to {inherited[name]!r}, found {value!r}. Leave that out.")
    return inherited | dict(overrides) | {"init": str(Path(init).resolve())}


class StartingRun:
    def __init__(self, path: str) -> None:
        run = Run.open_model(path)
        self.info = run.read_info()
        self.method = Scorer(run, self.info.models[0].fold, torch.device("cpu")).members[0].method

    def fill(self, backbone: Backbone) -> Backbone:
        """Of several experts' copies of the last stage, the first is taken."""
        network, weights = self.method.backbone.network, self.method.backbone.state_dict()
        for name, module in network.named_modules(prefix="network"):
            if isinstance(module, Branches):
                weights = {key: value for key, value in weights.items() if not key.startswith(f"{name}.")}
                weights |= module[0].state_dict(prefix=f"{name}.")
        backbone.load_state_dict(weights)
        return backbone

    @torch.no_grad()
    def pass_on_head(self, method: Method, codes: list[str]) -> bool:
        """Where the starting run knew every class, its linear head is a better start than a probe on a few cases."""
        known = pd.Index(self.info.classes).get_indexer(codes)
        old, width = self.method, method.backbone.width
        if known.min() < 0 or not (old.has_linear_head and method.has_linear_head) or old.backbone.branches > 1:
            return False
        if old.pool_kind is not method.pool_kind:  # another task's logits mean something else
            return False
        at_zero = old.logits(torch.zeros(1, width))
        weight, bias = (old.logits(torch.eye(width)) - at_zero).T, at_zero[0] - old.logits_of(old.declared_prior())
        method.start_from(Start(weight[known], bias[known], torch.empty(0)))
        return True
