"""From a recipe's name, a data card and the user's flags to one validated recipe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from medlt import console, distributed
from medlt.backbones.factory import check_backbone, fetch_config, needs_config, patch_size
from medlt.errors import MedltError, listing
from medlt.files import shipped
from medlt.methods.registry import find_method
from medlt.recipe.card import Card
from medlt.recipe.schema import PROBE, Recipe
from medlt.recipe.values import flatten_values, merge_values, read_recipe_values
from medlt.training.tracking import check_trackers

# These change how the work is done or shown, and not what is being trained.
_FREE_ON_RESUME = ("name", "accumulate", "compile", "precision", "trackers", "mistakes_per_class")
_GENERAL_RECIPES = ("quick", "probe", "accurate", "standard", "frozen")
_BLOCKS_AFTER_A_CACHE = 4  # for a recipe that adapts every block, and so has nothing frozen to cache
_FALLBACK = "unless_pretrained_transformer"


def default_recipe(device: torch.device, card: Card | None = None) -> str:
    """Apple's GPUs are nearer to a CPU than to NVIDIA's, and the demo stays small everywhere."""
    return "standard" if device.type == "cuda" and not (card and card.layout == "demo") else "quick"


def recipe_values(name_or_file: str | Path, card: Card | None) -> dict[str, Any]:
    """A card's settings adapt the general recipes to its dataset. Any other recipe says what it means, and wins."""
    values, suited = read_recipe_values(name_or_file), _with_one_size(card.recipe) if card else {}
    if name_or_file not in _GENERAL_RECIPES:
        return merge_values(suited, values)
    return merge_values(values, suited, {_FALLBACK: suited} if _FALLBACK in values else {})


def _with_one_size(values: Mapping[str, Any]) -> dict[str, Any]:
    """Whoever names a size means it, however many images there are."""
    values = merge_values(values)
    names_size = isinstance(values.get("image"), Mapping) and "size" in values["image"]
    return merge_values({"image.size_for_many": None}, values) if names_size else values


def continues(stored: Recipe, name_or_file: str | Path | None) -> bool:
    """A shipped recipe's name stands for what it was when the run began, though a later release has changed it."""
    return name_or_file is None or (
        name_or_file == stored.name and (shipped("recipes") / f"{stored.name}.yaml").exists()
    )


def resolve_recipe(
    base: Mapping[str, Any], overrides: Mapping[str, Any], volumes: bool = False, task: str | None = None
) -> Recipe:
    """Refuse every mistake that can be seen without the data, and spell out the method's options."""
    default_method = Recipe.model_fields["method"].default
    overrides = _with_one_size(overrides)
    base = _suited_to_backbone(base, overrides, volumes)
    if overrides.get("method", base.get("method", default_method)) != base.get("method", default_method):
        if base.get("method_options"):
            console.warn(f"The recipe's method_options are for {base.get('method', default_method)} and are left out.")
        base = {**base, "method_options": {}}
    values = merge_values(base, overrides)
    if overrides.get("method") == PROBE and "epochs" not in overrides:
        values["epochs"] = 0
    if overrides.get("epochs", base.get("epochs")) != base.get("epochs") and "min_steps" not in overrides:
        values["min_steps"] = 0  # whoever names the length means it
    if overrides.get("cached_views") and values.get("adapter_rank"):
        values.setdefault("trainable_blocks", _BLOCKS_AFTER_A_CACHE)
    if not (values.get("pretrained", True) or values.get("weights")) and "probe" not in overrides:
        values["probe"] = "none"  # random features are no start
    source, method = f"Recipe {values['name']}", find_method(str(values.get("method", default_method)), task)
    recipe = Recipe.parse(values, source, also_known=method.Options.names("method_options."))
    options = method.Options.parse(recipe.method_options, source, "method_options.", Recipe.names())

    if recipe.ifl and method.why_no_ifl:
        raise MedltError(f"--ifl cannot be used with {recipe.method}: {method.why_no_ifl}.")
    if recipe.ifl and recipe.epochs < 2:
        raise MedltError("--ifl needs a warm-up before its environments: expected at least 2 epochs, found 1.")
    parts = recipe.accumulate * distributed.world_size()
    if recipe.batch_size % parts or recipe.batch_size < 2 * parts:
        raise MedltError(
            f"batch_size is shared among {distributed.world_size()} processes and {recipe.accumulate} micro-batches "
            f"(accumulate): expected a multiple of {parts} that is at least {2 * parts}, found {recipe.batch_size}."
        )
    check_backbone(recipe.backbone, recipe.weights, recipe.pretrained and not recipe.init)
    check_trackers(recipe.trackers)
    if patch := patch_size(recipe.backbone, recipe.backbone_config):
        size, for_many = (
            side and max(round(side / patch), 2) * patch for side in (recipe.image.size, recipe.image.size_for_many)
        )
        if size != recipe.image.size:
            console.warn(f"image.size {recipe.image.size} becomes {size}, a whole number of the backbone's patches.")
        recipe = recipe.model_copy(
            update={"image": recipe.image.model_copy(update={"size": size, "size_for_many": for_many})}
        )
    weights = recipe.weights and str(Path(recipe.weights).resolve())
    return recipe.model_copy(update={"method_options": options.model_dump(mode="json"), "weights": weights})


def _suited_to_backbone(base: Mapping[str, Any], overrides: Mapping[str, Any], volumes: bool) -> dict[str, Any]:
    """A recipe for a pretrained vision transformer can say what changes with any other network, and for volumes."""
    base = dict(base)
    fallback, asked = base.pop(_FALLBACK, {}), {**base, **overrides}
    if not isinstance(fallback, Mapping):
        raise MedltError(f"{_FALLBACK}: expected lines of 'name: value', found {fallback!r}.")
    name, config = str(asked.get("backbone", Recipe().backbone)), None
    if needs_config(name):
        config = (base.get("backbone_config") if name == base.get("backbone") else None) or fetch_config(name)
    suits = (asked.get("pretrained", True) or asked.get("weights")) and not volumes and patch_size(name, config)
    suited = base if suits else merge_values(base, fallback)
    return suited | {"backbone_config": config if {**suited, **overrides}.get("backbone") == name else None}


def require_same_settings(stored: Recipe, requested: Recipe) -> None:
    before, now = (dict(flatten_values(recipe.model_dump(mode="json"))) for recipe in (stored, requested))
    changes = [
        f"{name} was {before.get(name)!r} and is now {now.get(name)!r}"
        for name in before | now
        if name not in _FREE_ON_RESUME and before.get(name) != now.get(name)
    ]
    if changes:
        raise MedltError(f"Cannot resume with changed settings: {listing(changes)}. Start a new run for these.")
