"""The recipe's `image` block: everything that decides the pixels a model sees."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, field_validator

from medlt.settings import Settings

MAX_CHANNELS = 16
MAX_CASE_SIZE = 2_000  # images, or slices of all of a case's volumes

Window = Literal["auto", "percentile", "minmax"] | tuple[float, float]
_Side = Annotated[int, Field(ge=8, le=512)]


class ImageSettings(Settings):
    size: int = Field(224, ge=16, le=2048)
    crop: Literal["none", "fundus"] = "none"
    window: Window = "auto"  # how more than 8 bits become 8; a pair is the values shown as black and as white
    slices: int = Field(0, ge=0, le=512)  # a volume becomes a case of this many pictures of `size`; 0 keeps it whole
    volume_size: tuple[_Side, _Side, _Side] = (64, 64, 64)  # depth, height, width of a volume that is kept whole
    keep_proportions: bool = True  # pad a volume whose spacing is known, rather than stretch it

    # None takes these from the data. A run stores what was found, and prediction holds new images to it.
    channels: int | None = Field(None, ge=1, le=MAX_CHANNELS)
    stacked: bool | None = None  # the channels are separate measurements, not colours
    spatial_dims: Literal[2, 3] | None = None

    @field_validator("volume_size", mode="before")
    @classmethod
    def _one_side_is_a_cube(cls, size: Any) -> Any:
        return (size,) * 3 if isinstance(size, int) else size

    @field_validator("window", mode="wrap")
    @classmethod
    def _check_window(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Window:
        try:
            window = validate(value)
        except ValidationError:
            raise ValueError("expected auto, percentile, minmax or [low, high]") from None
        if isinstance(window, tuple) and window[0] >= window[1]:
            raise ValueError("expected [low, high] with low below high, not a centre and a width")
        return window

    @property
    def spatial_shape(self) -> tuple[int, ...]:
        """The size of what the model sees, once `spatial_dims` is resolved."""
        if self.spatial_dims != 3:
            return self.size, self.size
        return (self.slices, self.size, self.size) if self.slices else self.volume_size

    @property
    def input_shape(self) -> tuple[int, ...]:
        """(C, *spatial) of what the backbone takes, which may be one slice."""
        return (self.channels or 3, *self.spatial_shape[-2 if self.slices else 0 :])
