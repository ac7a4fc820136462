"""The recipe's `split` block."""

from typing import Literal, Self

from pydantic import Field, model_validator

from medlt.recipe.data_settings import Names
from medlt.settings import Settings


class SplitSettings(Settings):
    seed: int = Field(0, ge=0)
    val: float = Field(0.1, gt=0, lt=1)
    test: float = Field(0.2, gt=0, lt=1)
    folds: int = Field(1, ge=1, le=100)  # 1 is a single split
    keep_test: bool = False  # set the single split's test part aside, and fold the rest
    keep_leaks: bool = False  # use a given split exactly, though a group lies on two sides of it
    hold_out: str | None = None  # COLUMN=VALUE: the images to test on
    from_run: str | None = None  # a run whose split is kept
    protocol: Literal["clt", "alt", "glt"] | None = None
    attributes: Names = ()  # a protocol's metadata columns; without them, attributes are k-means clusters
    cluster_backbone: str | None = None  # a pretrained one for those clusters, in place of the recipe's own
    protocol_test: float = Field(0.5, gt=0, lt=1)  # the most that a class or attribute gives to a protocol's test set

    @model_validator(mode="after")
    def _agree_with_each_other(self) -> Self:
        test = self.test if self.folds == 1 else max(1 / self.folds, self.test if self.keep_test else 0)
        if self.val + test >= 1:
            raise ValueError(f"expected val and test to leave images for training, found {self.val:g} and {test:g}")
        if self.hold_out and (self.protocol or (self.folds > 1 and not self.keep_test)):
            raise ValueError("--hold-out chooses the test images itself: leave out --folds and --protocol")
        if self.keep_test and (self.protocol or self.folds == 1):
            raise ValueError("keep_test folds the images outside the test split: add --folds, and no --protocol")
        if self.attributes and self.protocol is None:
            raise ValueError("attributes only shape a long-tail protocol's split: add --protocol, or leave them out")
        return self
