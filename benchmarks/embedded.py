"""A real dataset with the embeddings that `audit` and the linear probe use."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from medlt.backbones.feed import Feed
from medlt.data.preparation import Prepared, prepare
from medlt.data.sources.loading import load_card
from medlt.devices import choose_device
from medlt.planning.plan import make_plan
from medlt.planning.resolve import Request
from medlt.recipe.schema import Recipe
from medlt.training.session import pretrained_features


@dataclass(frozen=True)
class Embedded:
    prepared: Prepared
    recipe: Recipe

    def embeddings(self, pixels: torch.Tensor | None = None) -> np.ndarray:
        """Of the dataset, or of other uint8 images of its size."""
        images = self.prepared.images if pixels is None else pixels
        return pretrained_features(self.recipe, Feed(images, choose_device()))


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("dataset")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--size", type=int, default=224)
    return parser


def embedded(arguments: argparse.Namespace, **settings: object) -> Embedded:
    request = Request("probe", {"image.size": arguments.size} | settings, load_card(arguments.dataset))
    recipe, manifest, *_ = make_plan(request, arguments.dataset, arguments.data)
    prepared = prepare(manifest, recipe.image, recipe.data)
    return Embedded(prepared, recipe.model_copy(update={"image": prepared.image}))
