"""The recipe's `image` block: everything that decides the pixels a model sees."""

from typing import Literal

from pydantic import Field

from medlt.settings import Settings


class ImageSettings(Settings):
    size: int = Field(224, ge=16, le=2048)
    crop: Literal["none", "fundus"] = "none"
