"""List a dataset's images, and resolve the recipe for them. No pixel is decoded."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from medlt import console
from medlt.data.images.decoded import UnreadableImage
from medlt.data.images.reading import read_header
from medlt.data.manifest import Manifest
from medlt.data.sources.loading import load_manifest
from medlt.planning.resolve import Request, resolve_recipe
from medlt.planning.rules import DataFacts
from medlt.recipe.schema import Recipe

_SAMPLE = 9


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
    manifest, shapes = manifest.stacked() if first.image.stacked else manifest, _first_shapes(manifest)
    volumes = first.image.spatial_dims == 3 if first.image.spatial_dims else bool(shapes) and len(shapes[0]) == 3
    depth = median_low([shape[0] for shape in shapes] or [1])
    files = manifest.mean_size(slices=0) if manifest.unit == "case" else 0
    facts = DataFacts(len(manifest.rows), volumes, manifest.card.task, depth, files, manifest.card.ordinal)
    request = replace(request, card=request.card or manifest.card)
    return Plan(resolve_recipe(request, facts, say), manifest, request, facts)


def _first_shapes(manifest: Manifest) -> list[tuple[int, ...]]:
    """Of a few readable images. Preparing the data refuses a mixture of pictures and volumes."""
    shapes = []
    for source in manifest.rows["source"]:
        with suppress(UnreadableImage):
            shapes.append(read_header(source.images[0]).shape)
        if len(shapes) == _SAMPLE:
            break
    return shapes
