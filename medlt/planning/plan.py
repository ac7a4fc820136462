"""List a dataset's images, and resolve the recipe for them. No pixel is decoded."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from medlt import console
from medlt.data.images.decoded import UnreadableImage
from medlt.data.images.reading import read_header
from medlt.data.manifest import Manifest
from medlt.data.sources.loading import load_manifest
from medlt.planning.resolve import Request, resolve_recipe
from medlt.planning.rules import DataFacts
from medlt.recipe.schema import Recipe


class Plan(NamedTuple):
    recipe: Recipe
    manifest: Manifest
    request: Request  # with the card that the data turned out to have
    facts: DataFacts


@console.each_warning_once()
def make_plan(
    request: Request, dataset: str | Path, data: str | Path | None, say: Callable[[str], None] = lambda decision: None
) -> Plan:
    first = resolve_recipe(request)
    manifest = load_manifest(dataset, Path(data) if data else None, first.data)
    manifest.task.require_rule(first.decision_rule)
    volumes = first.image.spatial_dims == 3 if first.image.spatial_dims else _holds_volumes(manifest)
    facts = DataFacts(len(manifest.rows), volumes, manifest.card.task, manifest.card.ordinal)
    request = replace(request, card=request.card or manifest.card)
    return Plan(resolve_recipe(request, facts, say), manifest, request, facts)


def _holds_volumes(manifest: Manifest) -> bool:
    """The first readable image tells. Preparing the data refuses a mixture of pictures and volumes."""
    for source in manifest.rows["source"]:
        with suppress(UnreadableImage):
            return len(read_header(source).shape) == 3
    return False
