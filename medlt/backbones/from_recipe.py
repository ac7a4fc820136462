"""The backbone that a recipe names, with the recipe's own normalisation if it has one."""

from medlt import console
from medlt.backbones.backbone import Backbone, per_channel
from medlt.backbones.factory import build_backbone
from medlt.backbones.published import find_published
from medlt.errors import MedltError
from medlt.recipe.schema import Recipe


def backbone_for(recipe: Recipe, load_weights: bool) -> Backbone:
    pretrained, weights = (recipe.pretrained, recipe.weights) if load_weights else (False, None)
    backbone = build_backbone(recipe.backbone, recipe.input_shape, pretrained, weights, recipe.backbone_config)
    for name, values, buffer in (("mean", recipe.mean, backbone.mean), ("std", recipe.std, backbone.std)):
        if values is None:
            continue
        if len(values) not in (1, len(buffer)) and (len(values), len(buffer)) != (3, 1):
            raise MedltError(
                f"{name}: expected one number, or one for each of {len(buffer)} channels, found {len(values)}."
            )
        buffer.copy_(buffer.new_tensor(per_channel(values, len(buffer))).view_as(buffer))
    if weights and recipe.mean is None and recipe.std is None and "/" not in recipe.backbone:
        _say_what_is_assumed(recipe.backbone, backbone)
    return backbone


def _say_what_is_assumed(name: str, backbone: Backbone) -> None:
    """A file of weights does not say how its images were normalised."""
    if not find_published(name):
        mean, std = (
            ",".join(f"{value:.3g}" for value in part.flatten().tolist()) for part in (backbone.mean, backbone.std)
        )
        console.warn(
            f"Images are normalised as usual for {name}. If your weights were trained otherwise, change these: "
            f"--set 'mean=[{mean}]' --set 'std=[{std}]'"
        )
