"""The report's words and figures where an image has any number of findings."""

from collections.abc import Iterator, Sequence

import numpy as np

from medlt.errors import MedltError
from medlt.metrics import several_labels
from medlt.metrics.cases import Cases
from medlt.metrics.intervals import Estimate
from medlt.metrics.overall import Performance
from medlt.metrics.pooling import Pooling
from medlt.reporting.blocks import stacked
from medlt.reporting.views import ClassSizes, TaskView
from medlt.reporting.wording import LABELS, decimal, figure, inline, span


class MultiLabelView(TaskView):
    noun, headline, first_page_rows = "finding", tuple(several_labels.MEANS), 15
    class_figures = ("sensitivity", "specificity", "ppv", "auroc", "average_precision")
    stretch_figures = ("sensitivity", "specificity", "auroc", "average_precision")
    always_shows_stretches, purpose = True, "looks for {} findings"
    rules = {
        "balanced": "each finding that reaches its threshold, which makes as many calls on validation data as there "
        "are cases",
        "accuracy": "each finding whose probability reaches 50%",
    }
    calibration = "a temperature and an offset per finding"
    worst_answer = "every finding that is called in any of its images, with its highest probability"
    missing_labels = "A case for which a finding was unknown was left out of that finding's figures."

    def score(self, cases: Cases) -> Performance:
        return several_labels.score(cases)

    def against_chance(self, lead: Estimate) -> tuple[float, str]:
        return 0.5, f"its mean AUROC is {inline(decimal(lead))}, and guessing would give 0.50"

    def pooling(self, cases: Cases, unit: str) -> Pooling:
        if self.results.order:
            raise MedltError("--order does not apply to findings: a patient has every finding that any image has.")
        return Pooling(cases)

    def pooled_truth(self) -> str:
        return (
            f"A {self.results.group_noun} has a finding if any of its images has. Where it is unknown for another of "
            "them, the case counts towards sensitivity and AUROC, but not towards figures that depend on prevalence."
        )

    def class_sizes(self) -> ClassSizes:
        """Shares, since these datasets are so large that by counts every finding would be in the head."""
        trained = [model.training_prevalence for model in self.results.info.models]
        return ClassSizes(np.mean(trained, axis=0) if trained else self.results.shares, 0.1, 0.01, "{:.0%}", "of ")

    def prevalence_of(self, prevalences: np.ndarray, positive: Sequence[int]) -> np.ndarray | None:
        return None if positive[1:] else prevalences[:, positive[0]]

    def first_page_cells(self, index: int) -> dict[str, str]:
        results, own = self.results, self.results.scores.classes[index]
        cells = {LABELS[name]: stacked(*figure(name, own[name])) for name in ("specificity", "ppv", "auroc")}
        value, interval = decimal(own["average_precision"])
        cells["Average precision"] = stacked(value, interval and f"{interval}; chance {results.chance_level([index])}")
        return cells if results.thresholds is None else cells | {"Called from": span(results.thresholds[:, index])}

    def legend(self) -> Iterator[str]:
        results = self.results
        area, precision = (inline(decimal(results.scores.overall[name])) for name in self.headline[:2])
        yield (
            "Specificity: of those without it, the share left unflagged. PPV: how often a call is right. AUROC and "
            f"average precision rate the ranking, and 1 is perfect. Their means are {area} and {precision}; guessing "
            f"would give 0.50 and {results.chance_level()}."
        )
        if results.thresholds is not None and not results.too_many_to_list:
            yield "A finding is called from the probability in the last column, its threshold."
