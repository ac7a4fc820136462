"""A run's files, read and checked: what every report and comparison starts from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from medlt.errors import MedltError, listing, nearest
from medlt.metrics.calibration import decide
from medlt.metrics.cases import Cases, first_of_each
from medlt.recipe.schema import Recipe
from medlt.reporting.wording import counted, plural
from medlt.run.findings import Finding
from medlt.run.folder import Run
from medlt.run.schema import RunInfo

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

    @property
    def codes(self) -> list[str]:
        return self.info.classes

    @cached_property
    def names(self) -> list[str]:
        full_names = {disease.code: disease.name for disease in self.info.card.classes}
        return [full_names.get(code, code) for code in self.codes]

    @property
    def title(self) -> str:
        return self.info.card.title or self.info.card.name

    @property
    def part(self) -> str:
        return "test" if self.tested else "validation"

    @property
    def group_noun(self) -> str:
        return self.info.card.group_noun if self.info.has_groups else "distinct image"

    @property
    def unit_noun(self) -> str:
        return self.group_noun if self.unit == "group" else "image"

    @property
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
    def method(self) -> str:
        return self.recipe.method + " with IFL" * self.recipe.ifl if self.recipe else "another tool's model"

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
        validation, cases = self.validation.pooled(self._decide), self.cases.pooled(self._decide)
        return replace(self, validation=validation, cases=cases, unit=unit)

    def _decide(self, probabilities: np.ndarray, folds: np.ndarray) -> np.ndarray:
        prevalence = self.training_prevalence(folds)
        if self.recipe is None or prevalence is None:
            return probabilities.argmax(axis=1)
        return decide(probabilities, prevalence, self.recipe.decision_rule)

    @cached_property
    def warnings(self) -> list[Finding]:
        """The run's own warnings, and those that no report may lack."""
        found = [finding for finding in self.info.findings if finding.level != "note"]
        needed = {}
        if self.info.card.synthetic:
            needed["synthetic"] = "The data is synthetic. These figures say nothing about real patients."
        if not self.tested:
            needed["validation_figures"] = (
                "These are validation figures: no test split was scored. The same cases tuned the model, so expect "
                "new cases to do worse."
            )
        if not self.info.has_groups:
            needed["no_groups"] = (
                "There are no patient or lesion ids, so the split may leak and the figures may be too good, with "
                "intervals too narrow."
            )
        if self.tested and (unscored := int((self.split["split"] == "test").sum() - self.cases.images.sum())):
            needed["unscored"] = f"No prediction was stored for {counted(unscored, 'test image')}."
        if self.unit == "group" and (mixed := self.cases.mixed_groups()):
            needed["mixed_groups"] = (
                f"{plural(self.group_noun).capitalize()} with more than one label ({mixed:,}) count once for each, "
                "with only that label's images pooled. A clinic could not pool that way without knowing the answer."
            )
        kinds = {finding.kind for finding in found}
        return [Finding(kind=k, level="warning", message=text) for k, text in needed.items() if k not in kinds] + found


def read_results(run: Run) -> Results:
    info, split, predictions = run.read_info(), run.read_split(), run.read_predictions()
    _require_columns(run, "split.csv", split, _SPLIT_COLUMNS[:-1])
    _require_columns(run, "predictions.csv", predictions, ["id", "split", "label", "predicted", *_p_columns(info)])
    split, predictions = (table if "fold" in table else table.assign(fold=0) for table in (split, predictions))
    validation, test = (_read_cases(run, info, split, predictions, part) for part in ("val", "test"))
    if not len(validation) and not len(test):
        raise MedltError(f"The predictions.csv of {run.path} has no rows: expected 'val' or 'test' rows.")
    cases = test if len(test) else validation[first_of_each(validation.ids)]  # folds can validate on the same image
    recipe = None if info.kind == "table" else run.read_recipe()
    return Results(run, info, recipe, split, validation, cases, tested=bool(len(test)))


def _p_columns(info: RunInfo) -> list[str]:
    return [f"p_{code}" for code in info.classes]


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
    probabilities = rows[_p_columns(info)].to_numpy(float)
    refuse(~((probabilities >= 0) & (probabilities <= 1)).all(axis=1), rows.index, "a probability is not from 0 to 1")

    def indices(column: str) -> np.ndarray:
        found = pd.Index(info.classes).get_indexer(rows[column])
        refuse(found < 0, rows.index, f"'{column}' in predictions.csv is none of {listing(info.classes)}")
        return found

    has_own_decision = "method_predicted" in rows and (rows["method_predicted"] != "").any()
    return Cases(
        ids=known["id"].to_numpy(object),
        labels=indices("label"),
        predicted=indices("predicted"),
        method_predicted=indices("method_predicted" if has_own_decision else "predicted"),
        probabilities=probabilities,
        groups=pd.factorize(known["group"])[0],
        folds=known["fold"].to_numpy(int),
        images=np.ones(len(rows), int),
        metadata=known.drop(columns=_SPLIT_COLUMNS).reset_index(drop=True),
    )
