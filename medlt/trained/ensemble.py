"""The model that a run stands for: its only one, a named fold's, or the mean of all folds."""

import numpy as np
import torch
from torch import Tensor, nn

from medlt.errors import MedltError, listing
from medlt.run.findings import Finding
from medlt.run.folder import Run
from medlt.run.schema import FittedModel, RunInfo
from medlt.trained.model import TrainedModel

SYNTHETIC = "synthetic: trained or tested on generated images, with no medical meaning"
UNVALIDATED = "unvalidated ensemble of folds"


def choose_models(run: Run, info: RunInfo, fold: int | None) -> list[FittedModel]:
    if not info.models:
        raise MedltError(f"{run.path} holds no model: it scores another tool's table. Name a run of 'medlt train'.")
    chosen = [fitted for fitted in info.models if fold in (None, fitted.fold)]
    if not chosen and len(info.models) == 1:
        raise MedltError(f"--fold {fold}: {run.path} is not cross-validated. Leave out --fold.")
    if not chosen:
        raise MedltError(f"--fold: expected one of {listing(fitted.fold for fitted in info.models)}, found {fold}.")
    return chosen


def projections_in(findings: list[Finding]) -> str:
    """The sentence that names a dataset's projections in their order, if it has any."""
    return next((finding.message for finding in findings if finding.kind == "projections"), "")


class Ensemble(nn.Module):
    """Called on images (B, C, *spatial) in [0, 1], it gives the members' mean calibrated probabilities."""

    def __init__(self, run: Run, fold: int | None, device: torch.device) -> None:
        super().__init__()
        self.info = run.read_info()
        with torch.random.fork_rng(devices=[]):  # building a network draws numbers that are the caller's
            self.members = [TrainedModel(run, fitted, device) for fitted in choose_models(run, self.info, fold)]
        self.registered, self.recipe = nn.ModuleList(self.members), self.members[0].recipe
        self.prevalence = np.mean([member.fitted.prevalence for member in self.members], axis=0)
        self.eval().requires_grad_(False)

    @property
    def caveats(self) -> list[str]:
        """What every output must say."""
        return [SYNTHETIC] * self.info.card.synthetic + [UNVALIDATED] * (len(self.members) > 1)

    def forward(self, images: Tensor) -> Tensor:
        return torch.stack([member(images).softmax(1) for member in self.members]).mean(0)
