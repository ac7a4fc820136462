"""For grades: each cut of the scale as a yes-or-no question, and what each decision rule would do."""

from collections.abc import Iterator

import numpy as np

from medlt.errors import MedltError
from medlt.metrics.cases import first_of_each
from medlt.metrics.grades import CUT, CUT_FIGURES
from medlt.reporting.blocks import Block, Heading, Paragraph, Table, note, stacked
from medlt.reporting.sections import Section
from medlt.reporting.wording import LABELS, figure, span

_BY_RULE = ("balanced_accuracy", "quadratic_kappa", "mean_absolute_error", "within_one_grade")
_CHOOSING = (
    "The thresholds of the ordinal rule were set on these same images. Choose a rule here, and never by its test "
    "figures: --rule applies it in report, predict and export."
)


class Grades(Section):
    name, title, position = "grades", "This grade or worse", 11
    paper_title = "Cuts of the grading scale"

    def brief(self) -> Iterator[Block]:
        if self.results.info.card.ordinal and not self.results.too_many_to_list:
            yield self._cuts()

    def blocks(self) -> Iterator[Block]:
        results = self.results
        if not results.info.card.ordinal:
            return
        yield Paragraph("Each row cuts the scale in two. The model says yes when it gives that grade or a worse one.")
        yield self._cuts()
        if results.info.models:
            yield note(f"The answer was {results.rule_in_words}.")
        if len(results.validation):
            yield from (Heading("The decision rules on validation data"), self._rules())
            yield note(_CHOOSING)

    def _cuts(self) -> Table:
        results, rows = self.results, []
        header = ["Grades", self.units.capitalize(), *(LABELS[name] for name in CUT_FIGURES)]
        thresholds = results.info.cutoffs(np.unique(results.cases.folds)) if results.rule == "ordinal" else None
        for index, own in enumerate(results.scores.classes[1:], 1):
            cells = [stacked(*figure(name, own[CUT + name])) for name in CUT_FIGURES]
            called_from = [] if thresholds is None else [span(thresholds[:, index])]
            rows.append([results.cut_name(index), f"{own[CUT + 'sensitivity'].n:,}", *cells, *called_from])
        caption = "Each cut of the scale, with 95% intervals"
        return Table(header if thresholds is None else [*header, "Threshold"], rows, caption=caption)

    def _rules(self) -> Table:
        results, rows = self.results.unpooled or self.results, []
        for rule in results.info.task.rules:
            try:
                cases = results.by_rule(rule).validation
            except MedltError:  # another tool's table has no training prevalence
                continue
            overall = results.view.score(cases[first_of_each(cases.ids)]).overall
            rows.append([rule, *(stacked(*figure(name, overall[name])) for name in _BY_RULE)])
        caption = "Each decision rule on the validation images, with 95% intervals"
        return Table(["Rule", *(LABELS[name] for name in _BY_RULE)], rows, caption=caption)
