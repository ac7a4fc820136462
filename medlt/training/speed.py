"""How fast a recipe's real network trains and predicts on this device, timed on synthetic images."""

import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from medlt.backbones.cut import Cut
from medlt.devices import autocast_dtype
from medlt.recipe.schema import Recipe
from medlt.training.steps import PASSES_WORTH_A_GRAPH
from medlt.training.trial import fresh_method, stepper_for

_NETWORKS_BUILT = 8  # in one fold: for the probe, training, scoring and so on, with the reading and writing of weights
_STEPS_FOR_THE_PRECISION_CHECK = 6


class Speed(NamedTuple):
    """In seconds."""

    step: float  # for each image
    prediction: float  # for each image
    setup: float = 0  # for each fold
    epoch: float = 0  # for each epoch, to record a CUDA graph
    frozen_share: float = 0  # of a prediction, where the frozen blocks' output is cached

    def at(self, size: int, timed_size: int) -> "Speed":
        pixels = (size / timed_size) ** 2
        return self._replace(step=self.step * pixels, prediction=self.prediction * pixels)


def measure_speed(recipe: Recipe, task: str, device: torch.device, images: int, seconds: float) -> Speed:
    """With batches of `images`, for about `seconds`, or for one step if that is longer."""
    started, dtype = time.perf_counter(), autocast_dtype(device, recipe.precision)
    method, positions = fresh_method(recipe, task), torch.arange(images)
    setup = _NETWORKS_BUILT * (time.perf_counter() - started)
    stepper = stepper_for(method, recipe, device, dtype)
    backbone, pixels = method.backbone.eval(), torch.rand(images, *recipe.input_shape, device=device)
    labels = method.pool_kind.of(torch.eye(3), None).answers[positions % 3].to(device)
    backbone.set_precision(None)
    with torch.no_grad():
        prediction = _seconds(lambda: backbone(pixels).sum(), seconds / 4) / images
    if not recipe.epochs:
        return Speed(0, prediction, setup)
    if recipe.cached_views:
        cut = Cut(backbone, recipe.trainable_blocks, device)
        hidden = cut.front(pixels, None).repeat_interleave(len(method.views), dim=0)
        vars(stepper.inputs).update(views=lambda _: hidden, attached=lambda: backbone.entered_at(cut.rest))
    method.train().backbone.set_precision(dtype)

    def timed_step(seconds: float) -> tuple[float, float]:
        """One step, and what the first took besides."""
        with stepper.inputs.attached(), stepper.graphed(PASSES_WORTH_A_GRAPH):
            started = time.perf_counter()
            float(stepper.step(positions[None], labels[None], 0))
            first = time.perf_counter() - started
            step = _seconds(lambda: stepper.step(positions[None], labels[None], 0), seconds, warm=True)
        return step, max(first - step, 0)

    step, warming = timed_step(seconds * 3 / 4)
    epoch = timed_step(0)[1] if device.type == "cuda" else 0
    setup += warming + (_STEPS_FOR_THE_PRECISION_CHECK * step if dtype else 0)
    later_stages = sum(method.stage_epochs(100)) / 100 - 1  # they train the head alone
    frozen_share = backbone.cached_stages / len(backbone.stages)
    return Speed(step / images + later_stages * prediction, prediction, setup, epoch, frozen_share)


def _seconds(work: Callable[[], Tensor], least: float, warm: bool = False) -> float:
    """Reading a result waits for the device. A first call chooses kernels, and is not counted."""
    if not warm:
        float(work())
    started, rounds = time.perf_counter(), 0
    while not rounds or time.perf_counter() - started < least:
        float(work())
        rounds += 1
    return (time.perf_counter() - started) / rounds
