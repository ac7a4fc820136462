"""Methods by name."""

from contextlib import suppress

from torch import Tensor, nn

from medlt.backbones.adapters import add_adapters
from medlt.backbones.backbone import Backbone
from medlt.backbones.blocks import drop_patches, freeze_all_but
from medlt.errors import MedltError, nearest
from medlt.methods import bbn, contrastive, cosine, decoupled, softmax, tde
from medlt.methods.base import Method
from medlt.methods.multi_label import losses
from medlt.methods.multi_label.base import for_findings
from medlt.methods.multi_label.contrastive import Bpaco as FindingsBpaco
from medlt.methods.multi_label.probe import FindingsProbe
from medlt.methods.probe import LinearProbe
from medlt.model.heads import UNIMPORTABLE_METHODS, import_method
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
_FINDINGS_METHODS: dict[str, type[Method]] = {
    "bpaco": FindingsBpaco,
    **{name: for_findings(METHODS[name]) for name in ("ce", "balanced-softmax", "logit-adjust", "focal", "mixup")},
    "crt": losses.ClassifierRetraining,
    "asl": losses.Asymmetric,
    "db": losses.DistributionBalanced,
}
_BY_TASK = {"single-label": (METHODS, LinearProbe), "multi-label": (_FINDINGS_METHODS, FindingsProbe)}
TASKS = tuple(_BY_TASK)


def methods_for(task: str | None) -> dict[str, type[Method]]:
    """With no task, every name is known, and stands for its single-label form where it has one."""
    return _BY_TASK[task][0] if task else METHODS | _FINDINGS_METHODS | METHODS


def find_method(name: str, task: str | None = None) -> type[Method]:
    """A built-in method, or a user's own as `package.module:Class`."""
    methods, probe = methods_for(task), _BY_TASK[task or TASKS[0]][1]
    if name == PROBE:
        return probe
    if name in methods:
        return methods[name]
    if ":" not in name and name not in methods_for(None):
        raise MedltError(f"Unknown method '{name}'. {nearest(name, methods)} Name your own as package.module:Class.")
    found = import_method(name) if ":" in name else None
    if found is None or (task and found.pool_kind is not probe.pool_kind):
        raise MedltError(f"This data is {task}, and the method '{name}' is not. Choose among {', '.join(methods)}.")
    return found


def method_name(method: str | type[Method]) -> str:
    """The name by which a recipe states a method that is given as its class."""
    if isinstance(method, str):
        return method
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise MedltError(f"Expected a method's name or a subclass of medlt.Method, found {method!r:.60}.")
    built_in = {kind: name for named, probe in _BY_TASK.values() for name, kind in (named | {PROBE: probe}).items()}
    name = built_in.get(method, f"{method.__module__}:{method.__qualname__}")
    with suppress(MedltError):
        if method in built_in or import_method(name) is method:
            return name
    UNIMPORTABLE_METHODS[name := f"{method.__module__}:<locals>.{method.__name__}"] = method
    return name


def build_method(recipe: Recipe, backbone: Backbone, class_counts: Tensor, task: str | None = None) -> Method:
    kind = find_method(recipe.method, task)
    method = kind(backbone, class_counts, kind.Options.parse(recipe.method_options, recipe.name, "method_options."))
    if recipe.follow_ifl_code and recipe.epochs:
        method.follow_ifl_code()
    freeze_all_but(backbone, recipe.trainable_blocks)
    drop_patches(backbone, recipe.trainable_blocks, recipe.patch_dropout, recipe.min_patches)
    if recipe.cached_views and recipe.trainable_blocks:
        backbone.cached_stages = len(backbone.stages) - recipe.trainable_blocks
    add_adapters(backbone, recipe.adapter_rank if recipe.epochs else 0)
    if recipe.adapter_rank and method.has_linear_head:  # a random head would spend the first steps on its own noise
        nn.init.zeros_(method.classifier.weight)
    if recipe.grade_smoothing and recipe.epochs:
        method.smooth_grades(recipe.grade_smoothing)
    return method
