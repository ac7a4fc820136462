"""`--init`: going on from the first member of a finished run, for another clinic or new classes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from medlt import console
from medlt.backbones.backbone import Backbone, Branches
from medlt.errors import MedltError
from medlt.methods.base import Method, Start
from medlt.model.blend import scaled
from medlt.model.heads import LinearHead
from medlt.model.member import Member
from medlt.model.seen import LEFT_OUT, describe_seen, seen_notices, why_seen
from medlt.model.storage import load_tensors, with_prefix
from medlt.recipe.schema import Recipe
from medlt.recipe.values import flatten_values
from medlt.run.folder import Run
from medlt.run.notices import FlowStep, Notice
from medlt.run.schema import RunInfo


def inherited_settings(init: str | Path, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The network and its images are those of the starting run. Its normalisation comes with its weights."""
    models = Run.open_model(init).read_info().models
    if not models:
        raise MedltError(f"--init {init} holds no model: it scores another tool's table.")
    if len(models) > 1 or len(models[0].members) > 1:
        console.say(f"--init {init} holds several networks. The first is the start.")
    member = models[0].members[0]
    inherited = dict(flatten_values(member.image.model_dump(mode="json"), "image."))
    inherited |= {"backbone": member.backbone.name, "backbone_config": member.backbone.config}
    inherited |= {"pretrained": True, "weights": None, "mean": None, "std": None}
    for name, value in flatten_values(overrides):
        if name in inherited and value != inherited[name] and name not in ("image.crop", "image.window"):
            raise MedltError(f"--init {init} sets {name} to {inherited[name]!r}, found {value!r}. Leave that out.")
    return inherited | dict(overrides) | {"init": str(Path(init).resolve())}


def seen_by(init: str) -> pd.DataFrame:
    run = Run.open_model(init)
    return run.read_seen(info := run.read_info(), info.models[0].fold)


def without_seen(
    split: pd.DataFrame, images: pd.DataFrame, seen: pd.DataFrame, recipe: Recipe, info: RunInfo
) -> pd.DataFrame:
    """Test images that the line has seen are left out, and validation images that it trained on go to training."""
    tested, validated = (split["split"] == part for part in ("test", "val"))
    anyhow, trained = (
        split["id"].map(why_seen(images, record, recipe.data.separate_ids).set_axis(images["id"]))
        for record in (seen, seen[seen["split"] == "train"])
    )
    gone, moved = tested & (anyhow != ""), validated & (trained != "")
    kept = split.assign(split=split["split"].mask(moved, "train"))[~gone]
    folds = split.filter(["fold"]).assign(only=0)
    for name, part, lost, reasons in (("test", tested, gone, anyhow), ("validation", validated, moved, trained)):
        if lost[part].groupby([folds[column][part] for column in folds]).all().any():
            advice = "To go on with the same data, keep the earlier run's split with --split-from."
            if recipe.init and Run.open_model(recipe.init).read_info().refitted:
                advice = "A refitted model has seen all of its data, so it can only go on with other data."
            elif "fold" in split:
                advice = "Folds test every image, so they need a starting run that was trained on other data."
            where = " in one fold" if "fold" in split else ""
            raise MedltError(
                f"--init leaves no {name} image{where}: {describe_seen(reasons[part], f'{name} images')} {advice}"
            )
    info.notices += seen_notices(split["id"][tested], anyhow[tested], seen, "test images")
    if moved.any():
        message = f"{moved.sum():,} validation images went to training, as the starting run was trained on them."
        info.notices.append(Notice(kind="seen_validation", level="note", message=message))
    if (used := kept["id"].nunique()) < split["id"].nunique():
        info.flow.append(FlowStep(step="New to the starting run, or not tested", images=used, left_out=LEFT_OUT))
    return kept


class StartingRun:
    def __init__(self, path: str) -> None:
        run = Run.open_model(path)
        self.info = run.read_info()
        self.model, tensors = self.info.models[0], load_tensors(run.verified(run.weights_file))
        spec = self.model.members[0]
        self.member = Member(spec, with_prefix(tensors, spec.prefix), torch.device("cpu"))

    def fill(self, backbone: Backbone) -> Backbone:
        """Of several experts' copies of the last stage, the first is taken."""
        network, weights = self.member.backbone.network, self.member.backbone.state_dict()
        for name, module in network.named_modules(prefix="network"):
            if isinstance(module, Branches):
                weights = {key: value for key, value in weights.items() if not key.startswith(f"{name}.")}
                weights |= module[0].state_dict(prefix=f"{name}.")
        backbone.load_state_dict(weights)
        return backbone

    @torch.no_grad()
    def pass_on_head(self, method: Method, info: RunInfo) -> bool:
        """Where the starting run knew every class, its linear head is a better start than a probe on a few cases."""
        known, head = pd.Index(self.info.classes).get_indexer(info.classes), self.member.head
        is_plain = isinstance(head, LinearHead) and not head.unit_parts and self.member.backbone.branches == 1
        if known.min() < 0 or self.info.card.task != info.card.task or not (is_plain and method.has_linear_head):
            return False
        features = torch.cat([torch.zeros(1, self.member.width), torch.eye(self.member.width)])
        logits = scaled(scaled(head(features), self.member.spec), self.model).float()
        weight, bias = (logits[1:] - logits[0]).T, logits[0] - method.logits_of(torch.tensor(self.model.prevalence))
        method.start_from(Start(weight[known], bias[known], torch.empty(0)))
        return True
