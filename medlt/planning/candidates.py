"""The networks that a plan chooses among, each with the settings that suit it."""

from typing import Any, NamedTuple

from medlt.methods.registry import find_method
from medlt.planning.fingerprint import Fingerprint
from medlt.recipe.schema import PROBE, Recipe
from medlt.training.speed import Speed

_CONVNEXT, _DINO = "convnext_tiny.fb_in22k", "facebook/dinov2-small"
_PATCH = 14
_TRAINED: dict[str, Any] = {"adapter_rank": 16, "trainable_blocks": None, "patch_dropout": 0, "batch_size": 16}
_TRAINED |= {"learning_rate": 0.001, "backbone_rate": 1, "weight_decay": 0.05, "warmup": 0.15, "optimizer": "adamw"}


class Candidate(NamedTuple):
    title: str
    settings: dict[str, Any]
    sizes: tuple[int, ...]
    large_backbone: str  # for a GPU with time to spare
    grows: bool = False  # it takes any size, so training can start with small images


_SIDES, _SIDES_IN_PATCHES = (96, 128, 160, 192, 224, 256, 320, 384), (112, 140, 168, 196, 224, 280, 336, 392)
ADAPTED_CONVNEXT = Candidate(
    "ConvNeXt with adapters",
    _TRAINED | {"backbone": _CONVNEXT, "trainable_blocks": 2, "learning_rate": 0.002, "optimizer": "muon"},
    _SIDES,
    "convnext_base.fb_in22k",
    grows=True,
)
WHOLE_CONVNEXT = ADAPTED_CONVNEXT._replace(
    title="ConvNeXt trained whole", settings=_TRAINED | {"backbone": _CONVNEXT, "adapter_rank": 0, "backbone_rate": 0.2}
)
TRANSFORMER = Candidate(
    "DINOv2 with adapters",
    # From a blank head, it learnt next to nothing of chest radiographs.
    _TRAINED | {"backbone": _DINO, "patch_dropout": 0.6, "min_patches": 38, "probe": "start"},
    _SIDES_IN_PATCHES,
    "facebook/dinov2-base",
)
FROZEN_TRANSFORMER = TRANSFORMER._replace(
    title="a linear probe on DINOv2",
    settings={"backbone": _DINO, "method": PROBE, "ifl": False, "epochs": 0, "trainable_blocks": None},
)
IN_TURN = (ADAPTED_CONVNEXT, TRANSFORMER, ADAPTED_CONVNEXT, WHOLE_CONVNEXT)  # as the time allows more members


def augmentation_for(images: Fingerprint) -> dict[str, Any]:
    """Grey images are mostly scans, which have an up and fill their frame. Skin, fundus and slides lie at any angle."""
    if images.is_colour:
        return {"augment.flip": "all", "augment.rotate": 180, "augment.crop_scale": 0.6, "augment.colour": 0.15}
    return {"augment.flip": "horizontal", "augment.rotate": 0, "augment.crop_scale": 0.75, "augment.colour": 0.15}


def nominal_speed(recipe: Recipe, task: str) -> Speed:
    """Of a candidate on one core of a usual CPU. A plan from this, and not from a clock, is the same every time."""
    if recipe.backbone == _DINO:
        patches = (recipe.image.size // _PATCH) ** 2
        kept = min(max(patches * (1 - recipe.patch_dropout), recipe.min_patches), patches)
        prediction, step = 0.00072 * patches, 0.00155 * kept
    else:
        prediction = 0.07 * (recipe.image.size / 160) ** 2
        step = prediction * (2 if recipe.adapter_rank else 3.5)
    return Speed(step * find_method(recipe.method, task).cost, prediction, setup=10)
