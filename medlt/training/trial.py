"""A recipe's real network and steps on synthetic images, to check a device and to time it. Nothing is downloaded."""

import copy
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from medlt.backbones.cut import Cut
from medlt.backbones.feed import Feed
from medlt.backbones.from_recipe import backbone_for
from medlt.devices import autocast_dtype
from medlt.methods.base import Method
from medlt.methods.registry import trainable_method
from medlt.methods.sampling import Pool
from medlt.recipe.schema import Recipe
from medlt.training.floor import IMAGES_BEFORE_FINE_TUNING
from medlt.training.inputs import Pixels
from medlt.training.steps import Stepper

ISIC2018_COUNTS = torch.tensor([6705, 1113, 1099, 514, 327, 142, 115])
_SECONDS_PER_TIMING = 0.5


class Outcome(NamedTuple):
    loss: float
    update: Tensor  # of all trained weights
    probabilities: Tensor  # before the step


def fresh_method(recipe: Recipe) -> Method:
    torch.manual_seed(0)
    return trainable_method(recipe, backbone_for(recipe, load_weights=False), ISIC2018_COUNTS)


def one_step(method: Method, recipe: Recipe, device: torch.device, precision: str) -> Outcome:
    """On fixed views, since devices draw different random numbers. Plain SGD makes the update the gradient."""
    recipe = recipe.model_copy(update={"optimizer": "sgd", "weight_decay": 0, "backbone_rate": 1, "layer_decay": 1})
    method = copy.deepcopy(method)
    method.to(device).backbone.set_precision(dtype := autocast_dtype(device, precision))
    stepper, positions, labels = _stepper(method, recipe, device, images=4)
    views = stepper.inputs.plain(positions[0])
    vars(stepper.inputs)["views"] = lambda _: torch.cat([views, views.flip(-1)][: len(method.views)])
    method.backbone.set_precision(None)
    with torch.no_grad():
        probabilities = method.eval().logits(method.backbone(views)).softmax(1).cpu()
    before = _trained_weights(method)
    method.train().backbone.set_precision(dtype)
    loss = stepper.step(positions, labels, learning_rate=1)
    return Outcome(float(loss), _trained_weights(method) - before, probabilities)


class Speed(NamedTuple):
    """Seconds for each image."""

    step: float
    prediction: float
    frozen_share: float  # of a prediction, where the frozen blocks' output is cached


def speed(recipe: Recipe, device: torch.device) -> Speed:
    method, images = fresh_method(recipe), 4 if device.type == "cpu" else recipe.batch_size // recipe.accumulate
    stepper, positions, labels = _stepper(method, recipe, device, images)
    backbone, pixels = method.backbone.eval(), stepper.inputs.plain(positions[0])
    with torch.no_grad():
        prediction = _seconds(lambda: backbone(pixels).sum()) / images
    if recipe.cached_views:
        cut = Cut(backbone, recipe.trainable_blocks, device)
        hidden = cut.front(pixels, None).repeat_interleave(len(method.views), dim=0)
        vars(stepper.inputs).update(views=lambda _: hidden, attached=lambda: backbone.entered_at(cut.rest))
    method.train().backbone.set_precision(autocast_dtype(device, recipe.precision))
    with stepper.inputs.attached():
        step = _seconds(lambda: stepper.step(positions, labels, 0)) / images if recipe.epochs else 0
    return Speed(step, prediction, backbone.cached_stages / len(backbone.stages))


def hours_on_isic2018(recipe: Recipe, measured: Speed) -> float:
    """From an empty cache, but without decoding the images."""
    total, split = int(ISIC2018_COUNTS.sum()), recipe.split
    counts = (ISIC2018_COUNTS * (1 - split.val - split.test)).long()
    drawn = Pool(torch.arange(len(counts)).repeat_interleave(counts), len(counts), recipe.max_images_per_class).counts
    probed = (recipe.probe != "none") * IMAGES_BEFORE_FINE_TUNING if recipe.epochs else int(counts.sum())
    views = torch.maximum(drawn * recipe.cached_views, torch.minimum(counts, drawn * recipe.epochs)).sum()
    validations = total * split.val * -(-recipe.epochs // recipe.validate_every)
    predictions = total * (split.val + split.test) + probed + validations * (1 - measured.frozen_share)
    predictions += int(views) * measured.frozen_share if recipe.epochs else 0
    return (predictions * measured.prediction + recipe.epochs * int(drawn.sum()) * measured.step) / 3600


def _stepper(method: Method, recipe: Recipe, device: torch.device, images: int) -> tuple[Stepper, Tensor, Tensor]:
    noise = np.random.default_rng(0).integers(256, size=(images, *recipe.input_shape), dtype=np.uint8)
    method.to(device).backbone.lay_out()
    positions = torch.arange(images)
    inputs = Pixels(method, recipe, Feed(torch.from_numpy(noise), device), images)
    return Stepper(method, method, recipe, inputs, positions), positions[None], (positions % 3)[None].to(device)


def _trained_weights(method: Method) -> Tensor:
    return torch.cat([weight.detach().flatten() for weight in method.parameters() if weight.requires_grad]).cpu()


def _seconds(work: Callable[[], Tensor]) -> float:
    """Reading a result waits for the device. The first call chooses kernels, and is not counted."""
    float(work())
    started, rounds = time.perf_counter(), 0
    while not rounds or time.perf_counter() - started < _SECONDS_PER_TIMING:
        float(work())
        rounds += 1
    return (time.perf_counter() - started) / rounds
