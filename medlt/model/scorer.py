"""The one way from images to probabilities and embeddings. Several threads may share a scorer."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from medlt.backbones.feed import Feed, to_device
from medlt.devices import exact_float32
from medlt.errors import MedltError, listing
from medlt.model.blend import blended, scaled
from medlt.model.member import Member
from medlt.model.novelty import Describer
from medlt.model.storage import load_tensors, with_prefix
from medlt.run.contents import Contents
from medlt.run.decision_rules import info_by_rule
from medlt.run.digests import damaged
from medlt.run.models import Calibration
from medlt.run.notices import describe_projections
from medlt.run.schema import RunInfo

SYNTHETIC = "synthetic: trained or tested on generated images, with no medical meaning"
UNVALIDATED = "unvalidated ensemble of folds"
_PIXELS_PER_BATCH_ON_CPU = 8 * 224 * 224
_MOST_IMAGES_PER_BATCH = 64
Flips = Sequence[tuple[int, ...]]  # the axes of each mirror image to add
Views = Sequence[Sequence[str]]  # for each case, the view of each of its files


class Scores(NamedTuple):
    """Every array has a row for each image, or for each case."""

    probabilities: np.ndarray  # calibrated
    calls: np.ndarray  # under the model's decision rule
    logits: np.ndarray  # blended, but not calibrated
    own_logits: np.ndarray  # the mean of the members' own
    embeddings: np.ndarray = np.empty((0, 0))  # each member's pooled features, side by side
    descriptions: Sequence[np.ndarray] = ()  # from each member, for its novelty
    weights: Sequence[np.ndarray] = ()  # for each case, how much each of its pictures counted


class Scorer(nn.Module):
    """A run's only model, a named fold's, or the mean of all folds.

    Members may read an image differently. `inputs` lists the distinct ways, and images come once for each.
    """

    def __init__(self, run: Contents, fold: int | None, device: torch.device, rule: str | None = None) -> None:
        super().__init__()
        _require_model(run, stored := run.read_info(), fold)
        self.info = info_by_rule(run, stored, rule)
        self.model, self.task, self.device = self.info.model(fold), self.info.task, device
        self.folds = len({spec.prefix.partition("member")[0] for spec in self.model.members})
        tensors = load_tensors(run.verified(run.weights_file))
        try:
            self.members = [Member(spec, with_prefix(tensors, spec.prefix), device) for spec in self.model.members]
        except (RuntimeError, KeyError) as error:
            raise MedltError(f"Cannot load {run.weights_file}: {str(error)[:400]}") from error
        self.networks = nn.ModuleList(self.members)
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise damaged(run.weights_file, "some of its weights are not numbers")
        self.pooling = self.info.pooling
        self.inputs = list(dict.fromkeys(spec.image for spec in self.model.members))
        self._input_of = [self.inputs.index(spec.image) for spec in self.model.members]
        # Few on a CPU, whose caches hold no more.
        pixels = _PIXELS_PER_BATCH_ON_CPU * (1 if device.type == "cpu" else 16)
        fitting = pixels // max(math.prod(image.input_shape[1:]) for image in self.inputs)
        self.batch_size = min(max(fitting, 1), _MOST_IMAGES_PER_BATCH)
        self.eval()

    @property
    def caveats(self) -> list[str]:
        """What every output must say."""
        applies = {SYNTHETIC: self.info.card.synthetic, UNVALIDATED: self.folds > 1}
        return [caveat for caveat in applies if applies[caveat]]

    @property
    def projections(self) -> str:
        """The sentence that names the projections that it takes, if any."""
        text = describe_projections(self.info.projections, self.inputs[0].spatial_dims == 3)
        return f"{text} They are stacked as channels." if text and self.inputs[0].stacked else text

    def for_members(self, images: Sequence[Tensor]) -> list[Tensor]:
        """From one entry for each of `inputs` to one for each member."""
        return [images[index] for index in self._input_of]

    def score(self, pixels: Sequence[Tensor], flips: Flips = ()) -> Scores:
        """Of uint8 images (B, C, *spatial), for each of `inputs`. Each image or volume gets its own answer."""
        return self.score_batches([pixels], flips, [("",)] * len(pixels[0]))

    def score_rows(self, feeds: Sequence[Feed], rows: Tensor) -> Scores:
        """Of a dataset's images or cases, from a feed for each of `inputs`."""
        batches = ([feed(own) for feed in feeds] for own in feeds[0].pictures(rows).split(self.batch_size))
        return self.score_batches(batches, (), feeds[0].views(rows))

    @torch.no_grad()
    def score_batches(self, batches: Iterable[Sequence[Tensor]], flips: Flips, views: Views) -> Scores:
        """Of the cases whose images come in these batches. Only the images' descriptions are kept meanwhile."""
        mirrors = [(), *flips]
        described: dict[tuple[int, ...], list[list[Tensor]]] = {axes: [[] for _ in self.members] for axes in mirrors}
        with exact_float32():
            for pixels in batches:
                for number, (member, own) in enumerate(zip(self.members, self.for_members(pixels), strict=True)):
                    for part in _as_pictures(own, member).split(self.batch_size):
                        images = (to_device(part, self.device) if part.is_cpu else part) / 255
                        for axes in mirrors:
                            described[axes][number].append(Describer(member.backbone)(images.flip(axes)))
        plain, *others = (self._from_descriptions([*map(torch.cat, described[axes])], views) for axes in mirrors)
        probabilities = np.mean([own.probabilities for own in (plain, *others)], axis=0)
        return plain._replace(probabilities=probabilities, calls=self._decide(probabilities, self.model))

    @torch.no_grad()
    def score_with(self, extract: Callable[[int, nn.Module], Tensor], views: Views = ()) -> Scores:
        """`extract` takes a member's number and a network that wraps its backbone, and returns the network's output.

        So training can enter the backbone after its cached blocks, and share the images among processes.
        """
        with exact_float32():
            described = [extract(number, Describer(member.backbone)) for number, member in enumerate(self.members)]
        return self._from_descriptions(described, views)

    @exact_float32()
    def _from_descriptions(self, of_members: Sequence[Tensor], views: Views) -> Scores:
        """A case is described by its pictures' descriptions, each with the weight that it has in the answer."""
        logits, embeddings, descriptions, weights = [], [], [], []
        for member, described in zip(self.members, of_members, strict=True):
            features = described[:, -member.width :].contiguous()
            if member.pooling:
                features, own_weights = member.pooling.of_cases(features, views)
                stages = described[:, : -member.width].split([*map(len, own_weights)])
                described = torch.cat([torch.stack([*map(torch.matmul, own_weights, stages)]), features], dim=1)
                weights.append([member.spec.share * own.cpu().double().numpy() for own in own_weights])
            logits.append(member.head(features).cpu())
            embeddings.append(features.cpu().numpy())
            descriptions.append(described.cpu().numpy())
        blend, own = blended(self.task, self.model.members, logits).numpy(), torch.stack(logits).mean(0).numpy()
        return self.calibrated(blend, own, self.model)._replace(
            embeddings=np.hstack(embeddings),
            descriptions=descriptions,
            weights=[np.sum(each, axis=0) for each in zip(*weights, strict=True)],
        )

    def calibrated(self, logits: np.ndarray, own_logits: np.ndarray, by: Calibration) -> Scores:
        probabilities = self.task.probabilities(logits, by.temperature, by.offsets)
        return Scores(probabilities, self._decide(probabilities, by), logits, own_logits)

    def forward(self, images: Sequence[Tensor], view_numbers: Tensor | None = None) -> Tensor:
        """The probabilities of images in [0, 1], one batch for each of `inputs`, for exports to trace.

        A pooling takes `view_numbers` (cases, files), and the batch then holds those files. The result is in float64,
        as `score` gives it: a threshold can lie nearer to 1 than float32 can tell.
        """
        logits = []
        for member, own in zip(self.members, self.for_members(images), strict=True):
            features = member.backbone(_as_pictures(own, member))
            if member.pooling:
                assert view_numbers is not None
                places = member.pooling.places(view_numbers)
                features = member.pooling(features.unflatten(0, places.shape[:2]), places)[0]
            logits.append(member.head(features))
        return self.task.activate(scaled(blended(self.task, self.model.members, logits), self.model))

    def prediction_rows(self, rows: pd.DataFrame, scores: Scores) -> pd.DataFrame:
        """The rows of `predictions.csv` for `rows` of a split."""
        predicted, own = (self.task.cells(calls) for calls in (scores.calls, self.task.own_calls(scores.own_logits)))
        return self.task.prediction_rows(rows, predicted, own, scores.probabilities)

    def _decide(self, probabilities: np.ndarray, by: Calibration) -> np.ndarray:
        return self.task.decide(probabilities, by.cutoffs, by.decision_rule)


def _as_pictures(images: Tensor, member: Member) -> Tensor:
    """Volumes (B, C, D, H, W) become slices (B × D, C, H, W) for a member that takes those."""
    return images.transpose(1, 2).flatten(0, 1) if member.spec.image.slices and images.ndim == 5 else images


def _require_model(run: Contents, info: RunInfo, fold: int | None) -> None:
    if not info.models:
        raise MedltError(f"{run.path} holds no model: it scores another tool's table. Name a run of 'medlt train'.")
    folds = [model.fold for model in info.models if model.fold and info.kind == "training"]
    if fold is not None and not folds:
        why = "was refitted as one model" if info.refitted else "is not cross-validated"
        raise MedltError(f"--fold {fold}: {run.path} {why}. Leave out --fold.")
    if fold not in (None, *folds):
        raise MedltError(f"--fold: expected one of {listing(folds)}, found {fold}.")
