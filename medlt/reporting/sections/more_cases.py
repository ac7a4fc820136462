"""How many test cases a sensitivity needs, and whether more training cases still helped the linear probe."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from math import ceil

import numpy as np

from medlt.metrics.intervals import Estimate
from medlt.metrics.sample_size import cases_needed, groups_needed
from medlt.reporting.analysis import Condition
from medlt.reporting.blocks import Block, Box, Charts, Heading, Paragraph, Table, note, stacked
from medlt.reporting.charts import Axis, Chart
from medlt.reporting.sections import Row, Section, figure_row
from medlt.reporting.wording import NOT_COMPUTABLE, counted, decimal, percent, signed
from medlt.run.learning_curve import ClassCurve

_MARGIN = 0.1
_MOST_CHARTS = 40


class MoreCases(Section):
    name, title, position = "cases", "How many more cases?", 75
    paper_title = "Sample size and learning curves"

    def blocks(self) -> Iterator[Block]:
        yield from self._to_test()
        if self.results.info.kind == "training":
            yield from self._to_train()

    def data(self) -> Mapping[str, Iterable[Row]]:
        points = (
            {"code": disease.code, "training_groups": groups} | figure_row("auroc", _estimate(point, curve))
            for disease, curve in self._curves.items()
            for groups, point in zip(curve.groups, curve.auroc, strict=True)
        )
        sizes = (
            each.key | {"groups": each.figures["sensitivity"].groups, "groups_needed": needed}
            for each, needed in self._needed.items()
        )
        return {"test_cases_needed": sizes, "learning_curves": points}

    @cached_property
    def _needed(self) -> dict[Condition, int | None]:
        found = {each: each.figures["sensitivity"] for each in self.analysis.conditions}
        return {each: groups_needed(own, _MARGIN) if own.known else None for each, own in found.items()}

    @cached_property
    def _curves(self) -> dict[Condition, ClassCurve]:
        stored = self.results.info.learning_curve
        curves = stored.classes if stored else {}
        return {each: curves[each.code] for each in self.analysis.diseases if each.code in curves}

    def _to_test(self) -> Iterator[Block]:
        most = ceil(max(cases_needed(share, _MARGIN) for share in np.linspace(0, 0.5, 51)))
        yield Heading("To know each sensitivity within 10 points")
        yield Paragraph(
            f"The table gives how many test {self.groups} with the condition would bring both limits of the 95% "
            "interval within 10 points, if the sensitivity stayed as it was measured. Where that figure rests on few "
            f"cases, plan for {most} patients with one {self.results.row_noun} each, enough for any sensitivity."
        )
        rows = []
        for each, needed in self._needed.items():
            found = each.figures["sensitivity"]
            sizes = [NOT_COMPUTABLE] * 2 if needed is None else [f"{needed:,}", f"{max(needed - found.groups, 0):,}"]
            rows.append([each.title, stacked(*percent(found)), f"{found.groups:,}", *sizes])
        header = ["", "Sensitivity", f"{self.results.part.capitalize()} {self.groups}", "Needed", "More to collect"]
        yield Table(header, rows, caption="Test cases needed to know each sensitivity within 10 points", look="narrow")

    def _to_train(self) -> Iterator[Block]:
        results, stored = self.results, self.results.info.learning_curve
        yield Heading("To train a better model")
        if not (stored and self._curves):
            yield Paragraph(
                "This run stored no learning curve. That takes medlt 0.3 or later, a model of single images, and a "
                "linear probe on a network that no earlier run has trained."
            )
            return
        first = results.split[results.split["fold"] == results.split["fold"].min()]
        trained = first[first["split"] == "train"]
        available = results.info.task.class_rows(trained).groupby("label")["group"].nunique()
        noun, is_cut = results.row_noun, stored.training_images < len(trained)
        yield Paragraph(
            "A linear probe on the network before fine-tuning was fitted on an eighth, a quarter, a half and all of "
            + counted(stored.training_images, f"training {noun}")
            + (" of the first fold" if results.folds > 1 else "")
            + f", and scored on validation {noun}s. A curve that is still rising suggests that more cases would help, "
            "but not by how much."
            + (f" The run had {len(trained):,} to train on, so some curves end short of its data." if is_cut else "")
        )
        rarest = sorted(self._curves, key=lambda disease: self._curves[disease].groups[-1])[:_MOST_CHARTS]
        charts = [self._chart(disease, curve) for disease, curve in self._curves.items() if disease in rarest]
        folded = f"Show the curves of the {len(charts)} rarest {self.noun}s" if results.many_classes else ""
        yield Box([Charts(charts)], folded, page_only=True)
        rows = []
        for disease, curve in self._curves.items():
            aurocs = (stacked(*decimal(Estimate(*own))) for own in curve.auroc[-2:])
            covered = f"{curve.groups[-1]:,.0f} of {available.get(disease.code, 0):,}"
            rows.append([disease.name, covered, *aurocs, stacked(*signed("auroc", Estimate(*curve.gain)))])
        header = ["", f"Training {self.groups} in the curve", "AUROC with half", "With all", "Difference"]
        caption = "Validation AUROC of a linear probe with half and with all of its training cases"
        yield Table(header, rows, caption=caption, look="narrow")
        yield note(
            f"A share takes whole {self.groups} of every {self.noun}, and is the mean of up to four draws. The 95% "
            "intervals allow for the choice of validation cases, not of training cases, and one that includes 0 does "
            "not show that a curve is flat. A fine-tuned model may gain more or less."
        )

    def _chart(self, disease: Condition, curve: ClassCurve) -> Chart:
        across = Axis.around(f"Training {self.groups}", [0, *curve.groups], "{:,.0f}", least_step=1)
        chart = Chart(disease.name, across, Axis.around("AUROC", np.ravel(curve.auroc), "{:.2f}", least_step=0.01))
        chart.line(curve.groups, [value for value, *_ in curve.auroc])
        return chart.estimates(curve.groups, [Estimate(*point) for point in curve.auroc])


def _estimate(point: tuple[float, float, float], curve: ClassCurve) -> Estimate:
    return Estimate(*point, groups=curve.validation_groups)
