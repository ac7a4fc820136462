"""One fold's trained network with its calibration. Loading it needs no network connection."""

import math
import threading

import torch
from torch import Tensor, nn

from medlt.backbones.from_recipe import backbone_for
from medlt.methods.registry import build_method
from medlt.model.stages import make_watchable
from medlt.recipe.card import TaskName
from medlt.recipe.schema import Recipe
from medlt.run.schema import FittedModel

_PIXELS_PER_BATCH_ON_CPU = 8 * 224 * 224
_building = threading.Lock()


class TrainedModel(nn.Module):
    """In float32 and evaluation mode.

    Called on images (B, C, *spatial) in [0, 1], it gives calibrated logits, for `Task.activate`.
    """

    temperature: Tensor
    offsets: Tensor

    def __init__(
        self, recipe: Recipe, task: TaskName, fitted: FittedModel, weights: dict[str, Tensor], device: torch.device
    ) -> None:
        super().__init__()
        recipe = recipe.as_probe() if fitted.kept_probe else recipe
        self.recipe = recipe
        with _building, torch.random.fork_rng(devices=[]):  # building a network draws numbers that are the caller's
            backbone = backbone_for(recipe, load_weights=False)
            self.method = build_method(recipe, backbone, torch.tensor(fitted.class_counts), task)
        self.method.load_state_dict(weights)
        backbone.lay_out()
        make_watchable(backbone)
        self.device = device
        self.to(device).eval()
        self.calibrate(fitted)

    def calibrate(self, fitted: FittedModel) -> None:
        self.fitted = fitted
        self.register_buffer("temperature", torch.tensor(fitted.temperature, device=self.device))
        self.register_buffer("offsets", torch.tensor(fitted.offsets, device=self.device))

    @property
    def batch_size(self) -> int:
        """Images per forward pass: few on a CPU, whose caches hold no more, and never more than training held."""
        pixels = _PIXELS_PER_BATCH_ON_CPU * (1 if self.device.type == "cpu" else 16)
        fitting = pixels // math.prod(self.recipe.image.spatial_shape)
        return max(1, min(fitting, self.recipe.batch_size // self.recipe.accumulate))

    def forward(self, images: Tensor) -> Tensor:
        return self.method.logits(self.method.backbone(images)) / self.temperature + self.offsets
