"""How the linear probe's AUROC on validation data grew with its training data. Training stores it for the report."""

from pydantic import BaseModel

Interval = tuple[float, float, float]  # the value, and its 95% limits


class ClassCurve(BaseModel):
    """`groups` and `auroc` have an entry for each share of the training groups, from the smallest."""

    groups: list[float]  # with the class, in the mean draw
    auroc: list[Interval]
    gain: Interval  # in AUROC, from half of the groups to all
    validation_groups: int  # with the class


class LearningCurve(BaseModel):
    training_images: int  # that the probe saw, which may be fewer than the run trained on
    classes: dict[str, ClassCurve]  # by code, where validation has cases both with and without the class
