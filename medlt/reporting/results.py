"""A run's files, read and checked: what every report and comparison starts from."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from medlt.errors import MedltError, listing, nearest
from medlt.metrics.cases import Cases, first_of_each
from medlt.metrics.operating import OperatingPoint, choose_operating_point
from medlt.metrics.overall import Performance
from medlt.recipe.schema import PROBE, Recipe
from medlt.reporting.reading import cases_of_table, question_risk, read_cases, read_internal, with_fold
from medlt.reporting.views import TaskView
from medlt.reporting.views.graded import GradedView
from medlt.reporting.views.multi_label import MultiLabelView
from medlt.reporting.views.single_label import SingleLabelView
from medlt.reporting.wording import NOT_COMPUTABLE, counted
from medlt.run.decision_rules import with_rule
from medlt.run.digests import Digests
from medlt.run.folder import Run
from medlt.run.notices import Notice
from medlt.run.schema import Mistake, RunInfo

UNITS = ("image", "group", "worst")
FEW_GROUPS = 20  # below this, the interval of a sensitivity can be 45 points wide
_VIEWS: dict[str, type[TaskView]] = {"single-label": SingleLabelView, "multi-label": MultiLabelView}


@dataclass(frozen=True)
class Results:
    run: Run
    info: RunInfo
    recipe: Recipe | None  # none for another tool's table, or for a model that was built by hand
    split: pd.DataFrame
    validation: Cases
    cases: Cases  # what the figures are measured on
    tested: bool  # when false, `cases` are validation cases
    unit: str = "image"
    order: tuple[str, ...] = ()  # the classes from mildest to worst, where the user gave them
    unpooled: "Results | None" = None  # where the cases are groups
    asked_rule: str = ""  # the decision rule, where it replaces the run's own

    @cached_property
    def codes(self) -> list[str]:
        return list(self.info.task.codes)

    @cached_property
    def names(self) -> list[str]:
        return [disease.name for disease in self.info.card.classes]

    @cached_property
    def view(self) -> TaskView:
        return GradedView(self) if self.info.card.ordinal else _VIEWS[self.info.card.task](self)

    def cut_name(self, index: int) -> str:
        return f"{self.names[index]} or worse" if self.names[index + 1 :] else self.names[index]

    @property
    def noun(self) -> str:
        return self.view.noun

    @cached_property
    def scores(self) -> Performance:
        return self.view.score(self.cases)

    @property
    def headline(self) -> list[str]:
        return [name for name in self.view.headline if name in self.scores.overall]

    def chance_level(self, classes: Iterable[int] | None = None) -> str:
        """The mean average precision of guessing, which is the mean share of the classes; by default of all."""
        classes = range(len(self.codes)) if classes is None else classes
        shares = [self.shares[index] for index in classes if self.scores.classes[index]["average_precision"].known]
        return f"{np.mean(shares):.{2 if np.mean(shares) >= 0.01 else 3}f}" if shares else NOT_COMPUTABLE

    @cached_property
    def with_source_labels(self) -> "Results | None":
        """The same answers against the labels as they were, if corrections changed any that are scored."""
        images = self.unpooled or self
        source = images.cases.source_truths
        if source is None or np.array_equal(source, images.cases.truths, equal_nan=True):
            return None
        return replace(images, cases=replace(images.cases, truths=source)).per(self.unit, self.order)

    @cached_property
    def class_images(self) -> list[int]:
        return (self.cases.images @ (self.cases.truths == 1)).tolist()

    @cached_property
    def shares(self) -> np.ndarray:
        return np.array([self.cases.share([index]) for index in range(len(self.codes))])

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
        """Whether long lists start folded."""
        return len(self.codes) > 12

    @property
    def too_many_to_list(self) -> bool:
        """Whether the terminal and the first page give head, medium and tail in place of each class."""
        return len(self.codes) > 30

    @cached_property
    def mistakes(self) -> list[Mistake]:
        """Under another decision rule, only those that it makes too."""
        stored = self.run.read_mistakes()
        if not self.asked_rule:
            return stored
        cases = (self.unpooled or self).cases
        errors = self.info.task.errors(cases.truths, cases.calls, cases.probabilities)
        made = set(zip(cases.ids[errors["row"]], errors["label"], errors["predicted"], strict=True))
        return [own for own in stored if (own.id, own.label, own.predicted) in made]

    @property
    def row_noun(self) -> str:
        """What got one answer from the model."""
        return "case" if self.info.pooling and self.info.pooling.case_column else "image"

    @property
    def group_noun(self) -> str:
        return self.info.card.group_noun if self.info.has_groups else self.row_noun

    @property
    def unit_noun(self) -> str:
        return self.row_noun if self.unit == "image" else self.group_noun

    @cached_property
    def folds(self) -> int:
        return self.split["fold"].nunique()

    @property
    def is_cross_fitted(self) -> bool:
        """Whether the folds share one model, and differ only in its calibration."""
        return self.info.kind == "calibration" and self.folds > 1

    @property
    def is_recalibrated(self) -> bool:
        return self.info.kind == "calibration" or bool(self.info.source and self.info.source.calibrated)

    @property
    def protocol(self) -> str | None:
        return self.recipe.split.protocol if self.recipe and self.info.kind == "training" else None

    @property
    def metadata_columns(self) -> list[str]:
        added = ("attribute", "attribute_band") if self.protocol else ()
        return [name for name in self.cases.metadata if name not in added]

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
    def probe_folds(self) -> str:
        """Such as " in 2 of 3 folds", or empty where the probe took the method's place throughout."""
        folds = len(self.info.models)
        return f" in {self.probes_in_place} of {folds} folds" if self.probes_in_place < folds else ""

    @property
    def method(self) -> str:
        """The name of what made the predictions, which may be the linear probe."""
        if not self.recipe:
            return "another tool's model" if self.info.kind == "table" else "a model with no recipe"
        named = f"{self.recipe.method} with IFL" if self.recipe.ifl else self.recipe.method
        if self.probes_in_place:
            return f"linear probe in place of {named}{self.probe_folds}"
        return "linear probe" if named == PROBE else named

    @property
    def size(self) -> str:
        """Such as "1,710 test images of 1,281 lesions"."""
        images = counted(int(self.cases.images.sum()), f"{self.part} {self.row_noun}")
        return f"{images} of {counted(self.cases.group_count, self.group_noun)}" if self.info.has_groups else images

    @property
    def training_counts(self) -> np.ndarray:
        """Images of each class, in the mean fold. The one model of an evaluated ensemble records its folds' sum."""
        folds = max(len(self.info.models), self.info.source.folds if self.info.source else 1)
        return np.asarray(np.sum([model.class_counts for model in self.info.models], axis=0) / folds)

    @cached_property
    def thresholds(self) -> np.ndarray | None:
        """From which probability each finding is called, with a row for each fold. Another tool's may be unknown."""
        cutoffs = self.info.cutoffs(np.unique(self.cases.folds))
        if cutoffs is None and not np.array_equal(self.decide(self.cases), self.cases.calls):
            return None
        found = self.info.task.thresholds(1 if cutoffs is None else cutoffs, self.rule)
        return None if found is None else np.atleast_2d(found)

    def per(self, unit: str, order: str | Iterable[str] | None = None) -> "Results":
        """With one case for each `unit`. `order` is a list of the classes, or a text with commas between them."""
        given = next(csv.reader([order], skipinitialspace=True)) if isinstance(order, str) else order or ()
        ordered = replace(self, order=tuple(str(code).strip() for code in given))
        if unit not in UNITS:
            raise MedltError(f"Unknown unit '{unit}'. {nearest(str(unit), UNITS)}")
        if ordered.order and sorted(ordered.order) != sorted(self.codes):
            raise MedltError(
                f"--order: expected each of {listing(self.codes, 40)} once, found {listing(ordered.order)}."
            )
        if unit == "image":
            return self

        def pooled(cases: Cases) -> Cases:
            pooling = ordered.view.pooling(cases, unit)
            return pooling.by_worst() if unit == "worst" else pooling.by_mean(self.decide)

        validation = pooled(self.validation) if self.validation else self.validation
        return replace(ordered, validation=validation, cases=pooled(self.cases), unit=unit, unpooled=self)

    @cached_property
    def mixed_groups(self) -> int:
        """How many cases were pooled from images with different labels."""
        return self.unpooled.cases.mixed_groups() if self.unpooled else 0

    def alarms(self, positive: list[int], sensitivity: float) -> tuple[OperatingPoint, np.ndarray | None]:
        """The threshold and, where it can be tested, its calls. For `worst`, any image's alarm is its group's."""
        own = self.unpooled if self.unpooled and self.unit == "worst" else self
        point = choose_operating_point(own.validation, np.unique(own.cases.folds).tolist(), positive, sensitivity)
        if not (point.thresholds and self.tested):
            return point, None
        calls = point.calls(own.cases, positive)
        if own is not self:
            by_image = pd.Series(calls, own.cases.ids).groupby([own.cases.folds, own.cases.groups]).transform("any")
            calls = by_image.loc[self.cases.ids].to_numpy(bool)
        return point, calls

    def internal(self) -> "Results | None":
        """The same model at its own source: on the test cases that an evaluation keeps, or else on validation cases."""
        images = self.unpooled or self
        if source := self.info.source:
            card = self.info.card.model_copy(update={"group_noun": source.group_noun})
            images = replace(images, info=self.info.model_copy(update={"card": card, "has_groups": source.has_groups}))
        if source and (cases := read_internal(self.run, self.info)):
            # Folds validate on each other's test cases, and cross-fitting on the same, so no threshold can be tried.
            is_apart = source.folds == 1 and not source.cross_fitted
            validation = images.validation[np.full(len(images.validation), is_apart)]
            internal = replace(images, validation=validation, cases=replace(cases, risk=self.cases.risk))._decided()
            return internal.per(self.unit, self.order)
        cases = images.validation[first_of_each(images.validation.ids)]
        return replace(images, cases=cases, tested=False).per(self.unit, self.order) if self.has_both_parts else None

    def before_recalibration(self) -> "Results | None":
        """The same images under the calibration that this run replaced. Runs before format 4 did not keep them."""
        images, source = self.unpooled or self, self.info.source
        if not (source and source.model) or (rows := self.run.read_before()) is None:
            return None
        info = images.info.model_copy(update={"kind": "evaluation", "models": [source.model], "cross_fits": []})
        validation, cases = (cases_of_table(self.run, info, rows, part) for part in ("val", "test"))
        risk = question_risk(info, validation)
        validation, cases = replace(validation, risk=risk), replace(cases, risk=risk)
        before = replace(images, info=info, split=with_fold(rows), validation=validation, cases=cases, asked_rule="")
        return before.by_rule(self.asked_rule or None)

    @property
    def rule(self) -> str:
        if self.asked_rule or self.info.models:
            return self.asked_rule or self.info.models[0].decision_rule
        return "balanced" if self.info.table_thresholds else "accuracy"

    @property
    def rule_in_words(self) -> str:
        return self.view.rules[self.rule].format(where="local" if self.is_recalibrated else "training")

    def decide(self, cases: Cases) -> np.ndarray:
        cutoffs = self.info.cutoffs(cases.folds)
        return self.info.task.decide(cases.probabilities, 1 if cutoffs is None else cutoffs, self.rule)

    def by_rule(self, rule: str | None) -> "Results":
        """The same images, answered by another decision rule. Use it before `per`."""
        if rule is None or (self.info.models and rule == self.rule):
            return self
        info = with_rule(self.info, rule, self.validation.probabilities, self.validation.truths, self.validation.folds)
        changed = replace(self, info=info, asked_rule=rule)
        message = f"The answer was {changed.rule_in_words}. This rule was chosen after the predictions were stored."
        notices = [own for own in info.notices if own.kind != "decision_rule"]
        notices.append(Notice(kind="decision_rule", level="warning", message=message))
        return replace(changed, info=info.model_copy(update={"notices": notices}))._decided()

    def _decided(self) -> "Results":
        """With the answers of `asked_rule`, if there is one."""
        parts = {"validation": self.validation, "cases": self.cases} if self.asked_rule else {}
        changes: dict[str, Any] = {name: replace(own, calls=self.decide(own)) for name, own in parts.items() if own}
        return replace(self, **changes)


def read_results(run: Run) -> Results:
    info = run.read_info()
    split, predictions = with_fold(run.read_split()), with_fold(run.read_predictions())
    validation, test = (read_cases(run, info, split, predictions, part) for part in ("val", "test"))
    if not len(validation) and not len(test):
        raise MedltError(f"The predictions.csv of {run.path} has no rows: expected 'val' or 'test' rows.")
    risk = question_risk(info, validation)
    validation, test = replace(validation, risk=risk), replace(test, risk=risk)
    cases = test if len(test) else validation[first_of_each(validation.ids)]  # folds can validate on the same image
    return Results(run, info, recipe_of(run), split, validation, cases, bool(len(test)))


def recipe_of(run: Run) -> Recipe | None:
    """None only where the run never had one: a recipe that was lost is an error."""
    was_written = run.recipe_file.exists() or run.recipe_file.name in Digests(run.path / run.info_name).recorded()
    return run.read_recipe() if was_written else None
