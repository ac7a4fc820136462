"""The recipe's `data` and `split` blocks."""

from typing import Literal

from pydantic import Field

from medlt.settings import Settings


class DataSettings(Settings):
    conflicts: Literal["keep", "drop", "majority", "refuse"] = "keep"


class SplitSettings(Settings):
    seed: int = Field(0, ge=0)
    val: float = Field(0.1, gt=0, lt=1)
    test: float = Field(0.2, gt=0, lt=1)
    folds: int = Field(1, ge=1, le=100)  # 1 is a single split
    protocol: Literal["clt", "alt", "glt"] | None = None
