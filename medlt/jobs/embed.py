"""`medlt.embed`: a vector for each image, from a pretrained backbone or from a run's model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from medlt import console
from medlt.backbones.factory import is_pretrained_on_volumes
from medlt.backbones.from_recipe import backbone_for
from medlt.data.images.inputs import Parts, image_name, read_batches
from medlt.data.images.path_tables import TABLE_SETTINGS, Images, list_images
from medlt.devices import choose_device, seed_generators, training_on
from medlt.errors import MedltError, listing
from medlt.jobs.predict import load
from medlt.model.prediction import listed_embeddings
from medlt.planning.resolve import Request, resolve_recipe
from medlt.planning.rules import DataFacts
from medlt.recipe.schema import Recipe
from medlt.recipe.values import flatten_values
from medlt.training.feature_cache import frozen_batch_size


def embed(
    paths: Images,
    *,
    backbone: str | None = None,
    run: str | Path | None = None,
    data: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    case: str | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """Pooled features as float32, with a row for each image. The index `id` is its cell in a table, or else its path.

    `paths`, `data` and `case` are as for `medlt.predict`. The network is a pretrained `backbone`, by default that of
    the `probe` recipe, or else `run`'s model. `settings` changes that recipe, as in `{"image.size": 224}`.
    An image that cannot be read raises an error.
    """
    overrides = dict(flatten_values(settings or {})) | ({"backbone": backbone} if backbone else {})
    reading = {name: overrides.pop(name) for name in TABLE_SETTINGS if name in overrides}
    if run is None and case:
        raise MedltError("A backbone embeds single images. For cases, name a run that was trained on them.")
    if run is None:
        recipe = _recipe(overrides)
        inputs = list_images(paths, recipe.image, data, reading)
        vectors = _pretrained(recipe, inputs.images, choose_device(device))
    elif overrides:
        raise MedltError(f"A run's model is frozen. Leave out either the run or {listing(overrides)}.")
    else:
        inputs, vectors = listed_embeddings(load(run, device=device), paths, data, reading, case)
    if inputs.skipped:
        console.warn(f"Files in no image format that medlt reads get no row: {listing(inputs.skipped, 3)}.")
    ids = inputs.ids or [image_name(parts, row) for row, parts in enumerate(inputs.images)]
    return pd.DataFrame(vectors, pd.Index(ids, name="id"))


def _recipe(overrides: dict[str, Any]) -> Recipe:
    """No dataset says what the images are like, so the backbone does: colour pictures, or grey volumes."""
    volumes = overrides.get("image.spatial_dims") == 3 or is_pretrained_on_volumes(str(overrides.get("backbone")))
    image = {"image.spatial_dims": 3 if volumes else 2, "image.channels": 1 if volumes else 3, "image.slices": 0}
    recipe = resolve_recipe(Request("probe", image | overrides), DataFacts(volumes=volumes))
    if not (recipe.pretrained or recipe.weights):
        console.warn("The backbone has random weights, which tell images apart poorly.")
    return recipe


@torch.no_grad()
def _pretrained(recipe: Recipe, images: Sequence[Parts], device: torch.device) -> np.ndarray:
    vectors = []
    with training_on(device), console.progress("Embedding", len(images)) as advance:
        seed_generators(recipe.seed)  # so that random weights are the same in every call
        network = backbone_for(recipe, True).to(device).eval()
        network.lay_out()
        for batch in read_batches(images, recipe.image, frozen_batch_size(device)):
            if error := max(image.error for image in batch):
                raise MedltError(error)
            pixels = torch.from_numpy(np.stack([image.pixels for image in batch if image.pixels is not None]))
            vectors.append(network(pixels.to(device) / 255).cpu().numpy().copy())
            advance(len(batch))
    return np.concatenate(vectors)
