"""The report's words and figures where the classes are grades of one scale."""

from collections.abc import Iterator

from medlt.metrics.intervals import Estimate
from medlt.reporting.views.single_label import SingleLabelView
from medlt.reporting.wording import decimal, inline, natural


class GradedView(SingleLabelView):
    noun, purpose = "grade", "gives one of {} grades"
    headline = (*SingleLabelView.headline, "quadratic_kappa", "mean_absolute_error", "within_one_grade")
    rules = SingleLabelView.rules | {
        "ordinal": "the worst grade for which the probability of that grade or a worse one reached its threshold, set "
        "on validation data to match how often those grades occurred and capped at 50% (except above a rare mildest "
        "grade)",
        "expected": "the expected grade, rounded to the nearest one",
    }

    def against_chance(self, lead: Estimate) -> tuple[float, str] | None:
        """A model that often misses the exact grade can still rank the cases."""
        return None if self.results.scores.overall["quadratic_kappa"].low > 0 else super().against_chance(lead)

    def bottom_line(self) -> Iterator[str]:
        overall = self.results.scores.overall
        exact, near = (natural(overall[name])[0] for name in ("accuracy", "within_one_grade"))
        kappa = inline(decimal(overall["quadratic_kappa"]))
        yield f"The grade is exact in {exact}, and at most one off in {near}. Quadratic kappa is {kappa}."
