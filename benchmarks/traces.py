"""Real images, each as it is and with a synthetic trace. All come from outside their dataset's test split."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from suite import DATASETS

from medlt.backbones.feed import Feed
from medlt.data.sources.loading import load_manifest
from medlt.data.splits.stratified import make_split
from medlt.devices import choose_device
from medlt.recipe.schema import Recipe
from medlt.training.session import pretrained_features

SIDE = 224  # at which traces are drawn
PER_CLASS = 300


def ruler(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    marks = Image.new("L", picture.size)
    pen, top = ImageDraw.Draw(marks), random.integers(20, 40)
    pen.line([(30, top), (SIDE - 30, top)], fill=255, width=3)
    for number, left in enumerate(range(30, SIDE - 29, 10)):
        pen.line([(left, top), (left, top + (10 if number % 5 else 18))], fill=255, width=3)
    return Image.composite(Image.new("RGB", picture.size), picture, marks.rotate(90 * random.integers(4)))


def marker(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    marked, left, top = picture.copy(), random.choice([8, SIDE - 40]) + random.integers(8), random.integers(4, 16)
    ImageDraw.Draw(marked).text((left, top), "R", "white", ImageFont.load_default(36), stroke_width=1)
    return marked


def cast(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    strength = random.uniform(0.08, 0.14)
    return Image.fromarray((np.array(picture) * [1 - strength, 1, 1 + strength]).clip(0, 255).astype(np.uint8))


def blur(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    return picture.filter(ImageFilter.GaussianBlur(random.uniform(1.5, 2.5)))


class Trace(NamedTuple):
    dataset: str  # as the suite names it
    classes: list[str]  # the first has the trace on 90% of its images
    draw: Callable[[Image.Image, np.random.Generator], Image.Image]


CELLS = ["segmented_neutrophil", "band_neutrophil", "monocyte", "eosinophil"]
TRACES = {
    "ruler": Trace("skin", ["MEL", "NV", "BKL"], ruler),
    "marker": Trace("knee", ["2", "0", "3"], marker),
    "cast": Trace("blood", CELLS, cast),
    "blur": Trace("blood", CELLS, blur),
}


def rows_outside_test(name: str, data: Path) -> pd.DataFrame:
    """One image of each patient or lesion, shuffled."""
    recipe, (dataset, folder) = Recipe(), DATASETS[name]
    manifest = load_manifest(dataset if name in ("skin", "chest") else data / dataset, data / folder, recipe.data)
    outside = make_split(manifest, recipe.split).query("split != 'test'")["id"]
    return manifest.rows[manifest.rows["id"].isin(outside)].sample(frac=1, random_state=0).drop_duplicates("group")


def pixels_of(rows: pd.DataFrame, size: int, draw: Callable | None = None) -> np.ndarray:
    """uint8, (images, size, size, 3)."""
    random, pictures = np.random.default_rng(0), []
    for source in rows["source"]:
        picture = Image.open(source.paths[0]).convert("RGB").resize((SIDE, SIDE))
        pictures.append((draw(picture, random) if draw else picture).resize((size, size), Image.Resampling.BILINEAR))
    return np.stack(pictures)


def both_ways(trace: Trace, data: Path, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each image's class, as a place in `trace.classes`, and the pixels of all: untouched, then with the trace."""
    rows = rows_outside_test(trace.dataset, data)
    rows = rows[rows["label"].isin(trace.classes)].groupby("label").head(PER_CLASS)
    pixels = np.stack([pixels_of(rows, size), pixels_of(rows, size, trace.draw)])
    return rows["label"].map(trace.classes.index).to_numpy(int), pixels


def frozen(pixels: np.ndarray, backbone: str) -> np.ndarray:
    """A pretrained backbone's features, which medlt keeps in its cache."""
    recipe = Recipe.parse({"backbone": backbone, "image": {"size": pixels.shape[1]}}, "the benchmark")
    return pretrained_features(recipe, Feed(torch.tensor(pixels).permute(0, 3, 1, 2).contiguous(), choose_device()))
