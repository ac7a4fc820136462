"""The cases of one review, and the lists and counts that the page draws from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from medlt.curation.tables import KINDS
from medlt.data.corrections import PAIR, STACKED
from medlt.errors import MedltError
from medlt.metrics.banding import banded
from medlt.recipe.card import Card
from medlt.recipe.image_settings import Window
from medlt.run.folder import Run
from medlt.tasks.base import Task
from medlt.tasks.registry import task_for

COLUMNS = {"id": "", "path": "", "label": "", "group": "", "kind": "", "answer": "", "related": "", "score": np.nan}
_MOST_OF_A_GROUP = 24
_MOST_IN_A_MATRIX = 30  # classes
_LIKELIEST = 3


@dataclass
class Casebook:
    """A case's number is its row. Rows with no `kind` are in no list: they are the images shown beside a case.

    The `kind` of a run's case is its part of the split. `answer` is the model's, and `related` the id of a twin.
    """

    source: Literal["run", "audit", "find"]
    card: Card
    rows: pd.DataFrame  # with the `COLUMNS`
    metadata: pd.DataFrame  # aligned with `rows`
    data_folders: list[Path]
    window: Window = "auto"
    probabilities: np.ndarray | None = None  # aligned with `rows`
    nearest: dict[str, list[str]] = field(default_factory=dict)
    run: Run | None = None  # gives the nearest cases where `nearest` does not
    training: list[int] = field(default_factory=list)  # the numbers of that run's training images
    wanted: str = ""

    @cached_property
    def task(self) -> Task:
        return task_for(self.card)

    @cached_property
    def keys(self) -> pd.Series:
        """Each case's id in the corrections."""
        keys, twins = self.rows["id"].copy(), self.rows[self.rows["kind"] == "twin"]
        keys[twins.index] = [PAIR.join(sorted(pair)) for pair in zip(twins["id"], twins["related"], strict=True)]
        return keys

    @cached_property
    def numbers(self) -> dict[str, int]:
        """By id, the first case that is about that image alone."""
        single = self.rows["id"][self.rows["kind"] != "twin"].drop_duplicates()
        return dict(zip(single, single.index, strict=True))

    @cached_property
    def subgroups(self) -> dict[str, pd.Categorical]:
        listed = (self.rows["kind"] != "").to_numpy()
        levels = {str(name): banded(values) for name, values in self.metadata.items()}
        return {name: own.remove_unused_categories() for name, own in levels.items() if len(own[listed].unique()) > 1}

    @cached_property
    def kinds(self) -> list[str]:
        order = ("test", "val", *KINDS, "found")
        return [kind for kind in order if (self.rows["kind"] == kind).any()]

    @cached_property
    def _truths(self) -> np.ndarray:
        return self.task.truths(self.rows["label"])

    @cached_property
    def _calls(self) -> np.ndarray:
        return self.task.truths(self.rows["answer"]) == 1

    def paths(self, number: int) -> list[str]:
        row = self.row(number)
        if not row["path"]:
            raise MedltError(f"The dataset no longer lists an image '{row['id']}'.")
        return row["path"].split(STACKED)

    def row(self, number: int) -> pd.Series:
        if not 0 <= number < len(self.rows):
            raise MedltError(f"There is no case {number}.")
        return self.rows.iloc[number]

    def chosen(self, choice: Mapping[str, str]) -> np.ndarray:
        """Which cases match. `is`, `not`, `called` and `uncalled` name classes, and `by.<column>` a subgroup."""
        matches = (self.rows["kind"] != "").to_numpy(copy=True)
        if kind := choice.get("kind"):
            matches &= (self.rows["kind"] == kind).to_numpy()
        tests = {"is": (self._truths, 1), "not": (self._truths, 0), "called": (self._calls, 1)}
        for name, (table, value) in (tests | {"uncalled": (self._calls, 0)}).items():
            if name in choice:
                if choice[name] not in self.card.codes:
                    raise MedltError(f"There is no class '{choice[name]}'.")
                matches &= table[:, self.card.codes.index(choice[name])] == value
        for column, levels in self.subgroups.items():
            if level := choice.get(f"by.{column}"):
                matches &= levels == level
        return matches

    def ordered(self, matches: np.ndarray, choice: Mapping[str, str]) -> np.ndarray:
        """A table keeps its order. Of a run's cases, the model's surest come first."""
        numbers = np.flatnonzero(matches)
        if self.probabilities is None:
            return numbers
        for name, sign in (("called", -1), ("uncalled", 1)):
            if name in choice:
                own = self.probabilities[numbers, self.card.codes.index(choice[name])]
                return numbers[np.argsort(sign * own, kind="stable")]
        return numbers

    def counts(self, matches: np.ndarray) -> dict[str, Any]:
        """Images by disease. A label that is unknown counts neither way."""
        truths, calls = self._truths[matches], self._calls[matches]
        present = truths == 1
        has_matrix = self.task.exclusive and len(self.card.codes) <= _MOST_IN_A_MATRIX
        return {
            "cases": present.sum(0).tolist(),
            "caught": (present & calls).sum(0).tolist(),
            "false_alarms": ((truths == 0) & calls).sum(0).tolist(),
            "confusion": (present.T.astype(int) @ calls).tolist() if has_matrix else None,
        }

    def brief(self, number: int) -> dict[str, Any]:
        row = self.row(number)
        is_labelled = row["kind"] != "found"
        return {
            "number": int(number),
            "alone": self.numbers[row["id"]],  # for a pair, the case about its first image
            "id": row["id"],
            "kind": row["kind"],
            "label": row["label"] if is_labelled else None,
            "twin": self.brief(self.numbers[row["related"]]) if row["kind"] == "twin" else None,
        }

    def details(self, number: int) -> dict[str, Any]:
        row, ids = self.row(number), self.rows["id"]
        others = ids[(self.rows["group"] == row["group"]) & (ids != row["id"])].unique() if row["group"] else []
        answered = row["kind"] in ("test", "val", "label")
        likeliest = []
        if self.probabilities is not None and answered:
            own = self.probabilities[number]  # the model's answer comes first
            likeliest = [
                (self.card.codes[place], own[place]) for place in np.lexsort((-own, ~self._calls[number]))[:_LIKELIEST]
            ]
        return self.brief(number) | {
            "group": "" if row["group"] == row["id"] or row["kind"] == "found" else row["group"],
            "metadata": [
                (self.card.plain_name(name), self.card.plain_value(name, value))
                for name, value in self.metadata.iloc[number].items()
                if value
            ],
            "answer": row["answer"] if answered else None,
            "score": None if np.isnan(row["score"]) else row["score"],
            "probabilities": likeliest,
            "others": [self.brief(self.numbers[name]) for name in others[:_MOST_OF_A_GROUP]],
            "other_count": len(others),
        }
