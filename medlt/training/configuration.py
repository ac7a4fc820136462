"""Until its last importers use `medlt.planning`."""

from dataclasses import replace

from medlt.planning import resolve
from medlt.planning.resolve import Request, default_recipe  # noqa: F401


def recipe_values(name, card):
    return Request(name, {}, card)


def resolve_recipe(base, overrides):
    return resolve.resolve_recipe(replace(base, overrides=overrides))
