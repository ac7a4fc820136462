"""What a run records about itself."""

from datetime import datetime
from importlib.metadata import version
from platform import python_version
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from medlt.recipe.card import Card
from medlt.run.findings import Finding, FlowStep
from medlt.tasks.base import Task
from medlt.tasks.registry import task_for

FORMAT_VERSION = 2


def _versions() -> dict[str, str]:
    packages = ("medlt", "torch", "monai", "timm", "numpy", "scipy", "scikit-learn")
    return {"python": python_version()} | {name: version(name) for name in packages}


class FittedModel(BaseModel):
    """What was chosen on validation data for one fold. Probabilities are softmax(logits / temperature + offsets)."""

    fold: int | None = None
    epoch: int
    chosen_by: Literal["validation", "last"]
    kept_probe: bool = False  # the model is the linear probe on frozen features, and not the recipe's method
    class_counts: list[int]  # training images, in the order of the classes
    temperature: float
    offsets: list[float]

    @property
    def prevalence(self) -> list[float]:
        return [images / sum(self.class_counts) for images in self.class_counts]


class RunInfo(BaseModel):
    """`run.json`. An `evaluation` scores another run's model on new data; a `table` scores another tool's output."""

    format_version: int = FORMAT_VERSION
    kind: Literal["training", "evaluation", "table"] = "training"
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
    findings: list[Finding] = []
    flow: list[FlowStep] = []
    projections: tuple[str, ...] = ()  # that the model takes, in the order of its channels
    pictures_screened: bool = True  # images marked BurnedInAnnotation were kept out of mistakes.json
    models: list[FittedModel] = []

    @property
    def task(self) -> Task:
        return task_for(self.card)


class Mistake(BaseModel):
    """A confident error, with its picture and saliency overlay as PNG."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    id: str
    label: str
    predicted: str
    probability: float  # of the predicted class
    image: bytes
    saliency: bytes | None = None
