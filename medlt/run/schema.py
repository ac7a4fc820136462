"""What a run records about itself."""

from collections.abc import Mapping
from datetime import datetime
from importlib.metadata import version
from platform import python_version
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from medlt.recipe.card import Card, Question
from medlt.run.notices import FlowStep, Notice
from medlt.run.provenance import Provenance
from medlt.tasks.base import RiskScaling, Task, Temperature
from medlt.tasks.registry import task_for

FORMAT_VERSION = 2


def _versions() -> dict[str, str]:
    packages = ("medlt", "torch", "monai", "timm", "numpy", "scipy", "scikit-learn")
    return {"python": python_version()} | {name: version(name) for name in packages}


class FittedModel(BaseModel):
    """What was chosen on validation data for one fold. Calibrated logits are logits / temperature + offsets."""

    fold: int | None = None
    epoch: int
    chosen_by: Literal["validation", "last"]
    kept_probe: bool = False  # the model is the linear probe on frozen features, and not the recipe's method
    class_counts: list[int]  # training images, in the order of the classes
    known_counts: list[int] | None = None  # training images for which each class is known; by default their sum
    temperature: Temperature
    offsets: list[float]
    thresholds: list[float] | None = None  # from `Task.choose_thresholds`
    risks: dict[str, RiskScaling] = {}  # by question code, from `Task.fit_risk`
    local_prevalence: list[float] | None = None  # of the cases that `calibrate` refitted it on

    @property
    def prevalence(self) -> list[float]:
        """The one at which its probabilities hold."""
        return self.local_prevalence or self.training_prevalence

    @property
    def training_prevalence(self) -> list[float]:
        known = self.known_counts or [sum(self.class_counts)] * len(self.class_counts)
        return [images / max(among, 1) for images, among in zip(self.class_counts, known, strict=True)]

    @property
    def cutoffs(self) -> list[float]:
        """What `Task.decide` holds each probability against."""
        return self.thresholds or self.prevalence


class SourceRun(BaseModel):
    """The run whose model was evaluated or calibrated."""

    title: str
    group_noun: str
    has_groups: bool
    validation_images: int  # that set each fold's novelty threshold
    folds: int = 1  # whose models are averaged
    calibrated: bool = False


class RunInfo(BaseModel):
    """`run.json`.

    An `evaluation` scores another run's model on new data, a `calibration` refits that model's probabilities and
    thresholds there, and a `table` scores another tool's output.
    """

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    format_version: int = FORMAT_VERSION
    kind: Literal["training", "evaluation", "calibration", "table"] = "training"
    source: SourceRun | None = None
    state: Literal["running", "interrupted", "failed", "diverged", "finished"] = "running"
    created: datetime = Field(default_factory=lambda: datetime.now().astimezone())
    classes: list[str]
    card: Card
    has_groups: bool
    dataset: str = ""  # as typed, with paths made absolute, for resuming
    data_folder: str | None = None
    data_fingerprint: str = ""
    method_paper: str = ""
    versions: dict[str, str] = Field(default_factory=_versions)
    device: str = ""
    timings: dict[str, float] = {}  # seconds
    notices: list[Notice] = Field(default=[], alias="findings")  # the key that the manual gives
    provenance: Provenance = Provenance()
    flow: list[FlowStep] = []
    projections: tuple[str, ...] = ()  # that the model takes, in the order of its channels
    pictures_screened: bool = True  # images marked BurnedInAnnotation were kept out of mistakes.json
    models: list[FittedModel] = []
    table_thresholds: dict[int, list[float]] = {}  # of a `table`, from its validation rows: by fold, 0 without folds

    @property
    def task(self) -> Task:
        return task_for(self.card)

    @property
    def questions(self) -> list[Question]:
        """The card's, and those of the task that the card does not already ask."""
        own = self.card.questions
        asked = [(question.code, set(question.positive)) for question in own]
        more = [q for q in self.task.questions if all(q.code != code and set(q.positive) != of for code, of in asked)]
        return [*own, *more]

    def cutoffs(self, folds: np.ndarray) -> np.ndarray | None:
        """For `Task.decide`, a row for each entry of `folds`. A table has them only where it set thresholds."""
        return _rows_for(folds, {fitted.fold: fitted.cutoffs for fitted in self.models} or self.table_thresholds)

    def prevalences(self, folds: np.ndarray) -> np.ndarray | None:
        return _rows_for(folds, {fitted.fold: fitted.prevalence for fitted in self.models})


def _rows_for(folds: np.ndarray, by_fold: Mapping[Any, list[float]]) -> np.ndarray | None:
    """A row of no fold was scored by the only model, or by the mean of all."""
    if not by_fold:
        return None
    (present, position), mean = np.unique(folds, return_inverse=True), np.mean(list(by_fold.values()), axis=0)
    return np.array([by_fold.get(fold, mean) for fold in present]).reshape(-1, len(mean))[position]


class Mistake(BaseModel):
    """A confident error, with its picture and saliency overlay as PNG.

    Among findings it is one of them: missed if `predicted` is empty, and falsely called if `label` is.
    """

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    id: str
    label: str
    predicted: str
    probability: float  # of the predicted class, or of the missed finding
    image: bytes
    saliency: bytes | None = None
