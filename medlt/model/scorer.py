"""The one way from images to probabilities and embeddings. Several threads may share a scorer."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from medlt.backbones.feed import to_device
from medlt.backbones.storage import load_tensors, of_fold
from medlt.errors import MedltError, listing
from medlt.model.model import TrainedModel
from medlt.model.novelty import Describer
from medlt.run.digests import damaged
from medlt.run.folder import Run
from medlt.run.notices import describe_projections
from medlt.run.schema import FittedModel

SYNTHETIC = "synthetic: trained or tested on generated images, with no medical meaning"
UNVALIDATED = "unvalidated ensemble of folds"


class Scores(NamedTuple):
    """Every array has a row for each image."""

    probabilities: np.ndarray  # calibrated
    calls: np.ndarray  # under the run's decision rule
    member_logits: Sequence[np.ndarray]  # the method's own
    embeddings: np.ndarray = np.empty((0, 0))  # each member's pooled features, side by side
    descriptions: Sequence[np.ndarray] = ()  # from each member, for its novelty

    @property
    def logits(self) -> np.ndarray:
        return np.mean(self.member_logits, axis=0)


class Scorer(nn.Module):
    """What a run stands for: its only model, a named fold's, or the mean of all folds."""

    def __init__(self, run: Run, fold: int | None, device: torch.device) -> None:
        super().__init__()
        self.info, chosen = run.read_info(), _choose_models(run, fold)
        self.recipe, self.task, self.device = run.read_recipe(), self.info.task, device
        weights = load_tensors(run.verified(run.weights_file))
        try:
            self.members = [
                TrainedModel(self.recipe, self.info.card.task, fitted, of_fold(weights, fitted.fold), device)
                for fitted in chosen
            ]
        except RuntimeError as error:
            raise MedltError(f"Cannot load {run.weights_file}: {str(error)[:400]}") from error
        if not all(parameter.isfinite().all() for member in self.members for parameter in member.parameters()):
            raise damaged(run.weights_file, "some of its weights are not numbers")
        self.folds, self.batch_size = nn.ModuleList(self.members), self.members[0].batch_size
        self.eval()

    @property
    def prevalence(self) -> np.ndarray:
        return np.mean([member.fitted.prevalence for member in self.members], axis=0)

    @property
    def cutoffs(self) -> np.ndarray:
        return np.mean([member.fitted.cutoffs for member in self.members], axis=0)

    @property
    def caveats(self) -> list[str]:
        """What every output must say."""
        applies = {SYNTHETIC: self.info.card.synthetic, UNVALIDATED: len(self.members) > 1}
        return [caveat for caveat in applies if applies[caveat]]

    @property
    def projections(self) -> str:
        """The sentence that names the projections that it takes, if any."""
        return describe_projections(self.info.projections, self.recipe.image.spatial_dims == 3)

    def score(self, pixels: Tensor, flips: Sequence[tuple[int, ...]] = ()) -> Scores:
        """Of uint8 images (B, C, *spatial). `flips` names the axes of each mirror image to average with."""
        images = (to_device(pixels, self.device) if pixels.is_cpu else pixels) / 255
        views = [self._score_images(view) for view in [images, *map(images.flip, flips)]]
        probabilities = np.mean([view.probabilities for view in views], axis=0)
        return views[0]._replace(probabilities=probabilities, calls=self._decide(probabilities))

    @torch.no_grad()
    def score_with(self, extract: Callable[..., Tensor]) -> Scores:
        """`extract` runs the network that it is given, which wraps a member's backbone, and returns its output.

        So training can enter the backbone after its cached blocks, and share the images among processes.
        """
        logits, embeddings, descriptions = [], [], []
        for member in self.members:
            describer = Describer(member.method.backbone)
            described = extract(describer)
            features = describer.features(described)
            logits.append(member.method.logits(features).cpu().numpy())
            embeddings.append(features.cpu().numpy())
            descriptions.append(described.cpu().numpy())
        return self.score_logits(logits)._replace(embeddings=np.hstack(embeddings), descriptions=descriptions)

    def score_logits(self, member_logits: Sequence[np.ndarray]) -> Scores:
        pairs = zip(member_logits, (member.fitted for member in self.members), strict=True)
        mean = np.mean([self.task.probabilities(own, by.temperature, by.offsets) for own, by in pairs], axis=0)
        return Scores(mean, self._decide(mean), member_logits)

    def forward(self, images: Tensor) -> Tensor:
        """The probabilities of images in [0, 1], in torch alone, for exports to trace.

        In float64, as `score` gives them: a threshold can lie nearer to 1 than float32 can tell.
        """
        return torch.stack([self.task.activate(member(images).double()) for member in self.members]).mean(0)

    def prediction_rows(self, rows: pd.DataFrame, scores: Scores) -> pd.DataFrame:
        """The rows of `predictions.csv` for `rows` of a split."""
        predicted, own = (self.task.cells(calls) for calls in (scores.calls, self.task.own_calls(scores.logits)))
        return self.task.prediction_rows(rows, predicted, own, scores.probabilities)

    def _score_images(self, images: Tensor) -> Scores:
        return self.score_with(lambda network: network(images))

    def _decide(self, probabilities: np.ndarray) -> np.ndarray:
        return self.task.decide(probabilities, self.cutoffs, self.recipe.decision_rule)


def _choose_models(run: Run, fold: int | None) -> list[FittedModel]:
    info = run.read_info()
    models = info.models
    if not models:
        raise MedltError(f"{run.path} holds no model: it scores another tool's table. Name a run of 'medlt train'.")
    chosen = [fitted for fitted in models if fold in (None, fitted.fold)]
    if fold is not None and ((len(models) == 1 and not chosen) or info.kind != "training"):
        raise MedltError(f"--fold {fold}: {run.path} is not cross-validated. Leave out --fold.")
    if not chosen:
        raise MedltError(f"--fold: expected one of {listing(fitted.fold for fitted in models)}, found {fold}.")
    return chosen
