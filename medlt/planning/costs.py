"""How long a recipe takes on a dataset, and how much training fits a given time."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from medlt import distributed
from medlt.data.manifest import Manifest
from medlt.methods.registry import find_method
from medlt.recipe.schema import Recipe
from medlt.run.contents import of_fold
from medlt.training.case_inputs import pictures_in_a_step
from medlt.training.evidence import training_sample_size
from medlt.training.floor import IMAGES_BEFORE_FINE_TUNING
from medlt.training.session import Session
from medlt.training.speed import Speed

_CAP = "max_images_per_class"
LENGTH = ("epochs", _CAP, "min_steps", "validate_every")  # the settings that `length_for` gives
_USUAL_CAP, _LEAST_CAP = 400, 16  # images of a class in an epoch
_USUAL_EPOCHS = (6, 10)  # within these, more time goes to epochs; beyond them, first to a higher cap
_PASSES_FOR_A_SALIENCY_MAP = 4
_PASSES_FOR_IFL = 4  # over every training image: to look for a shortcut, for two rebuilds, and for a balanced head


class Workload(NamedTuple):
    """The images of one fold, or its cases of `mean_size` pictures."""

    counts: np.ndarray  # for training, in each class that a cap applies to
    validation: int
    test: int
    folds: int = 1
    mean_size: float = 1

    @classmethod
    def expected(cls, manifest: Manifest, recipe: Recipe) -> "Workload":
        """Before the split is made."""
        split, total = recipe.split, len(manifest.rows)
        test = split.test if split.folds == 1 else 1 / split.folds
        counts = _counts(manifest.task.truths(manifest.rows["label"]), manifest.card.task) * (1 - split.val - test)
        sizes = round(split.val * total), round(test * total)
        return cls(np.ceil(counts).astype(int), *sizes, split.folds, manifest.mean_size(recipe.image.slices))

    @classmethod
    def of(cls, session: Session) -> "Workload":
        rows, info = of_fold(session.split, 1), session.info
        parts: pd.Series = rows["split"]
        counts = _counts(info.task.truths(rows["label"][parts == "train"]), info.card.task)
        sizes = int((parts == "val").sum()), int((parts == "test").sum())
        return cls(counts, *sizes, session.recipe.split.folds, session.feed.mean_size)

    def epoch_size(self, cap: int | None = _USUAL_CAP) -> int:
        return int(np.minimum(self.counts, cap or self.counts).sum())

    def refitted(self) -> "Workload":
        growth = 1 + (self.validation + self.test) / self.counts.sum()
        return Workload(np.ceil(self.counts * growth).astype(int), 0, self.validation, mean_size=self.mean_size)


def _counts(truths: np.ndarray, task: str) -> np.ndarray:
    return find_method("probe", task).pool_kind.of(torch.tensor(truths), None).counts.numpy()


def images_seen(recipe: Recipe, work: Workload) -> int:
    size, batch = work.epoch_size(recipe.max_images_per_class), recipe.batch_size
    draws = max(1, math.ceil(recipe.min_steps * batch / max(recipe.epochs * size, 1)))
    return recipe.epochs * math.ceil(draws * size / batch) * batch


def seconds(recipe: Recipe, work: Workload, speed: Speed) -> float:
    """For one member, in all folds and the refit, from images that are already decoded."""
    total = work.folds * _seconds_for_a_fold(recipe, work, speed)
    return total + (_seconds_for_a_fold(recipe, work.refitted(), speed) if recipe.refit else 0)


def _seconds_for_a_fold(recipe: Recipe, work: Workload, speed: Speed) -> float:
    training, seen = int(work.counts.sum()), images_seen(recipe, work)
    passes: float = min(training, training_sample_size(work.folds, mean_size=work.mean_size))
    passes += work.validation + work.test * recipe.score_test
    passes += work.validation * math.ceil(recipe.epochs / recipe.validate_every)
    in_a_step = pictures_in_a_step(work.mean_size)
    if recipe.probe != "none" or not recipe.epochs or work.mean_size > 1:
        is_sampled = recipe.epochs and work.mean_size <= in_a_step  # the pictures of larger cases are all weighed
        probed = work.validation + (min(training, IMAGES_BEFORE_FINE_TUNING) if is_sampled else training)
        in_first_fold_only = recipe.probe == "curve" and recipe.epochs
        passes += probed * (recipe.probe_size / recipe.image.size) ** 2 / (work.folds if in_first_fold_only else 1)
    passes += _PASSES_FOR_IFL * training * recipe.ifl
    if recipe.cached_views:  # a step leaves out the frozen blocks, which run once for each view
        passes += speed.frozen_share * min(seen, recipe.cached_views * training)
    pixels = np.mean(np.square(recipe.epoch_sizes() or [0])) / recipe.image.size**2
    shared = seen * in_a_step * pixels * speed.step + passes * work.mean_size * speed.prediction
    maps = recipe.mistakes_per_class * len(work.counts) * _PASSES_FOR_A_SALIENCY_MAP / work.folds
    alone = speed.setup + recipe.epochs * speed.epoch + min(maps, work.test) * speed.prediction
    return float(alone + shared / distributed.world_size())


def fewest_images(work: Workload, stated: Mapping[str, Any]) -> int:
    """That are worth training on: the stated epochs, or two, at the stated or the usual cap."""
    return int(stated.get("epochs") or 2) * work.epoch_size(stated.get(_CAP, _USUAL_CAP))


def length_for(images: int, work: Workload, stated: Mapping[str, Any]) -> dict[str, Any]:
    """The settings with which training meets at most so many images, or as few as it can. Those `stated` stand."""
    (fewest, most), own_cap = _USUAL_EPOCHS, stated.get(_CAP)
    epochs = max(min(max(images // work.epoch_size(), fewest), most), math.ceil(images / work.epoch_size(None)))
    epochs = (
        images // work.epoch_size(own_cap) if _CAP in stated else min(epochs, images // work.epoch_size(_LEAST_CAP))
    )
    epochs = int(stated.get("epochs") or max(epochs, 2))  # IFL needs two
    caps = range(1, int(work.counts.max()) + 1)
    cap = max(bisect_right(caps, images // epochs, key=work.epoch_size), 1)
    length = {"epochs": epochs, _CAP: None if cap == caps[-1] else cap, "min_steps": 0}
    length["validate_every"] = math.ceil(epochs / math.ceil(epochs / most))
    return {name: stated.get(name, value) for name, value in length.items()}
