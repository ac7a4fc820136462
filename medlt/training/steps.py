"""One stage's optimiser steps. A step waits for the device only to record a graph, or for Muon in float16."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from medlt import console, distributed
from medlt.backbones.feed import to_device
from medlt.data.augmentation.operations import shrunk
from medlt.errors import MedltError
from medlt.methods.base import Epoch, Method, Objective
from medlt.recipe.schema import Recipe
from medlt.training.cuda_graph import Pass, recorded
from medlt.training.inputs import Inputs
from medlt.training.optimisation import build_optimizers, rate_factor

MEND_DIVERGENCE = "Start a new run with a tenth of the learning_rate, a longer warmup, or --set precision=float32."
PASSES_WORTH_A_GRAPH = 16  # recording and checking one takes four
_STEPS_BETWEEN_LOSS_CHECKS = 200
_FIRST_LOSS_SCALE = 1024  # torch starts higher, and skips more steps on its way down than a short run can spare


class Stepper:
    """`positions` maps the pool's images to the feed's."""

    def __init__(
        self, objective: Objective, method: Method, recipe: Recipe, inputs: Inputs, positions: Tensor, stage: int = 0
    ) -> None:
        self.method, self.recipe, self.inputs, self.positions = method, recipe, inputs, positions
        self.optimizers = build_optimizers(method, recipe, stage)
        # Small gradients vanish in float16 unless the loss is scaled up. A fused optimiser undoes that on the device.
        in_float16 = method.backbone.autocast_dtype == torch.float16
        self.scaler = torch.GradScaler(inputs.device.type, _FIRST_LOSS_SCALE, enabled=in_float16)
        self.model: nn.Module = objective
        if distributed.world_size() > 1:
            self.model = DistributedDataParallel(objective, find_unused_parameters=True)  # such as a spare head
        self.why_eager: str | None = None  # on CUDA, why the steps are not replayed from a graph
        self._graph: Pass | None = None
        self._should_record = False
        self._side: int | None = None  # while the training images grow

    def run_epoch(self, epoch: Epoch, order: Tensor, description: str) -> float:
        """Train on `order`, and give the mean loss. The last batch is filled up from the first."""
        recipe = self.recipe
        steps = -(-len(order) // recipe.batch_size)
        order = order.view(len(order), -1)[torch.arange(steps * recipe.batch_size) % len(order)]
        # Axes: step, micro-batch, process, image, stream.
        shares = order.view(steps, recipe.accumulate, distributed.world_size(), -1, order.shape[1])
        own = shares[:, :, distributed.rank()].mT.flatten(2)
        positions, labels = self.positions[own], to_device(epoch.pool.answers[own], self.inputs.device)
        schedule = self.method.published_schedule if recipe.schedule == "method" else recipe.schedule
        peak_rate = self.method.peak_rate(epoch.stage, recipe.learning_rate)

        if recipe.start_size and not epoch.stage:
            self._side = recipe.epoch_sizes()[epoch.index]
        self.model.train()
        set_training_mode(self.method.backbone)
        total = torch.zeros((), device=self.inputs.device)
        with (
            console.progress(description, steps) as advance,
            self.inputs.attached(),
            self.graphed(steps * recipe.accumulate),
        ):
            for step in range(steps):
                factor = rate_factor(epoch.index * steps + step, epoch.count * steps, schedule, recipe.warmup)
                total += self.step(positions[step], labels[step], peak_rate * factor)
                advance(1)
                if (step + 1) % _STEPS_BETWEEN_LOSS_CHECKS == 0:
                    require_finite(distributed.summed(total), description)
        total = distributed.summed(total)
        require_finite(total, description)
        return float(total) / steps / distributed.world_size()

    def step(self, positions: Tensor, labels: Tensor, learning_rate: float) -> Tensor:
        """One update from this process's micro-batches, which are the rows of `positions` and `labels`."""
        for optimizer in self.optimizers:
            optimizer.zero_grad(set_to_none=self._graph is None)
        losses, model = [], self.model
        for index, (part, part_labels) in enumerate(zip(positions, labels, strict=True)):
            images, more_follow = shrunk(self.inputs.views(part), self._side), index + 1 < len(positions)
            if self._should_record:
                self._record(images, part_labels)
            with model.no_sync() if more_follow and isinstance(model, DistributedDataParallel) else nullcontext():
                losses.append((self._graph or self._eager_pass)(images, part_labels))
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate * group["share"]
            self.scaler.step(optimizer)
        self.scaler.update()
        return torch.stack(losses).sum()

    def _eager_pass(self, images: Tensor, labels: Tensor) -> Tensor:
        loss = self.model(self.method.batch_of(images, labels)) / self.recipe.accumulate
        self.scaler.scale(loss).backward()
        return loss.detach()

    @contextmanager
    def graphed(self, passes: int) -> Iterator[None]:
        """On CUDA, the first step within this records a graph. Its memory is freed afterwards, for validation."""
        if self.recipe.compile and _has_graphs(self.inputs.device) and not self.why_eager:
            if distributed.world_size() > 1:
                self._stay_eager("several processes share each step")
            elif not type(self.method).__module__.startswith("medlt."):
                self._stay_eager("a method of your own may do something in Python at each step")
            elif passes < PASSES_WORTH_A_GRAPH:
                self._stay_eager("an epoch is too short to gain from one")
            self._should_record = not self.why_eager
        try:
            yield
        finally:
            self._graph, self._should_record = None, False

    def _record(self, images: Tensor, labels: Tensor) -> None:
        self._should_record = False
        try:
            self._graph = recorded(self._eager_pass, self.model, images, labels)
        except RuntimeError as error:
            self._stay_eager(str(error).partition("\n")[0])

    def _stay_eager(self, reason: str) -> None:
        self.why_eager = reason
        console.say(f"Steps run eagerly, without a CUDA graph: {reason.rstrip('.')}.")


def _has_graphs(device: torch.device) -> bool:
    return device.type == "cuda"


def set_training_mode(backbone: nn.Module) -> None:
    """Whatever is frozen keeps its batch statistics, and drops nothing out."""
    backbone.train()
    for module in backbone.modules():
        trainable = [parameter.requires_grad for parameter in module.parameters()]
        if trainable and not any(trainable):
            module.eval()


class Diverged(MedltError):
    """The same steps would diverge again, so resuming cannot help."""


def require_finite(values: Tensor, when: str) -> None:
    if not values.isfinite().all():
        raise Diverged(
            f"{when}: the loss or the model's output is no longer finite, so training stopped. {MEND_DIVERGENCE}"
        )
