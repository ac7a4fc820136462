"""The cases of one review, and the lists and counts that the page draws from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from medlt.curation.tables import KINDS, SETS
from medlt.data.checks.grouping import is_labelled_by_group
from medlt.data.verdicts import PAIR, STACKED, Subjects
from medlt.errors import MedltError
from medlt.metrics.banding import banded
from medlt.recipe.card import Card
from medlt.recipe.image_settings import Window
from medlt.run.folder import Run
from medlt.run.schema import Mistake
from medlt.tasks.base import Task
from medlt.tasks.registry import task_for

COLUMNS = {"id": "", "path": "", "label": "", "group": "", "kind": "", "answer": "", "related": "", "score": np.nan}
_MOST_IN_A_MATRIX = 30  # classes
_LIKELIEST = 3
_HEAVIEST_SLICES = 6


@dataclass
class Casebook:
    """A case's number is its row. Rows with no `kind` are in no list: they are the images shown beside a case.

    The `kind` of a run's case is its part of the split. `answer` is the model's, and `related` the id of a twin.
    """

    source: Literal["run", "audit", "find", "shortcuts"]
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
    summary: str = ""
    dataset: pd.DataFrame | None = None  # the `id`, source `label` and `path` of all of a run's dataset
    encoding: str | None = None  # the run's `data.encoding`, if it is not UTF-8
    mistakes: dict[str, Mistake] = field(default_factory=dict)  # by id, those that the run stored with a saliency map
    files: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by id, the names of a case's several images
    attention: dict[str, np.ndarray] = field(default_factory=dict)  # by id, the weights as (files, slices of each)

    @cached_property
    def task(self) -> Task:
        return task_for(self.card)

    @cached_property
    def subjects(self) -> Subjects:
        images = pd.concat([self.dataset, self.rows]).drop_duplicates("id")[["id", "label", "path"]].to_numpy()
        return Subjects(((name, label, path.split(STACKED)) for name, label, path in images), self.card)

    @cached_property
    def is_labelled_by_group(self) -> bool:
        images = self.rows[self.rows["kind"] != "found"].drop_duplicates("id")
        return is_labelled_by_group(images["label"], images["group"].to_numpy())

    @cached_property
    def keys(self) -> pd.Series:
        """Each case's subject in the corrections."""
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
        order = ("test", "val", *KINDS, "found", *SETS)
        return [kind for kind in order if (self.rows["kind"] == kind).any()]

    @cached_property
    def _truths(self) -> np.ndarray:
        return self.task.truths(self.rows["label"])

    @cached_property
    def _calls(self) -> np.ndarray:
        return self.task.truths(self.rows["answer"]) == 1

    def paths(self, number: int, image: int = 0) -> list[str]:
        """Of the channels of one image."""
        row = self.row(number)
        if not row["path"]:
            raise MedltError(f"The dataset no longer lists an image '{row['id']}'.")
        paths = row["path"].split(STACKED)
        if not 0 <= image < (len(paths) if row["id"] in self.files else 1):
            raise MedltError(f"There is no image {image + 1}.")
        return [paths[image]] if row["id"] in self.files else paths

    def row(self, number: int) -> pd.Series:
        if not 0 <= number < len(self.rows):
            raise MedltError(f"There is no case {number}.")
        return self.rows.iloc[number]

    def chosen(self, choice: Mapping[str, str]) -> np.ndarray:
        """Which cases match. `is`, `not`, `called` and `uncalled` name classes, and `by.<column>` a subgroup."""
        matches = (self.rows["kind"] != "").to_numpy(copy=True)
        if kind := choice.get("kind"):
            matches &= (self.rows["kind"] == kind).to_numpy()
        if "worst" in choice:
            matches &= self.rows["id"].isin(self.mistakes).to_numpy()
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
        """A table's order, or the surest cases first. A group's other cases follow its first.

        `shuffled` is for readers blind to the label, which an order by id can give away.
        """
        numbers = np.flatnonzero(matches)
        if "shuffled" in choice:
            numbers = np.random.default_rng(0).permutation(numbers)
        elif self.source == "shortcuts":
            numbers = numbers[np.argsort(-self.rows["score"].abs().to_numpy()[numbers], kind="stable")]
        elif "worst" in choice:
            numbers = numbers[np.argsort(pd.Index(list(self.mistakes)).get_indexer(self.rows["id"].iloc[numbers]))]
        elif self.probabilities is not None and (code := choice.get("called") or choice.get("uncalled")):
            own = self.probabilities[numbers, self.card.codes.index(code)]
            numbers = numbers[np.argsort(-own if "called" in choice else own, kind="stable")]
        groups = self.rows["group"].where(self.rows["kind"] != "twin", self.keys)
        return numbers[np.argsort(pd.factorize(groups.iloc[numbers])[0], kind="stable")]

    def counts(self, matches: np.ndarray) -> dict[str, Any]:
        """Images by disease. A label that is unknown counts neither way."""
        truths, calls = self._truths[matches], self._calls[matches]
        present = truths == 1
        return {
            "cases": present.sum(0).tolist(),
            "caught": (present & calls).sum(0).tolist(),
            "false_alarms": ((truths == 0) & calls).sum(0).tolist(),
            "confusion": (present.T.astype(int) @ calls).tolist()
            if len(self.card.codes) <= _MOST_IN_A_MATRIX
            else None,
        }

    def others(self, number: int) -> list[int]:
        """The cases of the other images in this one's group. A pair has none."""
        row, ids = self.row(number), self.rows["id"]
        names = ids[(self.rows["group"] == row["group"]) & (ids != row["id"])].unique()
        return [self.numbers[name] for name in names] if row["group"] and row["kind"] != "twin" else []

    def others_labelled_alike(self, number: int) -> list[int]:
        labels = self.rows["label"]
        return [other for other in self.others(number) if labels[other] == labels[number]]

    def brief(self, number: int) -> dict[str, Any]:
        row = self.row(number)
        return {
            "number": int(number),
            "alone": self.numbers[row["id"]],  # for a pair, the case about its first image
            "id": row["id"],
            "kind": row["kind"],
            "group": row["group"],
            "label": None if row["kind"] == "found" else row["label"],
            "answer": row["answer"] if row["kind"] in ("test", "val", "label") else None,
            "twin": self.brief(self.numbers[row["related"]]) if row["kind"] == "twin" else None,
        }

    def details(self, number: int) -> dict[str, Any]:
        row = self.row(number)
        mistake = self.mistakes.get(row["id"])
        return {
            "metadata": [
                (self.card.plain_name(name), self.card.plain_value(name, value))
                for name, value in self.metadata.iloc[number].items()
                if value
            ],
            "score": None if np.isnan(row["score"]) else row["score"],
            "probabilities": self._shown_probabilities(number) if row["kind"] in ("test", "val") else [],
            "saliency": mistake.predicted or mistake.label if mistake and mistake.saliency else None,  # its class
            "pictures": self._pictures(row["id"]),
            "other_count": len(self.others(number)),
            "alike_count": len(self.others_labelled_alike(number)),
        }

    def _pictures(self, case: str) -> list[dict[str, Any]]:
        """Each of a case's images with its weight, if it was scored. Of a volume, the slices that counted most."""
        names, weights = self.files.get(case, (case,)), self.attention.get(case)
        if weights is None:
            return [{"image": image, "name": name} for image, name in enumerate(self.files.get(case, ()))]
        return [
            {"image": image, "name": names[image], "depth": (place + 0.5) / len(own), "weight": own[place]}
            for image, own in enumerate(weights)
            for place in sorted(np.argsort(-own, kind="stable")[:_HEAVIEST_SLICES].tolist())
        ]

    def _shown_probabilities(self, number: int) -> list[tuple[str, float]]:
        """Those of the model's answer and of the label, and then the likeliest others."""
        assert self.probabilities is not None
        own, called, labelled = self.probabilities[number], self._calls[number], self._truths[number] == 1
        places = np.lexsort((-own, ~labelled, ~called))[: max(_LIKELIEST, (called | labelled).sum())]
        return [(self.card.codes[place], own[place]) for place in places]
