"""The validated settings of a run."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from medlt.recipe.card import DecisionRule
from medlt.recipe.data_settings import DataSettings
from medlt.recipe.image_settings import ImageSettings
from medlt.recipe.split_settings import SplitSettings
from medlt.recipe.values import merge_values
from medlt.settings import Settings

PROBE = "probe"  # the method that fits a linear probe and trains nothing
MOST_MEMBERS = 8
MUON_RATE = 2  # times the rate of what AdamW trains beside it
_SIZE_STEP = 32  # a convolutional network halves an image five times
_GROWING_SHARE = 0.8  # of the epochs
_SEED_STRIDE = 1_000_003  # so that no member has the seed of a neighbouring run


class AugmentSettings(Settings):
    crop_scale: float = Field(0.5, gt=0, le=1)  # the least share of the image that a random crop keeps
    flip: Literal["none", "horizontal", "all"] = "horizontal"
    rotate: float = Field(0, ge=0, le=180)
    colour: float = Field(0.1, ge=0, le=1)  # brightness, contrast and saturation
    hue: float = Field(0, ge=0, le=0.5)
    randaugment: bool = False
    second_view_grey: float = Field(0, ge=0, le=1)
    second_view_blur: float = Field(0, ge=0, le=1)


class IflSettings(Settings):
    weights: tuple[NonNegativeFloat, NonNegativeFloat] = (0.1, 0.5)  # of the centre loss, after each of two rebuilds
    relative: bool = True  # divide the centre loss by the variance of the batch's features
    balance_classes: bool = False
    column: str | None = None  # metadata, such as the clinic, whose values the second environment evens out
    discover: bool = True  # with no column, look for a trace in the images to take its place


class Recipe(Settings):
    """The defaults here turn each feature off. The defaults that users meet are those of a shipped recipe."""

    format_version: Literal[2] = 2
    name: str = "custom"
    method: str = "bpaco"
    method_options: dict[str, Any] = {}
    ifl: bool = False
    ifl_options: IflSettings = IflSettings()
    follow_ifl_code: bool = False  # in the details where the IFL authors' code departs from a method's usual form

    backbone: str = "resnet18"
    backbone_config: str | None = None  # filled in for a backbone from the hub or a folder
    pretrained: bool = True
    weights: str | None = None  # a local file, in place of the download
    mean: tuple[Annotated[float, Field(ge=0, le=1)], ...] | None = Field(None, min_length=1)  # for images from 0 to 1
    std: tuple[Annotated[float, Field(gt=0, le=1)], ...] | None = Field(None, min_length=1)
    init: str | None = None  # a finished run, whose weights take the place of both
    trainable_blocks: int | None = Field(None, ge=1)  # the last ones; the rest are frozen
    adapter_rank: int = Field(0, ge=0, le=256)  # of the low-rank update to each matrix; 0 trains the matrix itself
    cached_views: int = Field(0, ge=0, le=64)  # per image, of the frozen blocks' output
    patch_dropout: float = Field(0, ge=0, le=0.95)
    min_patches: int = Field(1, ge=1)  # that `patch_dropout` leaves, so that small images are not hidden altogether

    seed: int = Field(0, ge=0, lt=2**32)
    # A linear probe gives the report's learning curve; or also starts the head; or can also be fallen back on.
    probe: Literal["none", "curve", "start", "floor"] = "none"
    grade_smoothing: float = Field(0, ge=0, le=0.25)  # the share of a label that goes to each grade beside it
    pooling: Literal["auto", "attention", "mean", "max"] = "auto"  # of a case's images; validation chooses for `auto`
    epochs: int = Field(10, ge=0, le=100_000)
    start_size: int | None = Field(None, ge=_SIZE_STEP)  # training images grow from this to `image.size`
    min_steps: int = Field(0, ge=0, le=10**6)  # short epochs repeat their draw to reach it
    validate_every: int = Field(1, ge=1)  # epochs; the last is always validated
    max_images_per_class: int | None = Field(None, ge=1)  # in one epoch, drawn afresh each time
    batch_size: int = Field(64, ge=2)
    accumulate: int = Field(1, ge=1)  # micro-batches that one batch is cut into
    optimizer: Literal["adamw", "muon", "sgd"] = "adamw"  # `muon` takes the adapters, and leaves the rest to AdamW
    momentum: float = Field(0.9, ge=0, lt=1)  # of sgd and muon
    learning_rate: float = Field(1e-3, gt=0)
    backbone_rate: float = Field(1, gt=0, le=1)  # the last block's rate, as a share of the heads'
    layer_decay: float = Field(1, gt=0, le=1)  # each block's rate, as a share of the rate above it
    weight_decay: float = Field(0.01, ge=0)
    schedule: Literal["cosine", "step", "method"] = "cosine"
    warmup: float = Field(0.1, ge=0, lt=1)  # share of the steps
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    compile: bool = True  # on CUDA, replay each step from a graph
    trackers: tuple[str, ...] = ()

    members: tuple[dict[str, Any], ...] = Field((), max_length=MOST_MEMBERS - 1)  # further ones: what differs in each
    refit: bool = False
    decision_rule: DecisionRule = "balanced"
    score_test: bool = True
    mistakes_per_class: int = Field(3, ge=0, le=20)  # pictures kept for the report

    data: DataSettings = DataSettings()
    split: SplitSettings = SplitSettings()
    image: ImageSettings = ImageSettings()
    augment: AugmentSettings = AugmentSettings()

    @field_validator("mean", "std", mode="before")
    @classmethod
    def _one_number_serves_every_channel(cls, value: Any) -> Any:
        return (value,) if isinstance(value, int | float) else value

    @model_validator(mode="after")
    def _check_cached_views(self) -> Self:
        if self.cached_views and self.trainable_blocks is None:
            raise ValueError("cached_views needs frozen blocks to cache: set trainable_blocks, or cached_views=0")
        if self.cached_views and (self.augment.second_view_grey or self.augment.second_view_blur):
            raise ValueError(
                "cached views serve as first and second views alike: set cached_views=0 to grey or blur one"
            )
        return self

    @model_validator(mode="after")
    def _only_the_probe_has_no_epochs(self) -> Self:
        if self.epochs == 0 and self.method != PROBE:
            raise ValueError(f"'epochs' cannot be 0 with {self.method}: only the linear probe trains for no epochs")
        if self.epochs and self.method == PROBE:
            raise ValueError(
                f"the linear probe trains for no epochs, found {self.epochs}. To fine-tune, name a --method"
            )
        return self

    @model_validator(mode="after")
    def _tuning_does_not_refit(self) -> Self:
        if self.refit and (self.split.keep_test or not self.score_test):
            raise ValueError("--refit trains on the test images too. Leave it out while you tune with --no-test")
        return self

    def member_recipes(self) -> list["Recipe"]:
        """This recipe, and one for each further member. Each has a seed of its own."""
        recipes = [self]
        for changes in self.members:
            shared = self.model_dump(mode="json", exclude={"method_options"} if "method" in changes else None)
            own = {"members": [], "seed": (self.seed + len(recipes) * _SEED_STRIDE) % 2**32}
            recipes.append(Recipe.model_validate(merge_values(shared, changes, own)))
        return recipes

    def epoch_sizes(self) -> list[int]:
        """The side of the training images in each epoch. The last epoch always has `image.size`."""
        size = self.image.size
        if self.start_size is None:
            return [size] * self.epochs
        places = [(epoch + 0.5) / self.epochs / _GROWING_SHARE for epoch in range(self.epochs - 1)]
        sides = [round((self.start_size + (size - self.start_size) * at) / _SIZE_STEP) * _SIZE_STEP for at in places]
        return [*(size if at >= 1 else min(side, size) for at, side in zip(places, sides, strict=True)), size]

    @property
    def probe_size(self) -> int:
        """A probe that cannot become the model sees the images as the first epoch does."""
        return self.epoch_sizes()[0] if self.epochs and self.probe != "floor" else self.image.size

    @property
    def probed_head_rate(self) -> float:
        """As a share of `learning_rate`. A few steps at the full rate would undo the probe."""
        return min(self.backbone_rate, 0.2)

    def as_probe(self) -> "Recipe":
        """The same backbone and images, with nothing but a linear probe on them."""
        return self.model_copy(update={"method": PROBE, "method_options": {}, "ifl": False, "epochs": 0})

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.image.input_shape
