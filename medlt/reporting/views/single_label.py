"""The report's words and figures where each image has one disease."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from medlt.errors import MedltError, listing
from medlt.metrics import one_label
from medlt.metrics.cases import Cases
from medlt.metrics.intervals import Estimate
from medlt.metrics.overall import Performance
from medlt.metrics.pooling import RankedPooling
from medlt.reporting.blocks import marked, stacked, strong
from medlt.reporting.views import ClassSizes, TaskView
from medlt.reporting.wording import MAIN_FIGURES, in_words, inline, natural


class SingleLabelView(TaskView):
    noun, class_figures, stretch_figures, first_page_rows = "disease", MAIN_FIGURES, ("sensitivity",), 8
    headline: ClassVar[tuple[str, ...]] = ("balanced_accuracy", "accuracy", "macro_f1", "macro_auroc")
    purpose = "names one of {} diagnoses"
    rules = {
        "balanced": "the class with the largest probability divided by its {where} prevalence",
        "accuracy": "the class with the largest probability",
    }
    calibration = "a temperature and per-class offsets"
    worst_answer = "the worst answer of any of its images, and an alarm if any of them raises one"
    missing_labels = "Only images with a label were used."

    def score(self, cases: Cases) -> Performance:
        return one_label.score(cases, grades=self.results.info.card.grades)

    def against_chance(self, lead: Estimate) -> tuple[float, str] | None:
        cases = self.results.cases
        present = (cases.truths == 1).any(axis=0)
        if present.sum() < 2:
            return None
        chance = float(cases.calls.mean(axis=0)[present].mean())  # of the same answers, shuffled among the cases
        found = inline(natural(lead, is_count=False))
        return (
            chance,
            f"averaged over the diseases, it finds {found}, and guessing would find {in_words(chance)} of 100",
        )

    def pooling(self, cases: Cases, unit: str) -> RankedPooling:
        if self._worst_first is not None:
            return RankedPooling(cases, self._worst_first)
        pooling, group = RankedPooling(cases, np.arange(cases.classes)), self.results.group_noun
        if unit == "group" and not pooling.is_mixed:  # so no order is ever consulted
            return pooling
        why = "" if unit == "worst" else f"The images of one {group} differ in their labels or a reader's answers, so "
        raise MedltError(
            f"{why}--unit {unit} needs to know which class is worse than which, and this run does not say. Add --order "
            f"with all of these from mildest to worst, separated by commas: {listing(self.results.codes, 40)}."
        )

    def pooled_truth(self) -> str:
        if self._worst_first is None:
            return ""
        order = listing((self.results.names[index] for index in self._worst_first), 8)
        return f"Its label is the worst of its images' labels. From worst to mildest, they are {order}."

    def class_sizes(self) -> ClassSizes:
        results = self.results
        sizes = results.training_counts if results.info.models else np.array(results.class_images)
        return ClassSizes(sizes, 100, 20, "{}", "")

    def prevalence_of(self, prevalences: np.ndarray, positive: Sequence[int]) -> np.ndarray:
        return prevalences[:, list(positive)].sum(axis=1)

    def by_interest(self, commonest_first: list[int]) -> list[int]:
        """The commonest class is usually the normal one, so it comes last. Of two, it only mirrors the other."""
        return commonest_first[1:] + commonest_first[:1] if commonest_first[2:] else commonest_first[-1:]

    def first_page_cells(self, index: int) -> dict[str, str]:
        ppv = self.results.scores.classes[index]["ppv"]
        right = stacked(*natural(ppv)) if ppv.known else marked("soft", "never named")
        return {"…and of the same cases": self._misses(index), "When it gives this name, it is right in": right}

    def legend(self) -> Iterator[str]:
        if self.results.balanced_by_protocol and not self.results.too_many_to_list:
            yield strong(
                "Every disease was made equally common here, so the last column is not what a clinic would see."
            )

    @cached_property
    def _worst_first(self) -> np.ndarray | None:
        """By `--order`, by grade, or by the clinical questions if no two classes answer as many of them with yes."""
        results = self.results
        by_questions = [sum(code in question.positive for question in results.info.questions) for code in results.codes]
        ranks = list(map(results.order.index, results.codes)) if results.order else results.info.card.grades
        ranks = ranks or by_questions
        return np.argsort(ranks)[::-1] if len(set(ranks)) == len(ranks) else None

    def _misses(self, index: int) -> str:
        """With the wrong answers that tie for most frequent, on the scale of `natural`."""
        cases, names = self.results.cases, self.results.names
        wrong = cases.calls[cases.labels == index].sum(axis=0)
        total, wrong[index] = wrong.sum(), 0
        if not wrong.any():
            return marked("soft", "none missed here") if total else ""
        missed, most = (str(count) if total < 100 else in_words(count / total) for count in (wrong.sum(), wrong.max()))
        others = [marked("name", names[other]) for other in np.flatnonzero(wrong == wrong.max())]
        called = " or ".join(others[:2] + (["others"] if others[2:] else []))
        return stacked(f"misses {missed}", f"most often called {called} ({most}{' each' if others[1:] else ''})")
