"""A run's files, read and checked: what every report and comparison starts from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from medlt.errors import MedltError, listing, nearest
from medlt.metrics.cases import Cases, first_of_each
from medlt.metrics.one_label import score
from medlt.metrics.overall import Scores
from medlt.recipe.schema import PROBE, Recipe
from medlt.reporting.wording import counted
from medlt.run.folder import Run
from medlt.run.schema import Mistake, RunInfo

UNITS = ("image", "group")
FEW_GROUPS = 20  # below this, the interval of a sensitivity can be 45 points wide
_SPLIT_COLUMNS = ["id", "label", "group", "split", "fold"]


@dataclass(frozen=True)
class Results:
    run: Run
    info: RunInfo
    recipe: Recipe | None  # none for another tool's table
    split: pd.DataFrame
    validation: Cases
    cases: Cases  # what the figures are measured on
    tested: bool  # when false, `cases` are validation cases
    unit: str = "image"

    @cached_property
    def codes(self) -> list[str]:
        return list(self.info.task.codes)

    @cached_property
    def names(self) -> list[str]:
        return [disease.name for disease in self.info.card.classes]

    @cached_property
    def scores(self) -> Scores:
        return score(self.cases, grades=self.info.card.grades)

    @cached_property
    def class_images(self) -> list[int]:
        return (self.cases.images @ (self.cases.truths == 1)).tolist()

    @property
    def title(self) -> str:
        return self.info.card.title or self.info.card.name

    @property
    def part(self) -> str:
        return "test" if self.tested else "validation"

    @property
    def has_both_parts(self) -> bool:
        return self.tested and len(self.validation) > 0

    @property
    def many_classes(self) -> bool:
        """Long lists then start folded."""
        return len(self.codes) > 12

    @property
    def too_many_to_list(self) -> bool:
        """The terminal and the first page then give head, medium and tail."""
        return len(self.codes) > 30

    @cached_property
    def mistakes(self) -> list[Mistake]:
        return self.run.read_mistakes()

    @property
    def group_noun(self) -> str:
        return self.info.card.group_noun if self.info.has_groups else "distinct image"

    @property
    def unit_noun(self) -> str:
        return self.group_noun if self.unit == "group" else "image"

    @cached_property
    def folds(self) -> int:
        return self.split["fold"].nunique()

    @property
    def protocol(self) -> str | None:
        return self.recipe.split.protocol if self.recipe and self.info.kind == "training" else None

    @property
    def balanced_by_protocol(self) -> bool:
        """Validation cases follow the training distribution, which only ALT balances."""
        return bool(self.protocol) and (self.tested or self.protocol == "alt")

    @property
    def prevalence_shifted(self) -> bool:
        return self.balanced_by_protocol and self.protocol != "alt"

    @property
    def probes_in_place(self) -> int:
        """How many folds kept the linear probe in place of the recipe's method."""
        is_method = self.recipe is not None and self.recipe.method != PROBE
        return sum(model.kept_probe for model in self.info.models) if is_method else 0

    @property
    def method(self) -> str:
        """What made the predictions."""
        if not self.recipe:
            return "another tool's model"
        named = f"{self.recipe.method} with IFL" if self.recipe.ifl else self.recipe.method
        if not self.probes_in_place:
            return "linear probe" if named == PROBE else named
        folds = len(self.info.models)
        where = f" in {self.probes_in_place} of {folds} folds" if self.probes_in_place < folds else ""
        return f"linear probe in place of {named}{where}"

    @property
    def size(self) -> str:
        """Such as "1,710 test images of 1,281 lesions"."""
        images = counted(int(self.cases.images.sum()), f"{self.part} image")
        return f"{images} of {counted(self.cases.group_count, self.group_noun)}" if self.info.has_groups else images

    @property
    def training_counts(self) -> np.ndarray:
        """Images of each class, summed over the folds."""
        return np.sum([model.class_counts for model in self.info.models], axis=0)

    def training_prevalence(self, folds: np.ndarray) -> np.ndarray | None:
        """A row for each entry of `folds`."""
        if not self.info.models:
            return None
        by_fold = {model.fold: model.prevalence for model in self.info.models}
        present, position = np.unique(folds, return_inverse=True)
        return np.array([by_fold.get(fold, self.info.models[0].prevalence) for fold in present])[position]

    def per(self, unit: str) -> "Results":
        if unit not in UNITS:
            raise MedltError(f"Unknown unit '{unit}'. {nearest(str(unit), UNITS)}")
        if unit == "image":
            return self
        validation, cases = (own.pooled(self.decide, self.info.task.own_calls) for own in (self.validation, self.cases))
        return replace(self, validation=validation, cases=cases, unit=unit)

    def decide(self, cases: Cases, rule: str = "") -> np.ndarray:
        """The calls under a decision rule; by default the run's."""
        prevalence = self.training_prevalence(cases.folds)
        if self.recipe is None or prevalence is None:
            return self.info.task.decide(cases.probabilities, 1, "accuracy")
        return self.info.task.decide(cases.probabilities, prevalence, rule or self.recipe.decision_rule)


