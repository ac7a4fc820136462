"""A data card: what a dataset is, apart from its files."""

from collections import Counter
from collections.abc import Collection
from itertools import zip_longest
from typing import Any, Literal, Self

from pydantic import model_validator

from medlt.settings import Settings

TaskName = Literal["single-label", "multi-label"]
DecisionRule = Literal["balanced", "accuracy", "ordinal", "expected"]  # the last two need grades


class Disease(Settings):
    code: str
    name: str
    aliases: tuple[str, ...] = ()  # other spellings in label tables
    grade: int | None = None  # on an ordinal scale with gaps; by default its place among the classes

    @model_validator(mode="before")
    @classmethod
    def _name_defaults_to_code(cls, values: Any) -> Any:
        values = {"code": values} if isinstance(values, str | int) else values
        return {"name": values["code"]} | values if isinstance(values, dict) and "code" in values else values


class Question(Settings):
    """A yes-or-no clinical question, answered yes by the classes in `positive`."""

    code: str
    name: str
    positive: tuple[str, ...]


class Columns(Settings):
    """The label table's columns, where their names are not the usual ones."""

    image: str | None = None
    label: str | None = None
    group: str | None = None
    split: str | None = None


class PlainName(Settings):
    """What a report calls a metadata column and its values."""

    name: str
    values: dict[str, str] = {}

    @model_validator(mode="before")
    @classmethod
    def _text_is_the_name(cls, values: Any) -> Any:
        return {"name": values} if isinstance(values, str) else values


class Card(Settings):
    format_version: Literal[1] = 1
    name: str
    title: str = ""
    modality: str = ""
    task: TaskName = "single-label"
    classes: tuple[Disease, ...]
    mined_labels: bool = False  # software took the labels from reports
    ordinal: bool = False
    questions: tuple[Question, ...] = ()
    group_noun: str = "group"  # what makes images dependent: "lesion", "patient"
    metadata: tuple[str, ...] = ()
    plain_names: dict[str, PlainName] = {}  # by metadata column
    reader: str | None = None  # the label table's column of a human reader's answers
    licence: str = ""
    citation: str = ""
    synthetic: bool = False
    recipe: dict[str, Any] = {}  # recipe settings that suit this dataset

    access: str = ""  # how to get the data
    # `tables` is a folder with a label table for each part. Without a layout: `table`, or else class folders.
    layout: Literal["isic2018", "aptos2019", "octa500", "nih-cxr14", "chexpert", "demo", "tables"] | None = None
    table: str | None = None  # both relative to the card
    images: str | None = None
    columns: Columns = Columns()

    @property
    def codes(self) -> list[str]:
        return [disease.code for disease in self.classes]

    @property
    def grades(self) -> list[int] | None:
        grades = [place if disease.grade is None else disease.grade for place, disease in enumerate(self.classes)]
        return grades if self.ordinal else None

    def plain_name(self, column: str) -> str:
        return self._plain(column).name

    def plain_value(self, column: str, value: str) -> str:
        return self._plain(column).values.get(value, value)

    def _plain(self, column: str) -> PlainName:
        return self.plain_names.get(column) or PlainName(name=column)

    def keeping(self, codes: Collection[str]) -> Self:
        """The card with only these classes, and the questions that still divide them."""
        questions = [
            question.model_copy(update={"positive": positive})
            for question in self.questions
            if 0 < len(positive := tuple(code for code in question.positive if code in codes)) < len(codes)
        ]
        graded = zip_longest(self.classes, self.grades or ())  # the gaps stay gaps
        classes = [disease.model_copy(update={"grade": grade}) for disease, grade in graded if disease.code in codes]
        return self.model_copy(update={"classes": tuple(classes), "questions": tuple(questions)})

    @model_validator(mode="after")
    def _check_grades(self) -> Self:
        if self.ordinal and self.task == "multi-label":
            raise ValueError("expected grades or several findings in an image, found both ordinal and multi-label")
        if self.grades and self.grades != sorted(set(self.grades)):
            raise ValueError(f"expected the classes' grades to rise, found {self.grades}")
        return self

    @model_validator(mode="after")
    def _check_codes(self) -> Self:
        spellings = Counter(text for disease in self.classes for text in {disease.code, *disease.aliases})
        if repeated := [text for text, classes in spellings.items() if classes > 1]:
            raise ValueError(f"expected each code or alias to name one class, found '{repeated[0]}' twice")
        odd = [code for code in self.codes if "|" in code or code.endswith("?")]
        if odd and self.task == "multi-label":
            raise ValueError(f"expected a finding's code to hold no '|' and end in no '?', found '{odd[0]}'")
        for question in self.questions:
            if not question.positive or not set(question.positive) <= set(self.codes):
                raise ValueError(
                    f"expected the question '{question.code}' to name classes among {self.codes}, "
                    f"found {list(question.positive)}"
                )
        return self
