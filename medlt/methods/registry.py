"""Methods by name."""

from pkgutil import resolve_name

from torch import Tensor

from medlt.errors import MedltError, nearest
from medlt.methods import bbn, contrastive, cosine, decoupled, softmax, tde
from medlt.methods.base import Method
from medlt.methods.probe import LinearProbe
from medlt.models.backbone import Backbone
from medlt.models.blocks import drop_patches, freeze_all_but
from medlt.recipe.schema import PROBE, Recipe

METHODS: dict[str, type[Method]] = {
    "bpaco": contrastive.Bpaco,
    "paco": contrastive.Paco,
    "bcl": contrastive.Bcl,
    "ce": softmax.CrossEntropy,
    "balanced-softmax": softmax.BalancedSoftmax,
    "logit-adjust": softmax.LogitAdjust,
    "focal": softmax.Focal,
    "mixup": softmax.Mixup,
    "randaug": softmax.RandAug,
    "crt": decoupled.ClassifierRetraining,
    "lws": decoupled.LearnableWeightScaling,
    "tde": tde.TotalDirectEffect,
    "bbn": bbn.BilateralBranch,
    "ldam": cosine.Ldam,
    "ride": cosine.Ride,
    "tade": cosine.Tade,
}


def find_method(name: str) -> type[Method]:
    """A built-in method, or a user's own as `package.module:Class`."""
    if name == PROBE:
        return LinearProbe
    if name in METHODS:
        return METHODS[name]
    if ":" not in name:
        raise MedltError(f"Unknown method '{name}'. {nearest(name, METHODS)} Name your own as package.module:Class.")
    try:
        found = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise MedltError(f"Cannot import the method '{name}': {error}. Is its package installed?") from error
    if not (isinstance(found, type) and issubclass(found, Method)):
        raise MedltError(f"Method '{name}': expected a subclass of medlt.Method, found {type(found).__name__}.")
    return found


def build_method(recipe: Recipe, backbone: Backbone, class_counts: Tensor) -> Method:
    kind = find_method(recipe.method)
    method = kind(backbone, class_counts, kind.Options.parse(recipe.method_options, recipe.name, "method_options."))
    freeze_all_but(backbone, recipe.trainable_blocks)
    drop_patches(backbone, recipe.trainable_blocks, recipe.patch_dropout)
    if recipe.cached_views and recipe.trainable_blocks:
        backbone.cached_stages = len(backbone.stages) - recipe.trainable_blocks
    return method
