"""A data card: what a dataset is, apart from its files."""

from typing import Any, Literal

from medlt.settings import Settings


class Disease(Settings):
    code: str
    name: str
    aliases: tuple[str, ...] = ()  # other spellings in label tables


class Question(Settings):
    """A yes-or-no clinical question, answered yes by the classes in `positive`."""

    code: str
    name: str
    positive: tuple[str, ...]


class Card(Settings):
    format_version: Literal[1] = 1
    name: str
    title: str = ""
    modality: str = ""
    classes: tuple[Disease, ...]
    ordinal: bool = False
    questions: tuple[Question, ...] = ()
    group_noun: str = "group"  # what makes images dependent: "lesion", "patient"
    metadata: tuple[str, ...] = ()
    licence: str = ""
    citation: str = ""
    synthetic: bool = False
    recipe: dict[str, Any] = {}  # recipe settings that suit this dataset

    @property
    def codes(self) -> list[str]:
        return [disease.code for disease in self.classes]
