"""What the reader of a layout hands over, to be made into a manifest."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from medlt.data.manifest import DatasetReading
from medlt.recipe.card import TaskName
from medlt.run.notices import FlowStep, Notice

CORE_COLUMNS = ["id", "label", "group", "given_split", "source"]


@dataclass
class Draft:
    """`rows` has `id`, `label` and `source`, and may have `group` and `given_split`. Any other column is metadata."""

    rows: pd.DataFrame
    origin: Path  # the table or folder that the labels came from
    reading: DatasetReading
    group_noun: str = "group"
    notices: list[Notice] = field(default_factory=list)
    flow: list[FlowStep] = field(default_factory=list)  # the steps before the count of labelled images
    projections: tuple[str, ...] = ()
    named_metadata: bool = False  # the user chose the columns, so they are kept whatever they hold
    task: TaskName = "single-label"
    unit: str = "image"  # what an id names: an image or a case
    repeats_images: bool = False  # the table has a row for each finding or each reader of an image
    other_columns: pd.DataFrame = field(default_factory=pd.DataFrame)  # all that the tables say beside the label, by id

    @property
    def _size(self) -> int:
        return self.rows["_case"].nunique() if "_case" in self.rows else len(self.rows)

    def note(self, kind: str, message: str, advice: str = "", examples: tuple[str, ...] = ()) -> None:
        self.notices.append(Notice(kind=kind, level="note", message=message, advice=advice, examples=examples))

    def warn(self, kind: str, message: str, advice: str = "", examples: tuple[str, ...] = ()) -> None:
        self.notices.append(Notice(kind=kind, level="warning", message=message, advice=advice, examples=examples))

    def leave_out(self, which: pd.Series, kind: str, reason: str, advice: str = "", is_asked: bool = False) -> None:
        """Drop rows, and count them in a notice and in the flow. It is a warning unless the user asked for it."""
        if which.any():
            say = self.note if is_asked else self.warn
            say(kind, f"{which.sum():,} {reason} and are not used.", advice, tuple(self.rows["id"][which]))
            if not self.flow:
                step = "Rows in the label table" if self.reading.tables else "Images in the folders"
                self.flow.append(FlowStep(step=step if self.unit == "image" else "Cases listed", images=self._size))
            self.rows = self.rows[~which].copy()
            self.flow.append(FlowStep(step="Rows left", images=self._size, left_out=kind.replace("_", " ")))
