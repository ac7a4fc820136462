"""What a stored model says of itself: a list of members and one calibration."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, field_serializer

from medlt.recipe.card import DecisionRule
from medlt.recipe.image_settings import ImageSettings
from medlt.recipe.values import is_folder_name
from medlt.tasks.base import RiskScaling, Temperature

PoolingKind = Literal["attention", "mean", "max"]  # the usual one first


class Scaling(BaseModel):
    """Logits become logits / temperature + offsets."""

    temperature: Temperature = 1.0
    offsets: list[float] = [0.0]

    def followed_by(self, other: "Scaling") -> dict[str, Any]:
        """The fields of the one scaling that does both."""
        temperature = np.multiply(self.temperature, other.temperature)
        offsets = np.divide(self.offsets, other.temperature) + other.offsets
        return {"temperature": temperature.tolist(), "offsets": offsets.tolist()}


class BackboneSpec(BaseModel):
    name: str
    config: str | None = None  # JSON, where the name alone does not give the architecture
    branches: int = 1  # copies of the last stage
    described_stages: int | None = None  # how many of the last stages describe an image for novelty; None is all

    @field_serializer("name")
    def _without_local_path(self, name: str) -> str:
        return f"./{Path(name).name}" if is_folder_name(name) else name


class HeadSpec(BaseModel):
    """A linear layer, on features whose `unit_parts` equal parts are first scaled to unit length.

    With `method`, the stored tensors are that method's own: a user's whose head is not linear, or any of 0.1's.
    """

    unit_parts: int = 0
    method: str | None = None
    options: dict[str, Any] = {}
    follow_ifl_code: bool = False


class PoolingSpec(BaseModel):
    """How the pictures of a case become one answer. The columns are those of the table that it was trained on."""

    kind: PoolingKind = "attention"
    views: tuple[str, ...] = ("",)
    case_column: str | None = None
    view_column: str | None = None

    @property
    def joins_files(self) -> bool:
        """Otherwise a case is one volume."""
        return bool(self.case_column) or len(self.views) > 1


class MemberSpec(Scaling):
    """Its scaling puts its logits on the scale that it shares with the other members."""

    prefix: str  # of its tensors' names in the weights and novelty files
    image: ImageSettings
    backbone: BackboneSpec
    head: HeadSpec = HeadSpec()
    pooling: PoolingSpec | None = None
    flip: Literal["none", "horizontal", "all"] = "none"  # the mirror images that it was trained on
    share: float = 1.0  # of the blended probability
    epoch: int = 0  # that was kept; 0 for a linear probe
    inverse_penalty: float | None = None  # of the probe that it is, or started from
    declared_prior: list[float] = []  # the class prior that its own logits carry


class Calibration(Scaling):
    """From the blended logits to probabilities and answers."""

    class_counts: list[int]  # training images, in the order of the classes
    known_counts: list[int] | None = None  # training images for which each class is known; by default their sum
    local_prevalence: list[float] | None = None  # where the probabilities hold, if not at the training prevalence
    thresholds: list[float] | None = None  # from `Task.choose_thresholds`
    risks: dict[str, RiskScaling] = {}  # by question code, from `Task.fit_risk`
    decision_rule: DecisionRule = "balanced"

    @property
    def prevalence(self) -> list[float]:
        """The one at which its probabilities hold."""
        return self.local_prevalence or self.training_prevalence

    @property
    def training_prevalence(self) -> list[float]:
        return [images / max(among, 1) for images, among in zip(self.class_counts, self._known(), strict=True)]

    @property
    def cutoffs(self) -> list[float]:
        """What `Task.decide` holds each probability against."""
        return self.thresholds or self.prevalence

    def _known(self) -> list[int]:
        return self.known_counts or [sum(self.class_counts)] * len(self.class_counts)


class FittedModel(Calibration):
    """The model of one fold, or of a run without folds, and how training chose it."""

    members: list[MemberSpec] = []
    fold: int | None = None
    epoch: int
    chosen_by: Literal["validation", "last"]
    kept_probe: bool = False  # the model is the linear probe on frozen features, and not the recipe's method

    @classmethod
    def mean_of(cls, models: Sequence[Self]) -> Self:
        """One model with the members of all. Each model's calibration moves into its members' scaling."""
        if len(models) == 1:
            return models[0]

        def mean(values: list[Any]) -> Any:
            return np.mean(values, axis=0).tolist()

        first = models[0]
        changes = {
            "members": [
                member.model_copy(update=member.followed_by(model) | {"share": member.share / len(models)})
                for model in models
                for member in model.members
            ],
            "fold": None,
            "kept_probe": all(model.kept_probe for model in models),
            "temperature": 1.0,
            "offsets": [0.0] * len(first.class_counts),
            "class_counts": np.sum([model.class_counts for model in models], axis=0).tolist(),
            "known_counts": np.sum([model._known() for model in models], axis=0).tolist(),
            "local_prevalence": mean([model.prevalence for model in models]),
            "thresholds": first.thresholds and mean([model.cutoffs for model in models]),
            "risks": {code: tuple(mean([model.risks.get(code, (1, 0)) for model in models])) for code in first.risks},
        }
        return first.model_copy(update=changes)
