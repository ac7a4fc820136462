"""The one training loop. It knows methods only through `Method` and `Objective`."""

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from medlt import distributed
from medlt.backbones.blocks import WithPatchDropout
from medlt.backbones.feed import Feed
from medlt.devices import seed_generators
from medlt.methods.base import Epoch, Method, Objective
from medlt.recipe.schema import Recipe
from medlt.training.case_inputs import CaseInputs, pictures_in_a_step
from medlt.training.checkpoint import Checkpoint, Tensors, optimizer_tensors, restore_optimizer
from medlt.training.inputs import Inputs, inputs_for
from medlt.training.precision import checked_precision
from medlt.training.steps import Stepper, require_finite
from medlt.training.validation import Fold, Validation, validate


def seed_everything(*numbers: int) -> None:
    seed_generators(int(np.random.SeedSequence([len(numbers), *numbers]).generate_state(1, np.uint64)[0]))


class Loop:
    """Trains one fold. `objective` is `method`, or a wrapper around it."""

    def __init__(self, objective: Objective, method: Method, recipe: Recipe, feed: Feed, fold: Fold) -> None:
        self.objective, self.method, self.recipe, self.feed, self.fold = objective, method, recipe, feed, fold
        steps = recipe.epochs * fold.pool.epoch_size / recipe.batch_size
        self.draws_per_epoch = max(1, math.ceil(recipe.min_steps / steps))
        self.stage_epochs = method.stage_epochs(recipe.epochs)
        self.stop_after = sum(self.stage_epochs)  # an earlier epoch leaves the schedule as it is
        self.history: list[dict[str, Any]] = []
        self.picture_weights = torch.empty(0)  # in their cases, where the rows are cases
        self.best_epoch = 0
        self.best_model: Tensors = {}
        self._best_in_float32: Validation | None = None  # spares `finish` a pass over the validation images
        objective.to(feed.device)
        method.backbone.lay_out()

    def epochs(self, resume: Checkpoint | None = None) -> Iterator[dict[str, Any]]:
        """Choose the precision and fill the caches now. Each step of the result trains an epoch, and gives its row."""
        if resume:
            self.history, self.best_epoch, self.best_model = resume.history, resume.best_epoch, resume.best_model
            self.objective.load_state_dict(resume.model)  # the frozen blocks, which cached views come from
        self.inputs: Inputs = inputs_for(self.method, self.recipe, self.feed)
        if self.feed.cases:
            self.inputs = CaseInputs(self.inputs, self.method, self.feed.cases, self.picture_weights)
        passes = [
            len(self.feed.pictures(own)) for own in (self.fold.validation_positions, self.fold.training_positions)
        ]
        precision = checked_precision(
            self.method, self.recipe, self.feed.device, passes, pictures_in_a_step(self.feed.mean_size)
        )
        self.method.backbone.set_precision(precision)
        self.inputs.prepare(self.fold.pool, self.fold.training_positions, self.fold.validation_positions)
        return self._stages(resume)

    def _stages(self, resume: Checkpoint | None) -> Iterator[dict[str, Any]]:
        done, first, positions = len(self.history), 0, self.fold.training_positions
        for stage, count in enumerate(self.stage_epochs):
            if first >= self.stop_after:
                return
            self._seed(first, 0)
            self.method.begin_stage(stage)
            self.stepper = Stepper(self.objective, self.method, self.recipe, self.inputs, positions, stage)
            if resume and first < done <= first + count:
                self.objective.load_state_dict(resume.model)
                restore_optimizer(self.stepper.optimizers, resume.optimizer)
                if resume.loss_scale:
                    self.stepper.scaler.load_state_dict(resume.loss_scale)
                self.objective.begin_epoch(self._epoch(stage, done - first - 1))
            for index in range(max(done - first, 0), min(count, self.stop_after - first)):
                yield self._run_epoch(self._epoch(stage, index))
            first += count

    def checkpoint(self) -> Checkpoint:
        model, optimizer = self.objective.state_dict(), optimizer_tensors(self.stepper.optimizers)
        scale = self.stepper.scaler.state_dict()
        return Checkpoint(self.fold.number, self.history, self.best_epoch, model, self.best_model, optimizer, scale)

    def finish(self) -> Validation:
        """Go back to the chosen epoch, and calibrate it in float32, as every later prediction is made."""
        self.method.load_state_dict(self.best_model)
        self.method.backbone.set_precision(None)
        return self._best_in_float32 or self._validate("Calibrating")

    def _epoch(self, stage: int, index: int) -> Epoch:
        def training_features() -> Tensor:
            # With all patches, this one pass would cost more than an epoch.
            recipe = self.recipe
            through = WithPatchDropout(self.method.backbone, recipe.trainable_blocks) if recipe.patch_dropout else None
            return self.features(self.fold.training_positions, "Scoring the training images", through)

        return Epoch(stage, index, self.stage_epochs[stage], self.fold.pool, training_features)

    def _run_epoch(self, epoch: Epoch) -> dict[str, Any]:
        started, number = time.perf_counter(), len(self.history) + 1
        description = f"Epoch {number}/{sum(self.stage_epochs)}"
        self._seed(number, 1)  # every process draws the same order
        self.objective.begin_epoch(epoch)
        order = torch.cat([self.objective.draw(epoch.pool) for _ in range(self.draws_per_epoch)])
        waiting = time.perf_counter()
        self.inputs.expect(self.fold.training_positions[order].flatten())
        started += time.perf_counter() - waiting  # later runs will find it cached
        self._seed(number, 2 + distributed.rank())  # and its own augmentations
        loss = self.stepper.run_epoch(epoch, order, description)
        distributed.copy_from_main(self.method.backbone.buffers())  # batch statistics are each process's own
        last = number == sum(self.stage_epochs)
        is_due = len(self.fold.validation_positions) and (last or number % self.recipe.validate_every == 0)
        validation = self._validate(description) if is_due else None
        if validation and (self._is_best(epoch, validation) or (last and not self.best_epoch)):
            self.best_epoch = number
            self.best_model = {name: tensor.clone() for name, tensor in self.method.state_dict().items()}
            self._best_in_float32 = None if self.method.backbone.autocast_dtype else validation

        seconds = time.perf_counter() - started
        row = {
            "epoch": number,
            "stage": epoch.stage + 1,
            "loss": loss,
            "val_log_loss": validation.log_loss if validation else None,
            "val_balanced_accuracy": validation.balanced_accuracy if validation else None,
            "seconds": seconds,
            "images_per_second": order.numel() / seconds,
        }
        self.history.append(row | {"fold": self.fold.number} if self.fold.number else row)
        return self.history[-1]

    def _is_best(self, epoch: Epoch, validation: Validation) -> bool:
        best = self.history[self.best_epoch - 1]["val_log_loss"] if self.best_epoch else math.inf
        return (validation.log_loss < best or not self.fold.validation_can_choose) and self.objective.is_complete(epoch)

    @torch.no_grad()
    def _validate(self, description: str) -> Validation:
        logits = self.method.logits(self.features(self.fold.validation_positions, "Validating")).cpu()
        require_finite(logits, description)
        return validate(logits.numpy(), self.fold, self.method.declared_prior().cpu().double().numpy())

    def features(self, positions: Tensor, description: str, through: nn.Module | None = None) -> Tensor:
        self.method.eval()
        return self.inputs.features(positions, description, through)

    def _seed(self, epoch: int, purpose: int) -> None:
        seed_everything(self.recipe.seed, self.fold.number or 0, epoch, purpose)
