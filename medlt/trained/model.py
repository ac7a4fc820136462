"""A run's trained network with its calibration. Loading it needs no network connection."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from medlt.errors import MedltError
from medlt.methods.registry import build_method
from medlt.metrics.calibration import calibrated, decide
from medlt.models.factory import backbone_for
from medlt.run.folder import Run
from medlt.run.schema import FittedModel

_PIXELS_PER_BATCH_ON_CPU = 8 * 224 * 224


class Scores(NamedTuple):
    """Per image: the method's logits, calibrated probabilities, and the class that the decision rule picks."""

    logits: np.ndarray
    probabilities: np.ndarray
    predicted: np.ndarray


def weights_prefix(fold: int | None) -> str:
    """A cross-validated run keeps every fold in its one weights file."""
    return "" if fold is None else f"fold{fold}."


class TrainedModel(nn.Module):
    """One fold's model, in float32 and evaluation mode.

    Called on images (B, C, *spatial) in [0, 1], it gives logits whose softmax is the calibrated probabilities.
    """

    offsets: Tensor

    def __init__(self, run: Run, fitted: FittedModel, device: torch.device) -> None:
        super().__init__()
        self.recipe, self.codes, self.fitted = run.read_recipe(), run.read_info().classes, fitted
        backbone = backbone_for(self.recipe, load_weights=False)
        self.method = build_method(self.recipe, backbone, torch.tensor(fitted.class_counts))
        prefix = weights_prefix(fitted.fold)
        try:
            weights = load_file(run.weights_file)
            self.method.load_state_dict({k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)})
        except (OSError, SafetensorError, RuntimeError) as error:
            raise MedltError(f"Cannot load {run.weights_file}: {str(error)[:400]}") from error
        self.register_buffer("offsets", torch.tensor(fitted.offsets))
        self.method.backbone.lay_out()
        self.to(device).eval()

    @property
    def batch_size(self) -> int:
        """Images per forward pass: few on a CPU, whose caches hold no more, and never more than training held."""
        pixels = _PIXELS_PER_BATCH_ON_CPU * (1 if self.offsets.device.type == "cpu" else 16)
        fitting = pixels // math.prod(self.recipe.image.spatial_shape)
        return max(1, min(fitting, self.recipe.batch_size // self.recipe.accumulate))

    def forward(self, images: Tensor) -> Tensor:
        return self.method.logits(self.method.backbone(images)) / self.fitted.temperature + self.offsets

    @torch.no_grad()
    def score(self, features: Tensor) -> Scores:
        """From the backbone's features."""
        logits = self.method.logits(features).cpu().numpy()
        probabilities = calibrated(logits, self.fitted.temperature, self.fitted.offsets)
        return Scores(logits, probabilities, decide(probabilities, self.fitted.prevalence, self.recipe.decision_rule))

    def prediction_rows(self, rows: pd.DataFrame, scores: Scores) -> pd.DataFrame:
        """The rows of `predictions.csv` for `rows` of a split."""
        codes = np.array(self.codes, dtype=object)
        table = rows[["id", "split", "label"]].reset_index(drop=True)
        table = table.assign(predicted=codes[scores.predicted], method_predicted=codes[scores.logits.argmax(1)])
        table = table.join(pd.DataFrame(scores.probabilities, columns=[f"p_{code}" for code in codes]))
        return table.assign(fold=rows["fold"].to_numpy()) if "fold" in rows else table
