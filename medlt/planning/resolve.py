"""From a recipe's name, a data card and the user's flags to one validated recipe."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from medlt import distributed
from medlt.backbones.factory import check_backbone
from medlt.errors import MedltError, listing
from medlt.methods.base import Method
from medlt.methods.registry import find_method
from medlt.planning.layers import SettingLayers
from medlt.planning.rules import WITHOUT_A_TRANSFORMER, DataFacts, apply_rules
from medlt.recipe.card import Card
from medlt.recipe.schema import Recipe
from medlt.recipe.values import card_settings, flatten_values, read_recipe_values, shipped_recipes
from medlt.training.tracking import check_trackers

_SHARED_BY_MEMBERS = {"data", "split", "image", "weights", "init", "seed", "members", "refit", "name", "trackers"}
_SHARED_BY_MEMBERS |= {"decision_rule", "score_test", "mistakes_per_class", "format_version"}


@dataclass(frozen=True)
class Request:
    """`recipe` is a shipped recipe's name, a file, a stored run's recipe, or None for the device's default."""

    recipe: str | Path | Recipe | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    card: Card | None = None
    device: torch.device = field(default=torch.device("cpu"))


def default_recipe(device: torch.device, card: Card | None = None) -> str:
    """Apple's GPUs are nearer to a CPU than to NVIDIA's, and the demo stays small everywhere."""
    return "standard" if device.type == "cuda" and not (card and card.layout == "demo") else "quick"


def resolve_recipe(
    request: Request, data: DataFacts | None = None, say: Callable[[str], None] = lambda decision: None
) -> Recipe:
    """Without `data`, this still refuses every mistake that can be seen before the data is read."""
    data, settings = data or DataFacts(), _layers(request, say)
    apply_rules(settings, data)
    source, method = f"Recipe {settings['name']}", find_method(str(settings["method"]), data.task)
    recipe = Recipe.parse(settings.nested(), source, also_known=method.Options.names("method_options."))
    options = method.Options.parse(recipe.method_options, source, "method_options.", Recipe.names())
    if recipe.ifl and method.why_no_ifl:
        raise MedltError(f"--ifl cannot be used with {recipe.method}: {method.why_no_ifl}.")
    if recipe.grade_smoothing and recipe.epochs and method.loss is not Method.loss:
        raise MedltError(f"grade_smoothing needs a plain cross-entropy, unlike {recipe.method}'s loss. Set it to 0.")
    _check(recipe)
    weights = recipe.weights and str(Path(recipe.weights).resolve())
    recipe = recipe.model_copy(update={"method_options": options.model_dump(mode="json"), "weights": weights})
    return recipe.model_copy(update={"members": tuple(_member(recipe, own, data) for own in recipe.members)})


def _member(first: Recipe, changes: Mapping[str, Any], data: DataFacts) -> dict[str, Any]:
    """What a further member states, and all that follows from it."""
    stated = dict(flatten_values(changes))
    if shared := [name for name in stated if name.partition(".")[0] in _SHARED_BY_MEMBERS and name != "image.size"]:
        raise MedltError(f"members: {listing(shared)} cannot differ between the members of a model.")
    if stated.get("backbone", first.backbone) != first.backbone and (first.weights or first.init):
        raise MedltError("members: with weights or --init, every member has the same backbone.")
    recipe = resolve_recipe(Request(first.model_copy(update={"members": ()}), stated), data)
    before, now = (dict(flatten_values(own.model_dump(mode="json", exclude={"members"}))) for own in (first, recipe))
    options = [name for name in now if name.startswith("method_options.") and "method" in stated]
    return {name: value for name, value in now.items() if name in [*stated, *options] or value != before.get(name)}


def _layers(request: Request, say: Callable[[str], None]) -> SettingLayers:
    """A card adapts a general recipe to its dataset. Any other recipe wins over the card, and flags win over all."""
    if isinstance(request.recipe, Recipe):
        return SettingLayers({}, request.recipe.model_dump(mode="json"), request.overrides, say=say)
    default = default_recipe(request.device, request.card)
    suited = card_settings(request.card.recipe) if request.card else {}
    values = read_recipe_values(name := request.recipe or default)
    if name in WITHOUT_A_TRANSFORMER:
        return SettingLayers(values, suited, request.overrides, say=say)
    extends = None if name in shipped_recipes() else values.pop("extends", default)
    if extends is not None and extends not in list(WITHOUT_A_TRANSFORMER):
        raise MedltError(f"{name}: 'extends' must be null or one of {', '.join(WITHOUT_A_TRANSFORMER)}.")
    if extends and "backbone_config" not in values:  # a run's recipe states every setting
        say(f"What {Path(name).name} does not state comes from the recipe {extends}.")
    return SettingLayers(read_recipe_values(extends) if extends else {}, suited, values, request.overrides, say=say)


def _check(recipe: Recipe) -> None:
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
