"""What a run records about itself."""

from collections.abc import Mapping
from datetime import datetime
from importlib.metadata import version
from platform import python_version
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from medlt.recipe.card import Card, Question
from medlt.run.learning_curve import LearningCurve
from medlt.run.models import FittedModel, PoolingSpec
from medlt.run.notices import FlowStep, Notice
from medlt.run.provenance import Provenance
from medlt.tasks.base import Task
from medlt.tasks.registry import task_for

FORMAT_VERSION = 4


def _versions() -> dict[str, str]:
    packages = ("medlt", "torch", "monai", "timm", "numpy", "scipy", "scikit-learn")
    return {"python": python_version()} | {name: version(name) for name in packages}


class SourceRun(BaseModel):
    """The run whose model was evaluated or calibrated."""

    title: str
    group_noun: str
    has_groups: bool
    validation_images: int  # that set each fold's novelty threshold
    folds: int = 1  # whose models are averaged, or else gave a refitted model its calibration and class counts
    refitted: bool = False
    calibrated: bool = False
    cross_fitted: bool = False  # its test rows are its validation rows, each scored by a fit without it
    created: datetime | None = None  # identifies that run, wherever it has moved. Unknown before format 4
    fold: int | None = None  # the one that was chosen
    model: FittedModel | None = None  # of a `calibration`: the calibration that it replaced


class DataSource(BaseModel):
    title: str
    licence: str = ""
    citation: str = ""


class RunInfo(BaseModel):
    """`run.json`.

    An `evaluation` scores another run's model on new data, a `calibration` refits that model's probabilities and
    thresholds there, and a `table` scores another tool's output.
    """

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    format_version: int = FORMAT_VERSION
    kind: Literal["training", "evaluation", "calibration", "table"] = "training"
    source: SourceRun | None = None
    other_data: DataSource | None = None  # that the source's model was applied to; the card credits its training data
    state: Literal["running", "interrupted", "failed", "diverged", "finished"] = "running"
    created: datetime = Field(default_factory=lambda: datetime.now().astimezone())
    classes: list[str]
    card: Card
    has_groups: bool
    dataset: str = ""  # as typed, with paths made absolute, for resuming
    data_folder: str | None = None
    data_fingerprint: str = ""
    input_digests: dict[str, str] = {}  # by setting, of the user's code and files that the recipe names
    corrections_source: str | None = None  # the file that corrections.csv was copied from
    unrecorded_start: str | None = None  # a starting run whose images seen.csv lacks, in a migrated run
    method_paper: str = ""
    versions: dict[str, str] = Field(default_factory=_versions)
    device: str = ""
    timings: dict[str, float] = {}  # seconds
    notices: list[Notice] = Field(default=[], alias="findings")  # the key that the manual gives
    provenance: Provenance = Provenance()
    flow: list[FlowStep] = []
    projections: tuple[str, ...] = ()  # that the model takes, in the order of its channels
    models: list[FittedModel] = []  # one for each fold
    refitted: FittedModel | None = None  # trained again on every image; it predicts, and `models` gave the figures
    learning_curve: LearningCurve | None = None
    cross_fits: list[FittedModel] = []  # of a `calibration`: each fold's fit, on the cases that it does not test
    table_thresholds: dict[int, list[float]] = {}  # of a `table`, from its validation rows: by fold, 0 without folds

    @property
    def data_source(self) -> DataSource:
        """Of this run's own cases."""
        card = self.card
        return self.other_data or DataSource(
            title=card.title or card.name, licence=card.licence, citation=card.citation
        )

    @property
    def task(self) -> Task:
        return task_for(self.card)

    @property
    def pooling(self) -> PoolingSpec | None:
        """The first member's. The others differ only in its kind."""
        return next((member.pooling for model in self.models for member in model.members), None)

    @property
    def questions(self) -> list[Question]:
        """The card's, and those of the task that the card does not already ask."""
        own = self.card.questions
        asked = [(question.code, set(question.positive)) for question in own]
        more = [q for q in self.task.questions if all(q.code != code and set(q.positive) != of for code, of in asked)]
        return [*own, *more]

    def model(self, fold: int | None) -> FittedModel:
        """One fold's model. With None, the only model or the mean of all."""
        return FittedModel.mean_of([model for model in self.models if fold in (None, model.fold)])

    def deployed(self) -> "RunInfo":
        return self.model_copy(update={"models": [self.refitted]}) if self.refitted else self

    def cutoffs(self, folds: np.ndarray) -> np.ndarray | None:
        """For `Task.decide`, a row for each entry of `folds`. A table has them only where it set thresholds."""
        return _rows_for(
            folds, {fitted.fold: fitted.cutoffs for fitted in self.cross_fits or self.models} or self.table_thresholds
        )

    def prevalences(self, folds: np.ndarray) -> np.ndarray | None:
        return _rows_for(folds, {fitted.fold: fitted.prevalence for fitted in self.cross_fits or self.models})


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