def read_results(run: Run) -> Results:
    info, split, predictions = run.read_info(), run.read_split(), run.read_predictions()
    _require_columns(run, "split.csv", split, _SPLIT_COLUMNS[:-1])
    expected = ["id", "split", "label", "predicted", *info.task.probability_columns]
    _require_columns(run, "predictions.csv", predictions, expected)
    split, predictions = (table if "fold" in table else table.copy().assign(fold=0) for table in (split, predictions))
    validation, test = (_read_cases(run, info, split, predictions, part) for part in ("val", "test"))
    if not len(validation) and not len(test):
        raise MedltError(f"The predictions.csv of {run.path} has no rows: expected 'val' or 'test' rows.")
    cases = test if len(test) else validation[first_of_each(validation.ids)]  # folds can validate on the same image
    recipe = None if info.kind == "table" else run.read_recipe()
    return Results(run, info, recipe, split, validation, cases, tested=bool(len(test)))


def _require_columns(run: Run, name: str, table: pd.DataFrame, expected: list[str]) -> None:
    if missing := [column for column in expected if column not in table]:
        raise MedltError(f"The {name} of {run.path} is damaged: it lacks the columns {listing(missing)}.")


def _read_cases(run: Run, info: RunInfo, split: pd.DataFrame, predictions: pd.DataFrame, part: str) -> Cases:
    """In the order of fold and id."""
    rows = predictions[predictions["split"] == part].set_index(["fold", "id"]).sort_index()
    known = split[split["split"] == part].set_index(["fold", "id"], drop=False)

    def refuse(wrong: np.ndarray, ids: pd.Index, problem: str) -> None:
        if wrong.any():
            found = listing(ids.get_level_values("id")[wrong], 3)
            raise MedltError(f"The run {run.path} is damaged: {problem}, for {found}.")

    refuse(rows.index.duplicated(), rows.index, f"predictions.csv repeats a '{part}' row")
    refuse(known.index.duplicated(), known.index, f"split.csv repeats a '{part}' row")
    known = known.reindex(rows.index)
    disagree = known["label"].to_numpy() != rows["label"].to_numpy()
    refuse(disagree, rows.index, f"split.csv has no '{part}' row with the label that predictions.csv gives")
    probabilities = rows[info.task.probability_columns].to_numpy(float)
    refuse(~((probabilities >= 0) & (probabilities <= 1)).all(axis=1), rows.index, "a probability is not from 0 to 1")

    def table(column: str) -> np.ndarray:
        found = info.task.truths(rows[column])
        unreadable = np.isnan(found).all(axis=1)
        refuse(unreadable, rows.index, f"'{column}' in predictions.csv is none of {listing(info.classes)}")
        return found

    has_own_decision = "method_predicted" in rows and (rows["method_predicted"] != "").any()
    return Cases(
        ids=known["id"].to_numpy(object),
        truths=table("label"),
        calls=table("predicted") == 1,
        own_calls=table("method_predicted" if has_own_decision else "predicted") == 1,
        probabilities=probabilities,
        groups=pd.factorize(known["group"])[0],
        folds=known["fold"].to_numpy(int),
        images=np.ones(len(rows), int),
        metadata=known.drop(columns=_SPLIT_COLUMNS).reset_index(drop=True),
    )
