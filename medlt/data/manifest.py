"""The list of a dataset's labelled images."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from medlt.recipe.card import Card
from medlt.run.notices import FlowStep, Notice
from medlt.run.provenance import NO_ANSWER, READER, Provenance
from medlt.tasks.base import Task
from medlt.tasks.registry import task_for


class Source(NamedTuple):
    """Where one sample's pixels are. Several paths are stacked as channels, or with `names` are a case's images.

    A path is one file of any supported format, or a folder that holds one volume as slices.
    """

    paths: tuple[str, ...]
    names: tuple[str, ...] = ()  # the id of each of a case's images
    views: tuple[str, ...] = ()  # and its view, which may be empty

    @property
    def images(self) -> list["Source"]:
        return [Source((path,)) for path in self.paths] if self.names else [self]


@dataclass
class DatasetReading:
    """Which columns or folders were used. `image`, `label`, `group` and `split` are phrases for the user, or empty."""

    image: str = ""
    label: str = ""
    group: str = ""
    split: str = ""
    tables: tuple[Path, ...] = ()  # a user's label table, or one for each part
    second_table: Path | None = None
    columns: dict[str, str] = field(default_factory=dict)  # the heading that gave the image, label, group and split
    finding_columns: tuple[str, ...] = ()
    kept: dict[str, str] = field(default_factory=dict)  # the heading of each metadata column
    left_out: list[str] = field(default_factory=list)  # the headings of the columns that single people out
    group_advice: list[str] = field(default_factory=list)  # how data without groups could be given some
    group_examples: list[str] = field(default_factory=list)

    def take(self, columns: dict[str, str]) -> None:
        """Record the heading that gives each of the image, label and split."""
        self.columns |= columns
        for role, heading in columns.items():
            setattr(self, role, f"the column '{heading}'")


@dataclass(frozen=True)
class Corrections:
    """A reviewer's verdicts, by id. They are applied once the split is drawn, so that they cannot move it."""

    labels: dict[str, str]
    excluded: set[str]
    twins: list[tuple[str, str]]
    added: set[str]  # newly labelled images, which are among the rows


@dataclass(frozen=True)
class Manifest:
    """`rows` has one row per sample, sorted by id, with a default index.

    Its columns are `id`, `label` (the task's cell), `group`, `given_split` (`train`, `val`, `test` or empty), `source`
    and then `metadata`, and a reader's answers if the card names them. Preparation adds the pixels' `digest`. All but
    `source` are text, and empty metadata is unknown.
    """

    card: Card
    rows: pd.DataFrame
    root: Path  # the data folder, never written to
    metadata: list[str] = field(default_factory=list)
    has_groups: bool = False  # when false, each image is its own group and the split may leak
    notices: list[Notice] = field(default_factory=list)
    flow: list[FlowStep] = field(default_factory=list)
    projections: tuple[str, ...] = ()  # OCTA-500's projection maps or volumes, in order
    reading: DatasetReading = field(default_factory=DatasetReading)
    other_columns: pd.DataFrame = field(default_factory=pd.DataFrame)  # by id and heading; never stored
    corrections: Corrections | None = None
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def split_columns(self) -> list[str]:
        """What `split.csv` holds beside the id, label, group and part."""
        return [*self.metadata, *([READER] if READER in self.rows else [])]

    @property
    def unit(self) -> str:
        """What a row is."""
        return "case" if any(source.names for source in self.rows["source"]) else "image"

    @property
    def task(self) -> Task:
        return task_for(self.card)

    def stacked(self) -> "Manifest":
        """With the projections as the channels of one image, and not as views."""
        sources = [Source(source.paths) for source in self.rows["source"]]
        return replace(self, rows=self.rows.assign(source=sources)) if self.projections else self

    def mean_size(self, slices: int) -> float:
        """How many pictures a row has."""
        return float(np.mean([len(source.names) or 1 for source in self.rows["source"]])) * max(slices, 1)

    def class_counts(self, rows: pd.DataFrame | None = None) -> pd.DataFrame:
        """The `images` and `groups` of each class, in the card's order: among `rows`, or else among all."""
        by_class = self.task.class_rows(self.rows if rows is None else rows).groupby("label")["group"]
        return by_class.agg(images="size", groups="nunique").reindex(self.card.codes, fill_value=0)


def recoded(cells: pd.Series, old: Task, new: Task, codes: Mapping[str, str]) -> pd.Series:
    """Label cells after renaming, pooling or dropping classes. A single label that is dropped becomes `NO_ANSWER`."""
    before = old.truths(cells)
    after = np.zeros((len(cells), len(new.codes)), np.float32)
    for place, code in enumerate(new.codes):
        members = before[:, [codes.get(each) == code for each in old.codes]]
        after[:, place] = np.where((members == 1).any(axis=1), 1, members.sum(axis=1))
    written = pd.Series(new.cells(after), cells.index, object)
    is_lost = (cells == NO_ANSWER) | ((new.truths(written) == 1) != (after == 1)).any(axis=1)
    return written.mask(is_lost, NO_ANSWER)
