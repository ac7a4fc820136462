"""An older `run.json` or `model.json`, brought to today's format as it is read. No stored file is changed."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from medlt.files import read_yaml, shipped
from medlt.recipe.image_settings import ImageSettings
from medlt.recipe.migrations import Values, upgrade
from medlt.run.digests import Digests, explained
from medlt.run.schema import FORMAT_VERSION

_BRANCHES = {"bbn": 2, "ride": 3, "tade": 3}


def migrated(values: Values, file: Path) -> Values:
    steps: dict[int, Callable[[Values], Values]] = {
        1: _from_version_1,
        2: partial(_from_version_2, file=file),
        3: _from_version_3,
    }
    return upgrade(values, steps, FORMAT_VERSION, f"{file.parent} has run")


def _from_version_1(values: Values) -> Values:
    """It named its projections only in a sentence, and had no plain names in its card."""
    sentence = "".join(found["message"] for found in values.get("findings", []) if found["kind"] == "projections")
    names = re.fullmatch(r"The input is the (?:projection maps|volumes) (.+?)(?:, stacked as channels)?\.", sentence)
    if (card := shipped("data_cards") / f"{values['card'].get('layout')}.yaml").exists():
        values = values | {"card": {"plain_names": read_yaml(card).get("plain_names", {})} | values["card"]}
    return values | {"projections": names[1].split(", ") if names else []}


def _from_version_2(values: Values, file: Path) -> Values:
    """Its models were described only by the recipe, and it kept no record of what a starting run had seen."""
    if values.get("kind") == "table":
        return values
    with explained(recipe_file := file.with_name("recipe.yaml")):
        recipe = read_yaml(Digests(file).verified(recipe_file))
        described = {"decision_rule": recipe["decision_rule"]}
        models = [model | described | {"members": [_member(model, recipe)]} for model in values.get("models", [])]
    return values | {"models": models, "unrecorded_start": recipe.get("init")}


def _member(model: Values, recipe: Values) -> Values:
    method = "probe" if model.get("kept_probe") else recipe["method"]
    return {
        "prefix": "" if model.get("fold") is None else f"fold{model['fold']}.",
        "image": {name: value for name, value in recipe["image"].items() if name in ImageSettings.model_fields},
        "backbone": {
            "name": recipe["backbone"],
            "config": recipe["backbone_config"],
            "branches": _BRANCHES.get(method, 1),
            "described_stages": recipe["trainable_blocks"] if recipe["cached_views"] else None,
        },
        "head": {
            "method": method,
            "options": recipe["method_options"],
            "follow_ifl_code": recipe.get("follow_ifl_code", False),
        },
        "flip": recipe["augment"]["flip"],
    }


def _from_version_3(values: Values) -> Values:
    """Training gave a model one member, whose epoch stood in the model. Other data was named only in the title."""
    models = [
        model | {"members": [member | {"epoch": model["epoch"]} for member in model.get("members", [])]}
        for model in values.get("models", [])
    ]
    if named := re.match(r"(.+), (?:scored by|recalibrating) a model of ", values["card"].get("title", "")):
        values = {"other_data": {"title": named[1]}} | values
    return values | {"models": models}
