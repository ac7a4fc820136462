"""The recipe's `data` block."""

import json
import re
import shlex
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BeforeValidator, Field, field_validator, model_validator

from medlt.recipe.card import TaskName
from medlt.settings import Settings


def _as_list(value: Any) -> Any:
    """Let `--set` take `a` or `a,b` for `[a,b]`."""
    return [part.strip() for part in str(value).split(",")] if isinstance(value, str | int) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Marking = Literal["unknown", "negative", "positive"]


def as_flag(name: str, value: str | list[str]) -> str:
    """The option that gives a `data` setting this value, ready to paste into a shell."""
    text = value if isinstance(value, str) else ",".join(value)
    try:
        is_plain = yaml.safe_load(text) == text and (isinstance(value, str) or _as_list(text) == value)
    except yaml.YAMLError:
        is_plain = False
    return "--set " + shlex.quote(f"data.{name}={text if is_plain else json.dumps(value, ensure_ascii=False)}")


class DataSettings(Settings):
    task: TaskName | None = None  # None is the card's, or what the table plainly is
    ordinal: bool | None = None  # None is the card's, or true for whole numbers under a heading such as `grade`
    grades: Names = ()  # the classes from mildest to worst, where their names do not give the order
    corrections: str | None = None  # a table of verdicts, as `medlt review` writes it
    correct_test_labels: bool = False
    conflicts: Literal["keep", "drop", "majority", "refuse"] = "keep"
    use_given_split: bool = True
    separate_ids: bool = False  # its file names and patient ids match those that the model has seen only by chance
    group_pattern: str | None = None  # a regular expression that finds the patient in an image's id
    second_table: str | None = None  # joined by image, for groups and metadata; relative to the label table
    skip_labels: Names = ()  # images with these labels are left out
    rare_classes: Literal["train", "pool", "drop"] = "train"  # those with fewer groups than `rare_below`
    rare_below: int = Field(3, ge=2)

    # Label tables. A column left unnamed is recognised by its name; `none` means that there is no such column.
    image_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    split_column: str | None = None
    case_column: str | None = None  # images that share a value here get one answer; never guessed
    view_column: str | None = None  # tells a case's images apart, as left and right
    metadata_columns: Names | None = None
    finding_columns: Names = ()  # of a multi-label table with a column for each finding
    uncertain: Marking = "unknown"  # what -1 means in such a column
    unmentioned: Marking | None = None  # and an empty cell; None is negative in a column that never holds 0
    encoding: str = "utf-8"
    sheet: str | None = None

    # What a folder inside a class folder is. `auto` takes a DICOM series as a volume, and other files one by one.
    subfolders: Literal["auto", "images", "patients", "volumes"] = "auto"

    # OCTA-500. Empty means all that are there.
    subsets: Annotated[tuple[Literal["6mm", "3mm"], ...], BeforeValidator(_as_list)] = ()
    projections: Names = ()
    volumes: Annotated[tuple[Literal["OCT", "OCTA"], ...], BeforeValidator(_as_list)] = ()  # in place of projections

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError("expected a text encoding such as utf-8, cp1252 or utf-16") from None
        return name

    @field_validator("group_pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"expected a regular expression ({error})") from None
        return pattern

    @model_validator(mode="after")
    def _check_input(self) -> Self:
        if self.projections and self.volumes:
            raise ValueError("expected projections or volumes, found both")
        if self.view_column and not self.case_column:
            raise ValueError("expected --case beside view_column, since views are the images of one case")
        if self.grades and self.ordinal is False:
            raise ValueError("expected grades or ordinal=false, found both")
        return self
